package simulation

import (
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// copyUse is what becomes of a copy of the gateway's disk. Either way a store numbers new
// messages as it has numbered others, and sends again what the hub had long ago.
type copyUse string

const (
	noCopy  copyUse = ""
	restore copyUse = "restore"
	clone   copyUse = "clone"
)

// snapshot is a copy of the stopped gateway's disk.
type snapshot struct {
	disk *vfs.MemFS
	// safe are the messages that the gateway had answered for.
	safe map[*message]bool
}

// synced leaves out what the original could still lose. A publisher would send that again, and the two would be two messages.
func synced(disk *vfs.MemFS) *vfs.MemFS { return disk.CrashClone(vfs.CrashCloneCfg{}) }

// playWithCopies runs while the gateway is down.
func (w *world) playWithCopies() {
	switch {
	case w.copyUse == noCopy || !w.gateway.known || !w.chance(35): // until it is known, it may have no store
	case w.snapshot == nil:
		w.trace("the gateway's disk is copied")
		w.snapshot = &snapshot{disk: synced(w.gateway.disk), safe: map[*message]bool{}}
		for _, m := range w.history.messages {
			w.snapshot.safe[m] = m.acknowledged != 0 || m.covered
		}
	case w.copyUse == restore:
		w.restoreGateway()
	case w.tally.clones == 0:
		w.startClone()
	}
}

// restoreGateway has the gateway's clients start afresh, since their sessions go back in time with the disk.
func (w *world) restoreGateway() {
	w.trace("the gateway is restored")
	w.tally.restores++
	w.gateway.disk = synced(w.snapshot.disk)
	for _, m := range w.history.messages {
		m.forfeit = m.from == gatewayName && !w.snapshot.safe[m]
	}
	for _, c := range w.clients {
		if c.site == w.gateway {
			c.startAfresh()
			c.outbox = outbox{}
		}
	}
}

// startClone gives the clone a twin of each of the gateway's clients, which replaces the session that it has inherited.
func (w *world) startClone() {
	w.tally.clones++
	s := w.addSite(cloneName, synced(w.snapshot.disk))
	for _, original := range slices.Clone(w.clients) {
		if original.site == w.gateway {
			twin := w.addClient(s, "twin", len(w.clients), original.expiry)
			twin.id, twin.fresh, twin.pace = original.id, true, original.pace
			twin.inbox.filters, twin.inbox.qos = original.inbox.filters, original.inbox.qos
		}
	}
	s.boot(0)
}
