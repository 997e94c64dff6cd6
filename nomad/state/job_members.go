package state

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

func init() { register[StopMembers]("job-stop-members") }

// StopMembers ends members of a batch job for the rest of its run. Those that run are
// stopped, and those that wait never start. One that has succeeded stays a success.
type StopMembers struct {
	Job model.JobKey
	// Group may be empty if the job has only one.
	Group   string `cbor:",omitempty"`
	Indexes indexset.Set
}

func (c StopMembers) apply(tx *Txn) error {
	job, err := findJob(tx, c.Job)
	if err != nil {
		return err
	}
	group, err := c.check(job)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if err := cmp.Or(checkNotGuest(tx, c.Job), checkRunsHere(tx, c.Job, "stopping members")); err != nil {
		return err
	}
	if w := Workload(tx, c.Job); w != nil && w.Dispatching() {
		return fmt.Errorf("%w: job %q has been offered to other regions, and stopping members does not reach those", ErrInvalid, c.Job.ID)
	}
	job = tx.editJob(c.Job)
	job.Stopped = maps.Collect(maps.All(job.Stopped))
	job.Stopped[group.Name] = job.Stopped[group.Name].Union(c.Indexes)
	job.StoppedIndex = tx.Index()
	tx.evaluateForCaller(c.Job, model.TriggerAllocStop, 0)
	return nil
}

// check returns the group whose members are named.
func (c StopMembers) check(job *jobstate.Record) (*model.TaskGroup, error) {
	spec := job.Spec()
	group := spec.Group(c.Group)
	if c.Group == "" && len(spec.TaskGroups) == 1 {
		group = spec.TaskGroups[0]
	}
	switch {
	case spec.Type != model.JobBatch:
		return nil, fmt.Errorf("job %q is a %s job, and only a batch job's members can be stopped for good", spec.ID, spec.Type)
	case spec.Gang != nil:
		return nil, fmt.Errorf("job %q is a gang, which runs whole; stop the job instead", spec.ID)
	case spec.IsParent():
		return nil, fmt.Errorf("job %q only launches other jobs; name one of those", spec.ID)
	case job.Over() || job.Halted():
		return nil, fmt.Errorf("job %q has ended", spec.ID)
	case group == nil && c.Group == "":
		return nil, fmt.Errorf("job %q has %d groups; name one", spec.ID, len(spec.TaskGroups))
	case group == nil:
		return nil, fmt.Errorf("job %q has no group %.128q", spec.ID, c.Group)
	}
	if unknown := c.Indexes.Minus(indexset.OfGroup(group)); len(unknown) > 0 {
		return nil, fmt.Errorf("group %q has no member %.128s", group.Name, unknown.String())
	}
	return group, nil
}

// stoppedUndone names the members that were stopped before they had succeeded, or is
// empty. allocs are those of the job's present run.
func stoppedUndone(job *jobstate.Record, allocs []*model.Allocation) string {
	for _, group := range job.Spec().TaskGroups {
		if len(job.Stopped[group.Name]) == 0 {
			continue
		}
		undone := indexset.OfGroup(group).Minus(job.DoneElsewhere.Indexes(group.Name)).Minus(job.MembersToRun(group))
		for _, a := range allocs {
			if a.TaskGroup == group.Name && a.Succeeded() {
				undone.Remove(a.Index())
			}
		}
		if len(undone) > 0 {
			return fmt.Sprintf("%d member(s) of group %q were stopped for good: %.128s", undone.Len(), group.Name, undone.String())
		}
	}
	return ""
}
