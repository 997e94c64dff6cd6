package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file is the view's table of CSI volumes. A volume's users are the allocations that have
// not ended, so a tentative one claims its volumes, and a rollback frees them. Of the stored
// claims it needs only those that have outlived their allocations.

type volumeKey struct{ namespace, id string }

type volume struct {
	// CSIVolume is nil only while a new scheduler has seen a claim before its volume.
	*model.CSIVolume
	// users are grouped by how they use the volume, so thousands that share it cost one comparison.
	users map[model.CSIUse]map[string]*model.Allocation
	lost  map[string]*model.CSIClaim // by allocation
}

func (v *View) volumeRow(key volumeKey) *volume {
	if v.volumes[key] == nil {
		v.volumes[key] = &volume{users: map[model.CSIUse]map[string]*model.Allocation{}, lost: map[string]*model.CSIClaim{}}
	}
	return v.volumes[key]
}

// SetVolume follows a change of a stored volume. Either argument may be nil.
func (v *View) SetVolume(before, after *model.CSIVolume) {
	if after == nil {
		delete(v.volumes, volumeKey{before.Namespace, before.ID})
	} else {
		v.volumeRow(volumeKey{after.Namespace, after.ID}).CSIVolume = after
	}
	v.tablesChanged()
}

// SetClaim follows a change of a stored claim. Either argument may be nil.
func (v *View) SetClaim(before, after *model.CSIClaim) {
	switch {
	case after != nil && after.State == model.ClaimLost:
		v.volumeRow(volumeKey{after.Namespace, after.VolumeID}).lost[after.AllocID] = after
	case before != nil && before.State == model.ClaimLost:
		delete(v.volumeRow(volumeKey{before.Namespace, before.VolumeID}).lost, before.AllocID)
		v.tables++
	}
}

// volumeOf returns the volume that a member gets for a request, or nil if it is not registered.
func (v *View) volumeOf(namespace string, request *model.VolumeRequest, index int) *volume {
	if found := v.volumes[volumeKey{namespace, request.SourceFor(index)}]; found != nil && found.CSIVolume != nil {
		return found
	}
	return nil
}

// requestsOf returns an allocation's requests for CSI volumes. It costs nothing in a cluster without any.
func (v *View) requestsOf(a *model.Allocation) []*model.VolumeRequest {
	if len(v.volumes) == 0 {
		return nil
	}
	return a.Group().CSIVolumes()
}

// noteUser follows an allocation that comes or changes (+1), or goes (-1).
func (v *View) noteUser(a *model.Allocation, sign int) {
	for _, request := range v.requestsOf(a) {
		used, use := v.volumeOf(a.Namespace, request, a.Index()), request.Use()
		switch {
		case used == nil:
		case sign > 0 && used.users[use] == nil:
			used.users[use] = map[string]*model.Allocation{a.ID: a}
		case sign > 0:
			used.users[use][a.ID] = a
		default:
			delete(used.users[use], a.ID)
		}
	}
}

// freeVolumes wakes the jobs that may wait for the volumes of an allocation that stops or has ended.
// Its node is no guide to them, since they may need another.
func (v *View) freeVolumes(a *model.Allocation) {
	if len(v.requestsOf(a)) > 0 {
		v.tables++
	}
}

// countControllers follows a change of a stored node. Either argument may be nil.
func (v *View) countControllers(before, after *model.Node) {
	changed := false
	count := func(node *model.Node, sign int) {
		if node == nil || node.Status != model.NodeReady {
			return
		}
		for id, info := range node.CSIControllerPlugins {
			if model.Value(info).Healthy {
				v.controllers[id] += sign
				changed = changed || v.controllers[id] == max(sign, 0) // it is the first, or was the last
			}
		}
	}
	count(after, +1)
	count(before, -1)
	if changed {
		v.tablesChanged()
	}
}

func (s *Shape) claimsVolumes() bool { return len(s.csiVolumes) > 0 }

// sharedVolumeFilter is the filter for the volumes that all members have, whoever uses them now.
func (s *Shape) sharedVolumeFilter(n *Node) string {
	for _, request := range s.csiVolumes {
		if request.PerAlloc {
			continue
		}
		if reason := s.unusable(request, 0); reason != "" {
			return reason
		}
		if reason := s.view.volumeOf(s.namespace, request, 0).unreachableFrom(n); reason != "" {
			return reason
		}
	}
	return ""
}

// unusable says why no node could mount the volume of a request.
func (s *Shape) unusable(request *model.VolumeRequest, index int) string {
	switch v := s.view.volumeOf(s.namespace, request, index); {
	case v == nil:
		return fmt.Sprintf("volume %q is not registered", request.SourceFor(index))
	case v.Deleting:
		return fmt.Sprintf("volume %q is being deleted", v.ID)
	case !v.Offers(request.Use().CSICapability):
		return fmt.Sprintf("volume %q has no capability %s, %s", v.ID, request.AccessMode, request.AttachmentMode)
	case v.RequiresAttach && s.view.controllers[v.PluginID] == 0:
		return fmt.Sprintf("plugin %q of volume %q has no healthy controller", v.PluginID, v.ID)
	}
	return ""
}

