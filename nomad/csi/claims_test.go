package csi_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

var seeds = flag.Int("seeds", 60, "how many seeded runs of faults to make; a third as many have restores")

var (
	nodeIDs   = []string{"n1", "n2", "n3"}
	jobIDs    = []string{"j1", "j2", "j3", "j4"}
	volumeIDs = []string{"attached", "unattached"}
	modes     = []string{model.SingleNodeWriter, model.SingleNodeWriter, model.MultiNodeSingleWriter, model.MultiNodeMultiWriter}
)

// world is what is really the case on the nodes and at the provider, whatever the servers believe.
type world struct {
	*simulate.Cluster
	t   *testing.T
	rng *rand.Rand
	// running holds the allocations that nodes have started, and mounted those that can reach their volume.
	running map[string]*model.Allocation
	mounted map[string]bool
	// attached holds the nodes that the provider has attached its volume to.
	attached map[string]bool
	mounts   int
	// restores says that snapshots are restored, whose pending calls to the controller are out of date.
	restores bool
}

func pick[T any](w *world, from []T) T { return from[w.rng.IntN(len(from))] }

func requestOf(a *model.Allocation) *model.VolumeRequest { return a.Group().Volumes["v"] }

func (w *world) must(result state.Result) {
	w.t.Helper()
	if result.Err != nil {
		w.t.Fatal(result.Err)
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		Cluster: simulate.New(seed), t: t, rng: rand.New(rand.NewPCG(seed, 1)),
		running: map[string]*model.Allocation{}, mounted: map[string]bool{}, attached: map[string]bool{},
	}
	for _, id := range nodeIDs {
		w.register(id)
	}
	for _, id := range volumeIDs {
		v := &model.CSIVolume{Namespace: model.DefaultNamespace, ID: id, ExternalID: id, PluginID: "p", RequiresAttach: id == "attached"}
		for _, mode := range modes {
			v.RequestedCapabilities = append(v.RequestedCapabilities, &model.CSICapability{AccessMode: mode, AttachmentMode: model.AttachFileSystem})
		}
		w.must(w.Do(state.PutVolume{Volume: v}))
	}
	return w
}

func (w *world) register(nodeID string) {
	node := simulate.NewNode(nodeID, 4000, 4000)
	node.CSINodePlugins = map[string]*model.CSIInfo{"p": {Healthy: true, NodeInfo: &model.CSINodeInfo{ID: nodeID}}}
	node.CSIControllerPlugins = node.CSINodePlugins
	w.must(w.Do(state.RegisterNode{Node: node}))
}

func (w *world) submit() {
	w.submitJob(pick(w, jobIDs), pick(w, []string{"", "", `max_client_disconnect = "5m"`}), pick(w, volumeIDs), pick(w, modes), w.rng.IntN(4) == 0)
}

