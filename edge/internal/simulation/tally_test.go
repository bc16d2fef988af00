package simulation

import "fmt"

// tally is how much a run has really done.
type tally struct {
	cuts, cutsStarting, cutsInWrites, stops int
	acknowledged, deliveries                int
	diskErrors, storesFilled                int
	// The rest is of the Sluice link. up and down are the deliveries of what has crossed it.
	cutsAtHub, mishaps, restores, clones, up, down int
	// These are what the aggregate plugin has counted, and in how many messages.
	readings, summaries int
}

func count(it bool) int {
	if it {
		return 1
	}
	return 0
}

func (t *tally) add(more tally) {
	t.cuts += more.cuts
	t.cutsStarting += more.cutsStarting
	t.cutsInWrites += more.cutsInWrites
	t.stops += more.stops
	t.acknowledged += more.acknowledged
	t.deliveries += more.deliveries
	t.diskErrors += more.diskErrors
	t.storesFilled += more.storesFilled
	t.cutsAtHub += more.cutsAtHub
	t.mishaps += more.mishaps
	t.restores += more.restores
	t.clones += more.clones
	t.up += more.up
	t.down += more.down
	t.readings += more.readings
	t.summaries += more.summaries
}

func (t *tally) describe(mode mode) string {
	text := fmt.Sprintf("%d power cuts (%d at a write or sync, %d during start-up), %d clean stops or failed starts, "+
		"%d disk errors, %d stores that filled their quota; %d messages acknowledged, %d deliveries",
		t.cuts, t.cutsInWrites, t.cutsStarting, t.stops, t.diskErrors, t.storesFilled, t.acknowledged, t.deliveries)
	if mode == linkMode {
		text += fmt.Sprintf(" (%d up the link, %d down); %d of the cuts at the hub, %d link faults, %d restores, %d clones",
			t.up, t.down, t.cutsAtHub, t.mishaps, t.restores, t.clones)
	}
	if t.summaries > 0 {
		text += fmt.Sprintf("; %d readings in %d summaries", t.readings, t.summaries)
	}
	return text
}
