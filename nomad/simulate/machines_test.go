package simulate

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// machine is a node as it really is, whatever the servers believe. It follows the
// protocol of a client: an inventory, then its allocations, and reports.
type machine struct {
	node      *model.Node
	processes map[string]*process // by allocation ID; ended ones stay
	// cutOff machines cannot reach the servers. streaming ones have had their inventory taken.
	cutOff, streaming bool
	strays            []string
}

// process is one allocation on a machine.
type process struct {
	alloc    *model.Allocation
	status   *inventory.AllocUpdate
	stopping bool
	// told is the status that the servers were last sent.
	told *inventory.AllocUpdate
	// purged says that its node was purged meanwhile, after which the servers need not keep its row.
	purged bool
	// strayOf is the CreateIndex that its job had when it was found to be a stray.
	strayOf uint64
}

func (p *process) alive() bool { return !p.status.ClientStatus.Ended() }

func (p *process) succeeded() bool {
	return p.status.ClientStatus == model.ClientComplete && !p.status.Interrupted
}

func (m *machine) sorted() []*process {
	var all []*process
	for _, id := range slices.Sorted(maps.Keys(m.processes)) {
		all = append(all, m.processes[id])
	}
	return all
}

func (m *machine) alive() []*process {
	return slices.DeleteFunc(m.sorted(), func(p *process) bool { return !p.alive() })
}

// connect registers a machine if the servers do not know it, and opens its stream.
func (r *run) connect(m *machine) error {
	if state.Nodes.Get(r.Store.Read(), m.node.ID) == nil {
		r.Do(state.RegisterNode{Node: m.node, HasAllocs: len(m.processes) > 0})
	}
	r.heartbeats.Renew(m.node.ID, r.Now)
	command := state.ReconcileNode{NodeID: m.node.ID, Seen: r.Store.Read().Index()}
	for _, p := range m.sorted() {
		command.Allocs = append(command.Allocs, inventory.Of(p.alloc, p.status))
		p.told = nil
	}
	if essential, needed := command.Essential(r.Store.Read()); needed {
		if err := r.Do(essential).Err; err != nil {
			return err
		}
	}
	tx := r.Store.Read()
	m.streaming, m.strays = true, nil
	for _, stray := range state.Nodes.Get(tx, m.node.ID).Strays {
		m.strays = append(m.strays, stray.AllocID)
		p := m.processes[stray.AllocID]
		p.stopping = true
		if job := state.Job(tx, stray.Job); job != nil {
			p.strayOf = job.CreateIndex
		}
	}
	return nil
}

// dropStreams ends the streams that a dispatcher would have.
func (r *run) dropStreams() {
	tx := r.Store.Read()
	for _, m := range r.machines {
		node := state.Nodes.Get(tx, m.node.ID)
		m.streaming = m.streaming && !m.cutOff && node != nil && !state.OwesInventory(tx, node)
	}
}

// deliver has a machine start and stop what its rows say.
func (r *run) deliver(m *machine) (busy bool, err error) {
	for a := range state.AllocsOfNode(r.Store.Read(), m.node.ID) {
		p := m.processes[a.ID]
		switch {
		case a.Hold != nil, p == nil && a.Ended():
		case p != nil:
			if a.Live() && !p.stopping {
				p.alloc = a
			}
			if !a.Ended() && !p.alive() && p.told != nil { // the servers dropped its last report, or have forgotten it
				p.told, busy = nil, true
			}
			p.stopping = p.stopping || !a.Live()
		case !a.Live():
			m.processes[a.ID], busy = &process{alloc: a, status: r.update(a, Stops)}, true
		default:
			blocker, clash := m.inTheWay(a)
			if blocker != nil && r.restored && slices.Contains(m.strays, blocker.alloc.ID) {
				continue // the snapshot had given the room away, so the node is the last guard
			}
			if blocker != nil {
				return busy, fmt.Errorf("%s was sent to %s, where a live process of %s holds its %s", a.Name, m.node.ID, blocker.alloc.Name, clash)
			}
			m.processes[a.ID], busy = &process{alloc: a, status: r.update(a, Runs)}, true
		}
	}
	return busy, nil
}

// inTheWay returns a live process beside which an allocation must not start, a stray if there is one.
func (m *machine) inTheWay(a *model.Allocation) (blocker *process, clash string) {
	used := placement.VectorOf(a)
	var crowder *process
	for _, p := range m.alive() {
		for _, thing := range exclusives(p.alloc) {
			if slices.Contains(exclusives(a), thing) {
				return p, thing
			}
		}
		held := placement.VectorOf(p.alloc)
		used.CPU, used.MemoryMB = used.CPU+held.CPU, used.MemoryMB+held.MemoryMB
		if crowder == nil || slices.Contains(m.strays, p.alloc.ID) {
			crowder = p
		}
	}
	if has := m.node.NodeResources; used.CPU > has.CPU.Shares || used.MemoryMB > has.Memory.MemoryMB {
		return crowder, "CPU or memory"
	}
	return nil, ""
}

