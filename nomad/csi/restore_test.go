package csi_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (w *world) save() []byte {
	var snapshot bytes.Buffer
	if err := w.Store.Save(&snapshot); err != nil {
		w.t.Fatal(err)
	}
	return snapshot.Bytes()
}

// restore puts the servers back to a snapshot. What runs on the nodes stays as it is.
func (w *world) restore(snapshot []byte) {
	mark := state.MarkRestored{ClusterID: state.Cluster(w.Store.Read()).ID, PluginNodes: slices.Collect(state.NodesWithPlugins(w.Store.Read()))}
	w.Store = state.New()
	if err := w.Store.Restore(io.NopCloser(bytes.NewReader(snapshot))); err != nil {
		w.t.Fatal(err)
	}
	w.must(w.Do(mark))
	w.Elect()
}

// runOn has the nodes and the controller work for a while.
func (w *world) runOn(nodes ...string) {
	for range 6 {
		w.lead()
		for _, nodeID := range nodes {
			w.work(nodeID)
		}
		w.control(false)
	}
}

// forgetWriter starts a writer after a snapshot, restores that, and has the writer's job submitted again.
func forgetWriter(t *testing.T, volumeID string, snapshotKnowsNode bool) (w *world, silent string, others []string) {
	w = newWorld(t, 0)
	silent, others = nodeIDs[0], nodeIDs[1:]
	if !snapshotKnowsNode {
		w.must(w.Do(state.PurgeNodes{NodeIDs: []string{silent}}))
	}
	snapshot := w.save()
	w.register(silent)
	w.must(w.Do(state.SetNodeStatus{NodeIDs: others, Status: model.NodeDown}))
	w.submitJob("j1", "", volumeID, model.SingleNodeWriter, false)
	w.runOn(silent)
	if len(w.runningOn(silent)) != 1 {
		t.Fatal("the first writer has not started")
	}
	w.restore(snapshot)
	for _, nodeID := range others {
		w.reconnect(nodeID)
	}
	return w, silent, others
}

func (w *world) submitSecondWriter(volumeID string, others []string) (started func() bool) {
	w.submitJob("j2", "", volumeID, model.SingleNodeWriter, false)
	return func() bool {
		w.runOn(others...) // fails the test if two have the volume
		return len(w.runningOn(others[0]))+len(w.runningOn(others[1])) == 1
	}
}

func TestAForgottenWriterOnANodeThatStaysDownIsCutOff(t *testing.T) {
	for _, known := range []bool{true, false} {
		w, silent, others := forgetWriter(t, "attached", known)
		w.must(w.Do(state.SetNodeStatus{NodeIDs: []string{silent}, Status: model.NodeDown}))
		if started := w.submitSecondWriter("attached", others); !started() || w.attached[silent] {
			t.Errorf("the snapshot knows the node: %v; the volume is attached to %v, and %d run", known, w.attached, len(w.running))
		}
	}
}

func TestWithoutAControllerAForgottenWriterKeepsOthersOut(t *testing.T) {
	down := func(w *world, node string) {
		w.must(w.Do(state.SetNodeStatus{NodeIDs: []string{node}, Status: model.NodeDown}))
	}
	silences := map[string]func(*world, string){
		"it never answers": down,
		"it goes down while the writer is stopping": func(w *world, node string) {
			w.reconnect(node)
			down(w, node)
		},
		"it is due for garbage collection": func(w *world, node string) {
			down(w, node)
			w.must(w.Do(state.PurgeNodes{NodeIDs: []string{node}, OnlyDown: true}))
		},
	}
	endings := map[string]func(*world, string){
		"it returns": (*world).reconnect,
		"detach": func(w *world, node string) {
			w.must(w.Do(state.DetachVolume{Namespace: model.DefaultNamespace, ID: "unattached", NodeID: node}))
		},
		"purge": func(w *world, node string) { w.must(w.Do(state.PurgeNodes{NodeIDs: []string{node}})) },
	}
	for silence, fallSilent := range silences {
		for ending, end := range endings {
			t.Run(silence+", then "+ending, func(t *testing.T) {
				w, silent, others := forgetWriter(t, "unattached", true)
				fallSilent(w, silent)
				started := w.submitSecondWriter("unattached", others)
				if started() {
					t.Fatal("a second writer has started")
				}
				claim := slices.Collect(state.ClaimsOfVolume(w.Store.Read(), model.DefaultNamespace, "unattached"))[0]
				if obstacle := state.ClaimObstacle(w.Store.Read(), claim); !strings.Contains(obstacle, "nomad volume detach unattached "+silent) {
					t.Errorf("it waits since %q", obstacle)
				}
				w.kill(w.runningOn(silent)[0])
				end(w, silent)
				if !started() {
					t.Error("the volume is not free")
				}
			})
		}
	}
}

func TestAForgottenAttachmentIsUndoneOnceItsNodeHasStoppedTheWriter(t *testing.T) {
	w, node, _ := forgetWriter(t, "attached", true)
	w.reconnect(node)
	w.control(false)
	if !w.attached[node] {
		t.Fatal("the volume was detached from under a task that is stopping")
	}
	w.runOn(node)
	if len(w.attached) > 0 {
		t.Errorf("the volume is still attached to %v", w.attached)
	}
}

func TestAClaimThatTheSnapshotHasAsHeldWaitsForForgottenWritersToo(t *testing.T) {
	w := newWorld(t, 0)
	w.submitJob("j1", "", "unattached", model.SingleNodeWriter, false)
	w.lead()
	claim := slices.Collect(state.ClaimsOfVolume(w.Store.Read(), model.DefaultNamespace, "unattached"))[0]
	w.must(w.Do(state.HoldClaim{AllocID: claim.AllocID, Request: "v"}))
	snapshot := w.save()
	others := slices.DeleteFunc(slices.Clone(nodeIDs), func(id string) bool { return id == claim.NodeID })
	w.must(w.Do(state.SetNodeEligibility{NodeID: claim.NodeID, Eligibility: model.Ineligible}))
	w.must(w.Do(state.StopJob{Job: model.JobKey{Namespace: model.DefaultNamespace, ID: "j1"}}))
	w.runOn(claim.NodeID)
	if started := w.submitSecondWriter("unattached", others); !started() {
		t.Fatal("the volume has not passed to the second writer")
	}

	w.restore(snapshot)
	w.runOn(claim.NodeID)
	if len(w.runningOn(claim.NodeID)) > 0 {
		t.Fatal("the first writer has started beside the second")
	}
	w.runOn(nodeIDs...)
	if len(w.runningOn(claim.NodeID)) != 1 {
		t.Error("the first writer has not started after the second")
	}
}

func TestSeededRestoresLeaveNoSecondWriter(t *testing.T) {
	mounts := 0
	for seed := range uint64(*seeds / 3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.restores = true
			snapshot := w.save()
			for range 200 {
				switch w.rng.IntN(30) {
				case 0:
					snapshot = w.save()
				case 1:
					w.restore(snapshot)
				}
				w.step()
			}
			mounts += w.mounts
		})
	}
	if mounts < 30 {
		t.Errorf("volumes were mounted only %d times, which shows little", mounts)
	}
}
