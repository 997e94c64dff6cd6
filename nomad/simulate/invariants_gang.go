package simulate

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// gangsRunWhole checks that a gang starts whole and within its required domains,
// that only one of its runs is on nodes, and that its phases follow their table.
func gangsRunWhole(tx state.ReadTx) error {
	for w := range state.Workloads.All(tx) {
		job := state.Job(tx, w.Key())
		if w.Gang == nil || job == nil || job.Spec().Gang == nil {
			continue
		}
		if w.Gang.Phase.Final() && w.Phase == model.WorkloadAdmitted && !job.Halted() {
			return fmt.Errorf("gang %s has %s, and is admitted", w.Key(), w.Gang.Phase)
		}
		for i, event := range w.Gang.Events {
			if i > 0 && !w.Gang.Events[i-1].Phase.CanBecome(event.Phase) {
				return fmt.Errorf("gang %s went from %s to %s", w.Key(), w.Gang.Events[i-1].Phase, event.Phase)
			}
		}
		placed, running, domains := map[string]bool{}, map[string]*model.Allocation{}, map[string]string{}
		var last *model.Allocation
		for a := range state.AllocsOfJob(tx, w.Key()) {
			if a.Member != nil && a.Member.Run == w.Gang.Run && job.InRun(a) {
				placed[a.Name] = true
			}
			if a.Member == nil || a.Ended() || a.Hold != nil {
				continue
			}
			if running[a.Name] != nil || last != nil && (last.Member.Run != a.Member.Run || job.Owns(last) != job.Owns(a)) {
				return fmt.Errorf("%s of run %d overlaps %s of run %d", a.Name, a.Member.Run, last.Name, last.Member.Run)
			}
			running[a.Name], last = a, a
			if level := model.Value(a.Group().Topology).Required; level != "" && a.Live() {
				domain, _ := state.Nodes.Get(tx, a.NodeID).Label(level)
				if first, seen := domains[a.TaskGroup]; seen && first != domain {
					return fmt.Errorf("%s is in %s %s, and a sibling in %s", a.Name, level, domain, first)
				}
				domains[a.TaskGroup] = domain
			}
		}
		if phase := w.Gang.Phase; phase != model.GangStarting && phase != model.GangRunning || job.PendingEvals > 0 || job.Halted() {
			continue
		}
		for _, group := range w.Gang.Roster.Groups {
			for index := range group.Addresses {
				if name := model.AllocName(w.JobID, group.Name, index); !placed[name] {
					return fmt.Errorf("gang %s is %s without %s", w.Key(), w.Gang.Phase, name)
				}
			}
		}
	}
	return nil
}
