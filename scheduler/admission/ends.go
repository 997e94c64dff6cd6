package admission

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// ends keeps the holders in the order in which they reach their time limits, so that a
// forecast reads only as many as must end before its head fits.
type ends struct {
	fixed *btree.BTreeG[ending]
	// floating are those whose end moves with the clock: they have yet to start, or their job is gone.
	floating map[*holder]bool
}

// ending is a time at which a head may come to fit. It is when a holder reaches its time
// limit, or if holder is nil, one of the forecast's Moments.
type ending struct {
	at     time.Time
	holder *quota.Holder
	seenBy audience
}

// audience says for which heads an ending holds. An array gives its room back sooner to
// those of its own cohort tree, so it has one ending for them and one for the others.
type audience uint8

const (
	everyTree audience = iota
	ownTree
	otherTrees
)

func compareEndings(a, b ending) int {
	switch {
	case !a.at.Equal(b.at):
		return a.at.Compare(b.at)
	case a.holder == nil && b.holder == nil:
		return 0
	case a.holder == nil:
		return +1
	case b.holder == nil:
		return -1
	default:
		return cmp.Or(a.holder.Key().Compare(b.holder.Key()), cmp.Compare(a.seenBy, b.seenBy))
	}
}

func newEnds() ends {
	const degree = 16
	return ends{fixed: btree.NewG(degree, func(a, b ending) bool { return compareEndings(a, b) < 0 }), floating: map[*holder]bool{}}
}

// keepsRoom is false for a holder whose queue is gone, or that is on its way out already.
func (h *holder) keepsRoom() bool { return h.Holder != nil && h.Phase != model.WorkloadEvicting }

func (es ends) add(h *holder) {
	if !h.keepsRoom() {
		return
	}
	if h.spec == nil || h.Admission.AdmittedAt.IsZero() {
		es.floating[h] = true
		return
	}
	started := h.Admission.AdmittedAt
	own, others := endOf(h.spec, h.Workload, true, started), endOf(h.spec, h.Workload, false, started)
	if own.Equal(others) {
		es.addFixed(h, own, everyTree)
		return
	}
	es.addFixed(h, own, ownTree)
	es.addFixed(h, others, otherTrees)
}

func (es ends) addFixed(h *holder, at time.Time, seenBy audience) {
	if at.IsZero() {
		return
	}
	end := ending{at: at, holder: h.Holder, seenBy: seenBy}
	h.endings = append(h.endings, end)
	es.fixed.ReplaceOrInsert(end)
}

func (es ends) remove(h *holder) {
	delete(es.floating, h)
	for _, end := range h.endings {
		es.fixed.Delete(end)
	}
}

// firstEndings returns, soonest first, up to limit of the times at which the head may come to fit.
func (f *Forecast) firstEndings(limit int) []ending {
	e, tree, head := f.nomination.engine, f.nomination.Queue.Root, f.Head.Key()
	var first []ending
	e.ends.fixed.Ascend(func(end ending) bool {
		applies := end.seenBy == everyTree || (end.seenBy == ownTree) == (end.holder.Queue.Root == tree)
		if applies && end.holder.Key() != head {
			first = append(first, end)
		}
		return len(first) < limit
	})
	for h := range e.ends.floating {
		at := endOf(h.spec, h.Workload, h.Queue.Root == tree, e.now)
		if !at.IsZero() && h.Key() != head {
			first = append(first, ending{at: at, holder: h.Holder})
		}
	}
	for _, at := range f.Moments {
		first = append(first, ending{at: at})
	}
	slices.SortFunc(first, compareEndings)
	return first[:min(limit, len(first))]
}

// endingsThrough returns the endings up to and including a time. There are at least so many.
func (f *Forecast) endingsThrough(last time.Time, atLeast int) []ending {
	for limit := atLeast + 1; ; limit *= 2 {
		first := f.firstEndings(limit)
		if later := slices.IndexFunc(first, func(end ending) bool { return end.at.After(last) }); later >= 0 {
			return first[:later]
		}
		if len(first) < limit {
			return first
		}
	}
}
