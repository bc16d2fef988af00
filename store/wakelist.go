package store

import (
	"slices"

	"github.com/sluicemq/sluice/core"
)

// wakeList holds each waker once, and wakes them in the order they came, which is what shares room fairly.
type wakeList struct {
	order   []core.Waker
	present map[core.Waker]struct{}
}

func (w *wakeList) add(waker core.Waker) {
	if _, found := w.present[waker]; found {
		return
	}
	if w.present == nil {
		w.present = map[core.Waker]struct{}{}
	}
	w.order, w.present[waker] = append(w.order, waker), struct{}{}
}

func (w *wakeList) remove(waker core.Waker) {
	if _, found := w.present[waker]; found {
		delete(w.present, waker)
		w.order = slices.DeleteFunc(w.order, func(other core.Waker) bool { return other == waker })
	}
}

func (w *wakeList) wakeAll() {
	for _, waker := range w.order {
		waker.Wake()
	}
	*w = wakeList{}
}