func (v *volume) unreachableFrom(n *Node) string {
	switch plugin := n.CSINodePlugins[v.PluginID]; {
	case plugin == nil || !plugin.Healthy || plugin.NodeInfo == nil:
		return fmt.Sprintf("no healthy plugin %q for volume %q", v.PluginID, v.ID)
	case !v.AccessibleFrom(plugin.NodeInfo.AccessibleTopology):
		return fmt.Sprintf("outside the topology of volume %q", v.ID)
	}
	return ""
}

// VolumeReason says why the member with this index can have its volumes on no node. It is empty if it may.
func (s *Shape) VolumeReason(index int) string {
	for _, request := range s.csiVolumes {
		if reason := s.unusable(request, index); reason != "" {
			return reason
		}
		if reason := s.view.holderOf(s.view.volumeOf(s.namespace, request, index), request.Use()); reason != "" {
			return reason
		}
	}
	return ""
}

// holderOf says who keeps a new user off a volume. A user that is stopping does not: it is waited for.
func (v *View) holderOf(wanted *volume, use model.CSIUse) string {
	for _, a := range wanted.usersExcluding(use) {
		if !v.Stopping(a) {
			return fmt.Sprintf("volume %q is held by allocation %.8s of job %q on node %s, as %s",
				wanted.ID, a.ID, a.JobID, v.byID[a.NodeID].Name, wanted.modeOf(a))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(wanted.lost)) {
		claim := wanted.lost[id]
		if !claim.Excludes(use) {
			continue
		}
		until := "its controller has detached it"
		if !wanted.RequiresAttach {
			until = fmt.Sprintf("that node is back, or is off and you run: nomad volume detach %s %.8s", wanted.ID, claim.NodeID)
		}
		return fmt.Sprintf("volume %q is held by lost allocation %.8s of job %q on node %s, until %s", wanted.ID, id, claim.JobID, claim.NodeName, until)
	}
	return ""
}

// usersExcluding returns the users that cannot have the volume together with a new one, in order of ID.
func (v *volume) usersExcluding(use model.CSIUse) (found []*model.Allocation) {
	for other, users := range v.users {
		if other.Excludes(use) {
			found = slices.AppendSeq(found, maps.Values(users))
		}
	}
	slices.SortFunc(found, func(a, b *model.Allocation) int { return cmp.Compare(a.ID, b.ID) })
	return found
}

func (v *volume) modeOf(user *model.Allocation) string {
	for use, users := range v.users {
		if users[user.ID] != nil {
			return use.AccessMode
		}
	}
	return ""
}

// withVolumeUsers adds to awaits the stopping allocations that must let go of a member's volumes.
func (s *Shape) withVolumeUsers(awaits []*model.Allocation, index int) []*model.Allocation {
	for _, request := range s.csiVolumes {
		for _, user := range s.view.volumeOf(s.namespace, request, index).usersExcluding(request.Use()) {
			if !slices.Contains(awaits, user) {
				awaits = append(awaits, user)
			}
		}
	}
	return awaits
}

// claimReason says why the member with this index cannot have its volumes on a node.
func (s *Shape) claimReason(n *Node, index int) string {
	if reason := s.VolumeReason(index); reason != "" {
		return reason
	}
	var wanted []*volume
	for _, request := range s.csiVolumes {
		wanted = append(wanted, s.view.volumeOf(s.namespace, request, index))
	}
	for _, v := range wanted {
		if reason := v.unreachableFrom(n); reason != "" {
			return reason
		}
		if limit := n.CSINodePlugins[v.PluginID].NodeInfo.MaxVolumes; limit > 0 && int64(s.view.volumesOn(n, v.PluginID, wanted)) > limit {
			return fmt.Sprintf("at plugin %q's limit of %d volumes", v.PluginID, limit)
		}
	}
	return ""
}

// volumesOn counts a plugin's volumes that a node would have, with some more. Those of stopping
// allocations are left out: until they are gone, attaching another is refused and repeated.
func (v *View) volumesOn(n *Node, pluginID string, more []*volume) int {
	all := map[*volume]bool{}
	add := func(one *volume) {
		if one != nil && one.PluginID == pluginID {
			all[one] = true
		}
	}
	for _, one := range more {
		add(one)
	}
	for _, a := range n.allocs {
		if v.Stopping(a) {
			continue
		}
		for _, request := range v.requestsOf(a) {
			add(v.volumeOf(a.Namespace, request, a.Index()))
		}
	}
	return len(all)
}
