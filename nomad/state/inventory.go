package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

func init() { register[ReconcileNode]("node-inventory") }

// ReconcileNode corrects a node's rows by what the node really runs, and makes it
// ready. Both happen in one entry, so the scheduler never sees a returned node with
// the rows of a lost one.
//
//	The row is   The node says   So
//	lost         it has ended    its result counts
//	lost         it runs         it is taken back, or else is a stray
//	missing      it succeeded    after a restore, it gets a row
//	missing      it runs         it is a stray
//	running      nothing         it is lost
//	live         it was stopped  after a restore, it is replaced at no cost
//
// A stray is a process that nobody wants, and that the node is about to stop. Until
// a later inventory leaves it out, its node takes no work and its gang starts no run.
type ReconcileNode struct {
	NodeID string
	Allocs []*inventory.Alloc
	// Seen is the latest index that the node had heard of when it made the list. An
	// inventory that was delayed says nothing of rows that have changed since.
	Seen uint64
}

// Essential returns the command without the allocations that cannot matter, such as
// most of the node's history, and whether applying it would change anything.
func (c ReconcileNode) Essential(r Reader) (essential ReconcileNode, needed bool) {
	node := Nodes.Get(r, c.NodeID)
	if node == nil {
		return c, true // for the error
	}
	essential = ReconcileNode{NodeID: c.NodeID, Seen: c.Seen}
	needed = OwesInventory(r, node) || len(node.Strays) > 0 || len(c.vanished(r)) > 0
	for _, has := range c.Allocs {
		row := Allocs.Get(r, has.Status.ID)
		mayBeAttached := len(has.Volumes) > 0 && IsUnaccounted(r, node.ID)
		if has.Ended() && !mayBeAttached && !endIsNews(r, node, row, has) && (row == nil || !runEndIsNews(row, has.Status)) {
			continue
		}
		essential.Allocs = append(essential.Allocs, has)
		agrees := row != nil && row.Hold == nil && !row.Ended() && row.ClientStatus != model.ClientUnknown && !has.Ended()
		needed = needed || !agrees
	}
	return essential, needed
}

// endIsNews reports whether the state has yet to learn that an allocation has ended, or how.
func endIsNews(r Reader, node *model.Node, row *model.Allocation, has *inventory.Alloc) bool {
	switch {
	case row == nil:
		// At any other time the row is missing because it was collected, or never existed.
		return mayBeForgotten(r, node, has) && (launchIsNews(r, has) || has.SpecIndex < Cluster(r).RestoreIndex && forgottenSpec(r, has) != nil)
	case row.NodeID != node.ID:
		return false
	case row.ClientStatus == model.ClientLost:
		return !has.Status.Interrupted
	case row.Hold != nil: // it was released after the snapshot was saved
		return true
	case row.Ended(): // a restored state may have withdrawn it as never started, before its node could tell
		return mayBeForgotten(r, node, has) && !row.Succeeded() && finishedWork(row, has)
	default:
		return true
	}
}

// mayBeForgotten reports whether a restore may have erased what the servers knew of an
// allocation. A node tells of those in its first inventory afterwards, and of the ones that
// still ran then when they end. Without a restore a stray proves nothing: a node can list any.
func mayBeForgotten(r Reader, node *model.Node, has *inventory.Alloc) bool {
	isStray := slices.Contains(node.Strays, model.Stray{AllocID: has.Status.ID, Job: has.Job})
	return predatesRestore(r, node) || isStray && Cluster(r).RestoreIndex > 0
}

// vanished returns the allocations that should be on the node, and are not.
func (c ReconcileNode) vanished(r Reader) (gone []*model.Allocation) {
	listed := make(map[string]bool, len(c.Allocs))
	for _, has := range c.Allocs {
		listed[has.Status.ID] = true
	}
	for a := range AllocsOfNode(r, c.NodeID) {
		running := a.ClientStatus == model.ClientRunning && a.ModifyIndex <= c.Seen
		if !listed[a.ID] && (running || a.ClientStatus == model.ClientUnknown) {
			gone = append(gone, a)
		}
	}
	return gone
}

