package state

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// LastJobNumber returns the highest number that a job or a member has been given.
func (tx ReadTx) LastJobNumber() uint64 { return tx.marks.LastJobNumber }

// number gives a version the number of its job, which is nil if it is new. The [directory] finds it by that.
func (tx *Txn) number(spec *model.Job, job *jobstate.Record) {
	spec.Number, spec.MemberNumbers = 0, 0
	switch {
	case job != nil:
		spec.Number, spec.MemberNumbers = job.Spec().Number, job.Spec().MemberNumbers
	case !tx.format1:
		spec.Number = tx.marks.LastJobNumber + 1
		if len(spec.TaskGroups) == 1 && spec.TaskGroups[0].Indexes != "" && !spec.IsParent() {
			spec.MemberNumbers = *spec.TaskGroups[0].Count
		}
		tx.marks.LastJobNumber = spec.Number + uint64(spec.MemberNumbers)
	}
}
