package state

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

func init() { register[LaunchJob]("job-launch") }

// LaunchJob makes a child of a periodic or parameterized job. The result's Value
// is the child's ID. If a child with this ID or idempotency token exists, that
// one is returned and nothing is launched.
type LaunchJob struct {
	Parent model.JobKey
	// ParentIndex is the JobModifyIndex of the version that the launch was checked against.
	ParentIndex uint64
	// ChildID is empty for a periodic launch that is skipped.
	ChildID string
	// Due is the time of a scheduled launch. It becomes the parent's LastLaunch.
	Due time.Time `cbor:",omitzero"`

	// The rest describes a dispatch.
	Dispatch         bool              `cbor:",omitempty"`
	Meta             map[string]string `cbor:",omitempty"`
	Payload          []byte            `cbor:",omitempty"`
	IdempotencyToken string            `cbor:",omitempty"`
	Submitter        string            `cbor:",omitempty"`
	Priority         int               `cbor:",omitempty"`
}

func (c LaunchJob) apply(tx *Txn) error {
	parent, err := findJob(tx, c.Parent)
	if err != nil {
		return err
	}
	if parent.Spec().JobModifyIndex != c.ParentIndex {
		return fmt.Errorf("%w: job %q has just changed; try again", ErrConflict, c.Parent.ID)
	}
	if c.Due.After(parent.LastLaunch) {
		tx.editJob(c.Parent).LastLaunch = c.Due
	}
	for child := range jobsByRole.Find(tx, roleDispatchedAs(c.Parent, c.IdempotencyToken)) {
		tx.result.Value = child.Spec().ID
		return nil
	}
	tx.result.Value = c.ChildID
	if c.ChildID == "" || Job(tx, model.JobKey{Namespace: c.Parent.Namespace, ID: c.ChildID}) != nil {
		return nil
	}

	child := edit(WithRunTimes(tx, parent.Spec()))
	child.ID, child.Name, child.ParentID = c.ChildID, c.ChildID, c.Parent.ID
	child.DispatchIdempotencyToken = c.IdempotencyToken
	if c.Submitter != "" {
		child.Submitter, child.Sponsor = c.Submitter, ""
	}
	trigger := model.TriggerRegister
	if c.Dispatch {
		child.Dispatched, child.Payload = true, c.Payload
		child.Priority = cmp.Or(c.Priority, child.Priority)
		child.Meta = maps.Collect(maps.All(child.Meta))
		maps.Copy(child.Meta, c.Meta)
	} else {
		child.Periodic, trigger = nil, model.TriggerPeriodic
	}
	// A schedule's launch has nobody to be refused to, and a dispatch has written nothing yet.
	if err := checkQueueLimits(tx, child); err != nil && c.Dispatch {
		return err
	}
	tx.addVersion(child, nil, true)
	tx.evaluateForCaller(child.Key(), trigger, 0)
	return nil
}