func (c ReconcileNode) apply(tx *Txn) error {
	old, err := findNode(tx, c.NodeID)
	if err != nil {
		return err
	}
	for _, has := range c.Allocs {
		if has == nil || has.Status == nil {
			return fmt.Errorf("%w: an allocation of the inventory has no status", ErrInvalid)
		}
		if err := checkReport(has.Status); err != nil {
			return err
		}
	}
	for _, a := range c.vanished(tx) {
		tx.forgetVanished(a)
	}
	var strays []model.Stray
	for _, has := range c.Allocs {
		if has.Ended() {
			tx.reconcileEnded(old, has)
		} else if wanted := tx.reconcileRunning(old, has); !wanted {
			strays = append(strays, model.Stray{AllocID: has.Status.ID, Job: has.Job})
		}
	}
	tx.accountFor(old.ID, c.Allocs, strays)

	node := edit(old)
	node.Status, node.Unheard, node.InventoryIndex = model.NodeReady, false, tx.Index()
	tx.setStrays(node, strays)
	event := ""
	switch {
	case old.Status == model.NodeDown, old.Status == model.NodeDisconnected:
		event = "Node reregistered by heartbeat"
	case old.Unheard:
		event = "Node has answered the new leader"
	case len(old.Strays) > 0 && len(strays) == 0:
		event = "Stray allocations have stopped"
	}
	tx.storeNode(old, node, "Cluster", event)
	return nil
}

// forgetVanished handles an allocation that its node does not have.
func (tx *Txn) forgetVanished(old *model.Allocation) {
	tx.updateAlloc(old, tellNode, func(a *model.Allocation) {
		if a.StartTime == 0 { // the node fell silent before it was told
			a.ClientStatus, a.ClientDescription, a.SilentSince = model.ClientPending, "", 0
			return
		}
		markLost(a)
		a.ClientDescription, a.SilentSince = "Its node no longer has it", cmp.Or(a.SilentSince, tx.now.UnixNano())
	})
	tx.noteReturn(old.JobKey())
}

func (tx *Txn) reconcileEnded(node *model.Node, has *inventory.Alloc) {
	if lost := Allocs.Get(tx, has.Status.ID); lost != nil && lost.NodeID == node.ID {
		tx.meterLost(lost, has.Status)
	}
	row := Allocs.Get(tx, has.Status.ID)
	switch {
	case !endIsNews(tx, node, row, has):
	case row == nil:
		tx.recoverLaunch(has)
		tx.recoverSuccess(node, has)
	case row.Hold != nil && !finishedWork(row, has), row.Live() && has.Stopped() && predatesRestore(tx, node):
		tx.recoverStop(row)
	case row.Ended(), row.Hold != nil:
		tx.takeLateResult(row, has)
	default:
		tx.recordReport(row, has.Status)
	}
}

// reconcileRunning reports whether an allocation that the node runs has a row that accounts for it.
func (tx *Txn) reconcileRunning(node *model.Node, has *inventory.Alloc) (wanted bool) {
	row := Allocs.Get(tx, has.Status.ID)
	switch {
	case row == nil, row.NodeID != node.ID, row.Hold != nil:
		return false
	case row.ClientStatus == model.ClientUnknown:
		tx.recordReport(row, has.Status)
		tx.noteReturn(row.JobKey())
		return true
	case !row.Ended():
		return true
	case outOfTouch(node) && canTakeBack(tx, row): // nothing has been placed in its room
		tx.takeBack(row, has)
		return true
	default:
		return false
	}
}

// setStrays gives a node that is being edited its strays, and tells their jobs.
func (tx *Txn) setStrays(node *model.Node, strays []model.Stray) {
	before := node.Strays
	node.Strays = strays
	for _, stray := range slices.Concat(before, strays) {
		stays := slices.Contains(strays, stray)
		job := Job(tx, stray.Job)
		if job == nil || stays == slices.Contains(job.Strays, stray.AllocID) {
			continue
		}
		job = tx.editJob(stray.Job)
		if stays {
			job.Strays = append(slices.Clip(job.Strays), stray.AllocID)
		} else {
			job.Strays = slices.DeleteFunc(slices.Clone(job.Strays), func(id string) bool { return id == stray.AllocID })
		}
		if job.Spec().Gang != nil && !job.Halted() {
			tx.noteReturn(stray.Job)
		}
	}
}

// noteReturn has a job scheduled again, and fails a plan that is on its way and
// rests on what was believed of its allocations before.
func (tx *Txn) noteReturn(key model.JobKey) {
	if job := tx.editJob(key); job != nil {
		job.InventoryIndex = tx.Index()
		tx.wake(key, model.TriggerReconnect)
	}
}