// report sends what has changed on a machine. The servers may drop it.
func (r *run) report(m *machine) (busy bool) {
	var updates []*inventory.AllocUpdate
	for _, p := range m.sorted() {
		if p.alive() && p.status.DeploymentID != p.alloc.DeploymentID {
			p.status = r.update(p.alloc, Runs)
		}
		if p.told != p.status {
			updates, p.told = append(updates, p.status), p.status
		}
	}
	if len(updates) > 0 {
		r.Do(state.UpdateAllocs{NodeID: m.node.ID, Updates: updates})
	}
	return len(updates) > 0
}

// needsStream reports whether a client would open a stream now.
func (m *machine) needsStream() bool {
	strayLives := slices.ContainsFunc(m.strays, func(id string) bool { return m.processes[id].alive() })
	return !m.cutOff && (!m.streaming || len(m.strays) > 0 && !strayLives)
}

// work lets every machine do all that it can without time passing.
func (r *run) work() (busy bool) {
	for _, m := range r.machines {
		r.dropStreams()
		if m.needsStream() {
			r.fault, busy = errors.Join(r.fault, r.connect(m)), true
		}
		if m.streaming {
			delivered, err := r.deliver(m)
			r.fault, busy = errors.Join(r.fault, err), busy || delivered
		}
		for _, p := range m.alive() {
			if p.stopping {
				p.status, busy = r.update(p.alloc, Stops), true
			}
		}
		if !m.cutOff && r.report(m) {
			busy = true
		}
	}
	return busy && r.fault == nil
}

// checkRelease looks at a gang's member that has just been sent to its node. No
// machine that the servers can reach may still run an earlier one.
func (r *run) checkRelease(tx state.ReadTx, released *model.Allocation) error {
	job := state.Job(tx, released.JobKey())
	for _, m := range r.machines {
		for _, p := range m.alive() {
			a, stray := p.alloc, slices.Contains(m.strays, p.alloc.ID)
			switch {
			case !m.streaming || a.Member == nil || a.JobKey() != released.JobKey() || a.ID == released.ID:
			case stray && p.strayOf != job.CreateIndex: // of another job with the same name
			case stray || a.Member.Run != released.Member.Run || a.Name == released.Name:
				return fmt.Errorf("%s of run %d was released while %s runs %s of run %d", released.Name, released.Member.Run, m.node.ID, a.Name, a.Member.Run)
			}
		}
	}
	return nil
}

// checkResults checks that the state has every success that a machine has told it of, while that matters.
func (r *run) checkResults() error {
	tx := r.Store.Read()
	for _, m := range r.machines {
		if !m.streaming || len(m.strays) > 0 {
			continue
		}
		for _, p := range m.sorted() {
			a, job := p.alloc, state.Job(tx, p.alloc.JobKey())
			if !p.succeeded() || p.told != p.status || !a.Job.Type.RunsOnce() || job == nil {
				continue
			}
			row := state.Allocs.Get(tx, a.ID)
			version, kept := job.Version(a.Job.Version)
			counts := kept && version.Spec.JobModifyIndex == a.SpecIndex && version.Spec.SubmitTime == a.Job.SubmitTime &&
				job.InRun(a) && !job.Halted() && job.Result == "" && a.Member == nil
			if row != nil && !row.Succeeded() || row == nil && counts && !p.purged {
				return fmt.Errorf("%s succeeded on %s, and the servers have lost that", a.Name, m.node.ID)
			}
		}
	}
	return nil
}

// checkAgreement is for a settled cluster: what runs on the machines is what the rows say.
func (r *run) checkAgreement() error {
	tx := r.Store.Read()
	for _, m := range r.machines {
		for a := range state.AllocsOfNode(tx, m.node.ID) {
			if p := m.processes[a.ID]; !a.Ended() && a.Hold == nil && (p == nil || !p.alive()) {
				return fmt.Errorf("%s is %s on %s, where nothing runs it", a.Name, a.ClientStatus, m.node.ID)
			}
		}
		for _, p := range m.alive() {
			if row := state.Allocs.Get(tx, p.alloc.ID); row == nil || !row.Live() {
				return fmt.Errorf("%s runs %s, which nobody wants", m.node.ID, p.alloc.Name)
			}
		}
	}
	for job := range state.Jobs.All(tx) {
		if len(job.Strays) > 0 {
			return fmt.Errorf("%s still waits for the strays %v", job.Key(), job.Strays)
		}
	}
	return nil
}
