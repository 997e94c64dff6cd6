// Package inventory is a node's own account of its allocations. The node keeps it
// and sends it, and the state machine corrects its rows by it.
package inventory

import "github.com/caravan-scheduler/nomad/api/model"

// Alloc is one allocation that a node runs or has run. It says enough for servers
// that were restored from an older snapshot to tell whose work it was.
type Alloc struct {
	Status *AllocUpdate
	Job    model.JobKey
	Group  string
	Index  int `json:",omitempty" cbor:",omitempty"`
	// SpecIndex and SubmitTime name the version of the job. After a restore, the
	// index alone may stand for another.
	SpecIndex  uint64
	SubmitTime int64
	// ParentID is set for a job that another launched, and Run for a member of a gang.
	ParentID string `json:",omitempty" cbor:",omitempty"`
	Run      int    `json:",omitempty" cbor:",omitempty"`
	// Volumes are the IDs of its CSI volumes, and Mounts name the volume blocks that the node has
	// been allowed to mount. Neither is kept once the allocation's folder is gone.
	Volumes []string `json:",omitempty" cbor:",omitempty"`
	Mounts  []string `json:",omitempty" cbor:",omitempty"`
}

// Of describes an allocation, as its node was sent it, in the status that it has there.
func Of(a *model.Allocation, status *AllocUpdate) *Alloc {
	return &Alloc{
		Status: status, Job: a.JobKey(), Group: a.TaskGroup, Index: a.Index(),
		SpecIndex: a.SpecIndex, SubmitTime: a.Job.SubmitTime, ParentID: a.Job.ParentID, Run: model.Value(a.Member).Run,
	}
}

// Ended reports whether the allocation holds nothing on its node.
func (a *Alloc) Ended() bool { return a.Status.ClientStatus.Ended() }

// Stopped reports whether the allocation ended because it was told to.
func (a *Alloc) Stopped() bool {
	return a.Status.ClientStatus == model.ClientComplete && a.Status.Interrupted
}

// Succeeded reports whether the allocation ran its work to a good end.
func (a *Alloc) Succeeded() bool {
	return a.Status.ClientStatus == model.ClientComplete && !a.Status.Interrupted
}
