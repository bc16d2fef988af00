package store

import (
	"github.com/klauspost/compress/s2"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/pack"
)

// writer builds the batch for one commit. Only the committer uses it.
type writer struct {
	batch    Batch
	claims   Batch  // new claims, which may be too many for one batch
	bodies   []body // to write ahead of the batch
	garbage  garbage
	segments segmentWriter
	records  []pack.Numbered
	scratch  []byte
}

func (w *writer) reset() {
	w.batch.reset()
	w.claims.reset()
	w.bodies, w.scratch = nil, recycle(w.scratch)
}

// setCommit compresses with s2, which costs less than writing, flushing and compacting the bytes that it saves.
func (w *writer) setCommit(number uint64, c *commit) {
	w.scratch = c.appendTo(w.scratch[:0])
	w.segments.packed = s2.Encode(w.segments.packed[:0], w.scratch)
	w.batch.Set(key(kindCommit, number), w.segments.packed)
}

func (w *writer) setSegment(p packer, number uint64, h *holders, records []pack.Numbered) {
	packed := w.segments.pack(p, records)
	w.batch.Set(key(kindSegment, number), packed)
	h.packed = int64(len(packed))
	for _, body := range h.bodies {
		h.packed += int64(body.Size)
	}
	w.setHolders(number, h)
}

func (w *writer) deleteSegment(number uint64, h *holders) {
	w.batch.Delete(key(kindHolders, number))
	w.batch.Delete(key(kindSegment, number))
	w.garbage.note(kindSegment, number)
	w.deleteBodies(h.bodies...)
}

func (w *writer) setClaim(batch *Batch, id core.ReaderID, c *claim) {
	w.scratch = c.appendTo(w.scratch[:0])
	batch.Set(claimKey(id, c.position), w.scratch)
}

func (w *writer) setHolders(segment uint64, h *holders) {
	w.scratch = h.appendTo(w.scratch[:0])
	w.batch.Set(key(kindHolders, segment), w.scratch)
}

func (w *writer) addBody(ref pack.Body, payload []byte) {
	w.bodies = append(w.bodies, body{ref, payload})
	w.batch.Delete(key(kindIntent, ref.ID))
}

func (w *writer) deleteBodies(refs ...pack.Body) {
	for _, ref := range refs {
		for i := range chunksOf(ref) {
			w.batch.Delete(key(kindChunk, ref.ID, i))
		}
		w.garbage.note(kindChunk, ref.ID)
	}
}
