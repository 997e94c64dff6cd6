package quota

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Outcome says what it would take to have some quota, from worst to best.
type Outcome int

// The outcomes.
const (
	NoFit Outcome = iota
	// NoVictims could be had by preemption, if there were anything to evict.
	NoVictims
	// Preempt takes a victim in the workload's own queue, and Reclaim only others.
	Preempt
	Reclaim
	Fit
)

// Grade is an outcome, and the level at which it would borrow.
type Grade struct {
	Outcome Outcome
	Level   int
}

// Oracle grades an amount that is not available by what preemption could do for it alone.
type Oracle func(Amount) Grade

// Choice is a flavor for one group.
type Choice struct {
	Group  int
	Flavor *model.Flavor
}

// Search says how to look for flavors.
type Search struct {
	// Counts gives the number of members of each group.
	Counts []int
	// Excluded flavors are passed over.
	Excluded    []Choice
	FairSharing bool
	Oracle      Oracle
}

// Assignment is the result of a search.
type Assignment struct {
	// Grade has the worst outcome and the highest level of any resource.
	Grade
	Counts  []int
	Choices []Choice
	// Usage is all that would be added, and Contested the part that is not available.
	Usage, Contested Usage
	// Short, with NoFit, has an amount that rules out each flavor of one group.
	Short Usage

	options []*option
}

// Assign chooses a flavor for each group and each resource group, in the order declared.
func (a *Ask) Assign(s Search) Assignment {
	result := Assignment{Grade: Grade{Outcome: Fit}, Counts: s.Counts}
	for _, need := range a.needs {
		best := a.walk(need, s, &result)
		if best.option == nil {
			result.Outcome = NoFit
			return result
		}
		result.Short = nil
		result.Outcome, result.Level = min(result.Outcome, best.outcome), max(result.Level, best.level)
		result.Choices = append(result.Choices, Choice{need.group, best.flavor})
		result.options = append(result.options, best.option)
		for i, each := range best.each {
			if amount := best.more(i, s.Counts[need.group]); amount > 0 {
				result.Usage = result.Usage.Plus(each.Cell, amount)
			}
		}
	}
	for _, amount := range result.Usage {
		if amount.Value > amount.Available(Committed) {
			result.Contested = append(result.Contested, amount)
		}
	}
	return result
}

// more returns how much of the option's i-th resource so many members need beyond what is held.
func (o *option) more(i, count int) int64 { return total(count, o.each[i].Value) - o.held[i] }

// graded is an option with the grade of its worst resource, and its worst outcome and level.
type graded struct {
	*option
	grade   Grade
	outcome Outcome
	level   int
}

// walk goes through the flavors that could meet a need until one is good enough.
func (a *Ask) walk(need need, s Search, so *Assignment) (best graded) {
	policy := a.Queue.Queue.Fungibility
	for i := range need.options {
		o := graded{option: &need.options[i], grade: Grade{Outcome: Fit}, outcome: Fit}
		if slices.Contains(s.Excluded, Choice{need.group, o.flavor}) {
			continue
		}
		for j, each := range o.each {
			more := o.more(j, s.Counts[need.group])
			if more <= 0 {
				continue
			}
			amount := Amount{each.Cell, more + so.Usage.Of(each.Pair)}
			grade := a.grade(amount, s)
			o.outcome, o.level = min(o.outcome, grade.Outcome), max(o.level, grade.Level)
			if rank(grade, o.grade, policy.Prefer) < 0 {
				o.grade = grade
			}
			if grade.Outcome == NoFit {
				so.Short = append(so.Short, amount)
				break
			}
		}
		goOn := o.grade.Outcome <= NoVictims ||
			o.grade.Outcome < Fit && policy.WhenCanPreempt != model.StopSearch ||
			o.grade.Level > 0 && policy.WhenCanBorrow == model.TryNextFlavor
		if !goOn {
			return o
		}
		if rank(o.grade, best.grade, policy.Prefer) > 0 {
			best = o
		}
	}
	return best
}

func (a *Ask) grade(amount Amount, s Search) Grade {
	if amount.Value <= amount.Available(Committed) {
		return Grade{Fit, amount.Level(amount.Value)}
	}
	if amount.Value > amount.Ceiling() {
		return Grade{}
	}
	policy, source := a.Queue.Queue.Preemption, amount.Source(amount.Value)
	if amount.Value <= amount.nominal || source != nil && source.Parent != nil ||
		policy.BorrowWithinCohort.Enabled() || s.FairSharing && policy.ReclaimWithinCohort.Enabled() {
		return s.Oracle(amount)
	}
	return Grade{}
}

// rank is positive if a is the better grade.
func rank(a, b Grade, prefer model.FlavorPreference) int {
	outcome, level := cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(b.Level, a.Level)
	if prefer == model.PreferPreemption && min(a.Outcome, b.Outcome) > NoVictims {
		return cmp.Or(level, outcome)
	}
	return cmp.Or(outcome, level)
}

// Flavors returns the flavor of each resource that a group was given.
func (a *Assignment) Flavors(group int) map[string]string {
	flavors := map[string]string{}
	for i, choice := range a.Choices {
		if choice.Group == group {
			for _, each := range a.options[i].each {
				flavors[each.Resource] = each.Flavor
			}
		}
	}
	return flavors
}

// Beyond returns, if the queue could not hold these counts even in an empty
// tree, an amount that rules out each flavor of one group.
func (a *Ask) Beyond(counts []int) (short Usage) {
	var taken Usage
	for _, need := range a.needs {
		fits := slices.IndexFunc(need.options, func(o option) bool {
			for _, each := range o.each {
				if amount := total(counts[need.group], each.Value) + taken.Of(each.Pair); amount > each.Ceiling() {
					short = append(short, Amount{each.Cell, amount})
					return false
				}
			}
			return true
		})
		if fits < 0 {
			return short
		}
		short = nil
		// Only a group that has no alternative is sure to take from the next.
		if len(need.options) == 1 {
			for _, each := range need.options[0].each {
				taken = taken.Plus(each.Cell, total(counts[need.group], each.Value))
			}
		}
	}
	return nil
}