func (w *world) submitJob(id, inGroup, volumeID, mode string, readOnly bool) {
	job, err := jobspec.Parse(jobspec.Source{Path: "job.hcl", Text: fmt.Appendf(nil, `job %q {
		group "g" {
			%s
			volume "v" {
				type            = "csi"
				source          = %q
				access_mode     = %q
				attachment_mode = "file-system"
				read_only       = %t
			}
			task "t" {
				driver = "exec"
				config { command = "run" }
			}
		}
	}`, id, inGroup, volumeID, mode, readOnly)})
	if err == nil {
		err = w.Submit(job)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) ready(nodeID string) bool {
	return state.Nodes.Get(w.Store.Read(), nodeID).Status == model.NodeReady
}

func (w *world) runningOn(nodeID string) (all []*model.Allocation) {
	for _, id := range slices.Sorted(maps.Keys(w.running)) {
		if w.running[id].NodeID == nodeID {
			all = append(all, w.running[id])
		}
	}
	return all
}

func (w *world) kill(a *model.Allocation) {
	delete(w.running, a.ID)
	delete(w.mounted, a.ID)
}

// work has a node that is in touch take each of its allocations one step further.
func (w *world) work(nodeID string) {
	if !w.ready(nodeID) {
		return
	}
	if state.OwesInventory(w.Store.Read(), state.Nodes.Get(w.Store.Read(), nodeID)) {
		w.reconnect(nodeID) // a stream opens with it
	}
	for _, stray := range state.Nodes.Get(w.Store.Read(), nodeID).Strays {
		if a := w.running[stray.AllocID]; a != nil {
			w.kill(a)
		}
	}
	for a := range state.AllocsOfNode(w.Store.Read(), nodeID) {
		switch {
		case a.Hold != nil:
		case a.Ended():
			w.kill(a)
		case !a.Live():
			w.kill(a)
			w.Report(a, simulate.Stops)
		case w.running[a.ID] == nil:
			w.start(a)
		}
	}
	if len(state.Nodes.Get(w.Store.Read(), nodeID).Strays) > 0 {
		w.reconnect(nodeID)
	}
}

func (w *world) start(a *model.Allocation) {
	if claim := state.ClaimOf(w.Store.Read(), a, requestOf(a)); state.NeedsFence(w.Store.Read(), claim) {
		w.must(w.Do(state.FenceVolume{Claim: state.Claims.KeyOf(claim)}))
	}
	if w.Do(state.HoldClaim{AllocID: a.ID, Request: "v"}).Err != nil {
		return
	}
	tx := w.Store.Read()
	switch attachment := state.AttachmentOf(tx, state.ClaimOf(tx, a, requestOf(a))); {
	case attachment == nil || attachment.State == model.Attached:
		w.running[a.ID], w.mounted[a.ID] = a, true
		w.mounts++
		if w.rng.IntN(4) > 0 { // or else the report is lost with the node, or comes with its inventory
			w.Report(a, simulate.Runs)
		}
	case attachment.State == model.AttachFailed:
		w.Report(a, simulate.Fails)
	}
}

func (w *world) reconnect(nodeID string) {
	command := state.ReconcileNode{NodeID: nodeID, Seen: w.Store.Read().Index()}
	for _, a := range w.runningOn(nodeID) {
		has := inventory.Of(a, &inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientRunning})
		has.Volumes, has.Mounts = []string{requestOf(a).Source}, []string{"v"}
		command.Allocs = append(command.Allocs, has)
	}
	w.must(w.Do(command))
}

// control makes the calls that are due. With faults some fail, and some work but are never recorded.
func (w *world) control(faults bool) {
	for attachment := range state.AttachmentsDue(w.Store.Read()) {
		result := state.RecordAttachment{Key: state.Attachments.KeyOf(attachment), StateIndex: attachment.StateIndex}
		if w.restores && w.refuses(attachment) || faults && w.rng.IntN(4) == 0 {
			result.Error, result.Final = "refused", w.rng.IntN(3) == 0
			w.must(w.Do(result))
			continue
		}
		if attachment.State == model.Attaching {
			w.attach(attachment)
		} else {
			w.detach(attachment)
		}
		if !faults || w.rng.IntN(4) > 0 {
			w.must(w.Do(result))
		}
	}
}

// refuses reports whether the provider has the volume on another node, and so will not attach it for one alone.
func (w *world) refuses(attachment *model.CSIAttachment) bool {
	elsewhere := slices.ContainsFunc(nodeIDs, func(id string) bool { return id != attachment.NodeID && w.attached[id] })
	return attachment.State == model.Attaching && attachment.SingleNode() && elsewhere
}

func (w *world) attach(attachment *model.CSIAttachment) {
	w.attached[attachment.NodeID] = true
	if attachment.SingleNode() && len(w.attached) > 1 {
		w.t.Fatalf("a volume for one node is attached to %v", w.attached)
	}
}

func (w *world) detach(attachment *model.CSIAttachment) {
	delete(w.attached, attachment.NodeID)
	for _, a := range w.runningOn(attachment.NodeID) {
		if !w.mounted[a.ID] || requestOf(a).Source != attachment.VolumeID {
			continue
		}
		if !attachment.Forced && !w.restores {
			w.t.Fatalf("the volume is detached from under allocation %s, without the plugin being told so", a.ID)
		}
		delete(w.mounted, a.ID)
	}
}

