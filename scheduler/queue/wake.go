package queue

import (
	"slices"
	"time"
)

// Source is something that attempts read, such as the free room of the nodes or
// the quota of a cohort. Its version changes whenever it may have more to offer.
type Source interface {
	Version() uint64
}

// Hint rules out changes of a source that cannot help, which spares an attempt.
type Hint interface {
	// Helps looks at the changes since a version. If one could help a job of this
	// priority, it returns the version just before that change. Otherwise it returns
	// the present version. When in doubt it must answer that a change helps.
	Helps(since uint64, priority int) (version uint64, helps bool)
}

// Reading is the version at which an attempt read a source.
type Reading struct {
	Source  Source
	Version uint64
	// Hint may be nil, and then every change leads to a retry.
	Hint Hint
}

// Read returns a reading of a source as it is now.
func Read(source Source, hint Hint) Reading { return Reading{source, source.Version(), hint} }

// Failure is what a failed attempt depended on. Every attempt also depends on the
// configuration, so a change of that calls [Queue.RetryAll].
type Failure struct {
	Readings []Reading
	// RetryAt, if set, is when time alone may change the outcome.
	RetryAt time.Time
	// HeadOnly says that the next job of the class may fare differently.
	HeadOnly bool
	// StepsAside says that the class does not hold up the others of a strict queue.
	StepsAside bool
}

// watch is the classes that are blocked on one source.
type watch struct {
	source Source
	// version is the one that the classes were last checked against.
	version uint64
	classes map[*Class]bool
}

// Block keeps a class from being attempted until what its failure read has changed.
func (q *Queue) Block(c *Class, failure Failure) {
	q.unwatch(c)
	c.blocked = true
	c.failure = failure
	c.swept = false
	for _, reading := range failure.Readings {
		w := q.watches[reading.Source]
		if w == nil {
			w = &watch{source: reading.Source, version: reading.Version, classes: map[*Class]bool{}}
			q.watches[reading.Source] = w
			q.watched = append(q.watched, w)
		}
		w.classes[c] = true
	}
	if !failure.RetryAt.IsZero() {
		q.retries.Set(c, failure.RetryAt)
	}
	if c.local != nil {
		c.local.active.Delete(c.Head())
		if failure.StepsAside {
			c.local.heads.Delete(c.Head())
		}
	}
}

func (q *Queue) unwatch(c *Class) {
	if !c.blocked {
		return
	}
	for _, reading := range c.failure.Readings {
		if w := q.watches[reading.Source]; w != nil {
			delete(w.classes, c)
		}
	}
	if !c.failure.RetryAt.IsZero() {
		q.retries.Delete(c)
	}
}

// Retry unblocks a class. Its jobs are attempted in order until one fails.
func (q *Queue) Retry(c *Class) {
	q.unwatch(c)
	c.blocked = false
	if c.local == nil {
		q.Push(Work{Rank: c.Head().Rank})
		return
	}
	c.local.active.ReplaceOrInsert(c.Head())
	if c.failure.StepsAside {
		c.local.heads.ReplaceOrInsert(c.Head())
	}
	q.Activate(c.local.queue)
}

// Wake makes the jobs ready whose timers are due, and retries the classes whose
// time has come or whose versions have moved. The order in which it visits them
// decides nothing, since each goes to its place by rank. It also activates the
// queues whose blocked head has been overtaken.
func (q *Queue) Wake(now time.Time) {
	for {
		job, t, ok := q.timers.First()
		if !ok || t.at.After(now) {
			break
		}
		q.timers.Delete(job)
		q.Push(Work{Rank: t.Rank})
	}
	for {
		c, at, ok := q.retries.First()
		if !ok || at.After(now) {
			break
		}
		q.Retry(c)
	}
	q.WakeChanged()
	q.wakeOvertaken()
}

// WakeChanged is [Queue.Wake] for the versions alone.
func (q *Queue) WakeChanged() {
	kept := q.watched[:0]
	for _, w := range q.watched {
		if len(w.classes) == 0 {
			delete(q.watches, w.source)
			continue
		}
		kept = append(kept, w)
		if version := w.source.Version(); version != w.version {
			w.version = version
			for c := range w.classes {
				q.recheck(c, w.source)
			}
		}
	}
	clear(q.watched[len(kept):])
	q.watched = kept
}

// recheck retries a blocked class if a change of the source could help its head.
// A nil source stands for all that the class has read.
func (q *Queue) recheck(c *Class, source Source) {
	for i := range c.failure.Readings {
		reading := &c.failure.Readings[i]
		if source != nil && reading.Source != source || reading.Version == reading.Source.Version() {
			continue
		}
		if reading.Hint == nil {
			q.Retry(c)
			return
		}
		var helps bool
		reading.Version, helps = reading.Hint.Helps(reading.Version, c.Head().Priority)
		if !helps {
			continue
		}
		if c.local != nil {
			q.Retry(c)
			return
		}
		// The class stays blocked, so that the hint is asked again for the next job.
		// That is cheaper than the failed attempt that would otherwise end the series.
		q.Push(Work{Rank: c.Head().Rank})
		return
	}
}

// Blocked returns every class that is blocked, in no particular order.
func (q *Queue) Blocked() []*Class {
	var classes []*Class
	for _, c := range q.unschedulableClasses {
		classes = append(classes, c)
	}
	for _, l := range q.locals {
		for _, c := range l.classes {
			classes = append(classes, c)
		}
	}
	return slices.DeleteFunc(classes, func(c *Class) bool { return !c.blocked })
}

// RetryAll retries every class. It is for changes whose effect is not known.
func (q *Queue) RetryAll() {
	for _, c := range q.Blocked() {
		q.Retry(c)
	}
}

// Sweep is the safety net under the versions: it retries every class although
// nothing is known to have changed. Call [Queue.Wake] first.
func (q *Queue) Sweep() {
	for _, c := range q.Blocked() {
		q.Retry(c)
		c.swept = true
	}
}

// Started notes that a waiting job has been given quota or a node, for [Queue.FoundBySweep].
// Call it before the job leaves its classes. e may be nil.
func (q *Queue) Started(e *Entry) {
	for ; e != nil; e = e.next {
		c := e.Class
		moved := slices.ContainsFunc(c.failure.Readings, func(r Reading) bool { return r.Version != r.Source.Version() })
		if c.swept && !moved {
			q.foundBySweep++
		}
		c.swept = false
	}
}

// FoundBySweep counts the classes that only a sweep got going. Each is a change
// that should have moved a version, and so a bug.
func (q *Queue) FoundBySweep() int { return q.foundBySweep }