func (w *world) step() {
	nodeID := pick(w, nodeIDs)
	switch w.rng.IntN(20) {
	case 0, 1:
		w.submit()
	case 2:
		w.Do(state.StopJob{Job: model.JobKey{Namespace: model.DefaultNamespace, ID: pick(w, jobIDs)}, Purge: w.rng.IntN(2) == 0})
	case 3:
		for _, a := range w.runningOn(nodeID) {
			w.Do(state.MigrateAllocs{IDs: []string{a.ID}})
		}
	case 4:
		w.must(w.Do(state.SetNodeStatus{NodeIDs: []string{nodeID}, Status: model.NodeDown}))
	case 5, 6:
		w.reconnect(nodeID)
	case 7:
		if !w.ready(nodeID) { // an operator turns the node off, and says so
			for _, a := range w.runningOn(nodeID) {
				w.kill(a)
			}
			w.Do(state.DetachVolume{Namespace: model.DefaultNamespace, ID: pick(w, volumeIDs), NodeID: nodeID})
		}
	case 8:
		if err := w.Restart(); err != nil {
			w.t.Fatal(err)
		}
	case 9:
		w.Now = w.Now.Add(3 * time.Minute)
	case 10, 11, 12:
		w.control(true)
	default:
		w.work(nodeID)
	}
	w.lead()
}

func (w *world) lead() {
	if _, err := w.Lead(); err != nil {
		w.t.Fatal(err)
	}
	for id := range w.mounted {
		for otherID := range w.mounted {
			a, other := requestOf(w.running[id]), requestOf(w.running[otherID])
			if id != otherID && a.Source == other.Source && a.Use().Excludes(other.Use()) {
				w.t.Fatalf("allocations %s and %s both have volume %q, as %+v and %+v", id, otherID, a.Source, a.Use(), other.Use())
			}
		}
	}
}

// heal brings every node back, and lets all work for a while without faults.
func (w *world) heal() {
	for range 8 {
		for _, nodeID := range nodeIDs {
			w.reconnect(nodeID)
			w.lead()
			w.work(nodeID)
		}
		w.control(false)
		w.lead()
	}
}

func TestSeededFaultsLeaveNoSecondWriterAndNoClaim(t *testing.T) {
	mounts := 0
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for range 200 {
				w.step()
			}
			for _, id := range jobIDs {
				w.Do(state.StopJob{Job: model.JobKey{Namespace: model.DefaultNamespace, ID: id}})
			}
			w.heal()
			for _, id := range volumeIDs {
				if err := state.CheckUnused(w.Store.Read(), model.DefaultNamespace, id); err != nil {
					t.Error(err)
				}
			}
			if len(w.attached)+len(w.running) > 0 {
				t.Errorf("still attached to %v, and %d allocations run", w.attached, len(w.running))
			}
			mounts += w.mounts
		})
	}
	if mounts < 100 {
		t.Errorf("volumes were mounted only %d times, which shows little", mounts)
	}
}

func TestAfterARestoreAWriterWaitsForEveryNodeThatMayHaveTheVolume(t *testing.T) {
	w := newWorld(t, 0)
	w.submitJob("j1", "", "unattached", model.SingleNodeWriter, false)
	w.lead()
	claim := slices.Collect(state.ClaimsOfVolume(w.Store.Read(), model.DefaultNamespace, "unattached"))[0]
	others := slices.DeleteFunc(slices.Clone(nodeIDs), func(id string) bool { return id == claim.NodeID })
	hold := state.HoldClaim{AllocID: claim.AllocID, Request: "v"}

	w.must(w.Do(state.MarkRestored{}))
	w.reconnect(claim.NodeID)
	w.reconnect(others[0])
	if err := w.Do(hold).Err; !errors.Is(err, state.ErrConflict) {
		t.Fatalf("holding the claim before node %s has said what it runs: %v, want a conflict", others[1], err)
	}
	w.reconnect(others[1])
	w.must(w.Do(hold))
}
