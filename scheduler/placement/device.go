package placement

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// deviceAsk is a pool of devices that a member needs: one device block, or several of
// tasks that take turns. It is served from a single group of devices.
type deviceAsk struct {
	name                    string
	count                   int
	parts                   []jobspec.PoolPart
	constraints, affinities []*rule
	// idConstraints are the constraints that tell one instance of a group from another,
	// and prefersIDs says that an affinity does.
	idConstraints []*rule
	prefersIDs    bool
}

func newDeviceAsk(pool jobspec.DevicePool) *deviceAsk {
	request := pool.Request
	ask := &deviceAsk{name: request.Name, count: pool.Size, parts: pool.Parts, affinities: affinityRules(request.Affinities)}
	ask.prefersIDs = slices.ContainsFunc(ask.affinities, (*rule).readsDeviceIDs)
	for _, r := range constraintRules(request.Constraints) {
		if r.readsDeviceIDs() {
			ask.idConstraints = append(ask.idConstraints, r)
		} else {
			ask.constraints = append(ask.constraints, r)
		}
	}
	return ask
}

func (ask *deviceAsk) writeKey(k *keyWriter) {
	k.text("device", ask.name).rules("if", ask.constraints).rules("if", ask.idConstraints).rules("rather", ask.affinities)
	for _, part := range ask.parts {
		k.text(part.Task).numbers(part.Offset, part.Count)
	}
}

// allows reports whether the constraints on IDs let an instance serve the ask.
func (ask *deviceAsk) allows(group *model.DeviceGroup, device *model.Device) bool {
	return len(ask.idConstraints) == 0 || firstBroken(ask.idConstraints, deviceSubject{group, device.ID}) == nil
}

// groupsOn returns the node's device groups that could serve the ask, best first,
// and the score of the best; or why there are none.
func (ask *deviceAsk) groupsOn(n *Node) (groups []int, score float64, reason string) {
	scores, reason := map[int]float64{}, MissingDevices
	for i, group := range n.NodeResources.Devices {
		if !ask.matches(group) {
			continue
		}
		health := n.DeviceHealth(group).State
		if health.AtLeast(model.HealthAvoid) {
			reason = "unhealthy " + ask.name
			continue
		}
		scores[i] = affinityWeight * ask.preferenceFor(group)
		if health == model.HealthPreferAvoid {
			scores[i] -= dislikePenalty
		}
		groups = append(groups, i)
	}
	if len(groups) == 0 {
		return nil, 0, reason
	}
	slices.SortStableFunc(groups, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return groups, scores[groups[0]], ""
}

// matches reports whether a group has devices of the kind that is asked for, free or not.
func (ask *deviceAsk) matches(group *model.DeviceGroup) bool {
	if !group.Matches(ask.name) || firstBroken(ask.constraints, deviceSubject{DeviceGroup: group}) != nil {
		return false
	}
	return len(ask.idConstraints) == 0 ||
		slices.ContainsFunc(group.Instances, func(device *model.Device) bool { return ask.allows(group, device) })
}

// preferenceFor scores a group by the affinities. If they read IDs, it is the mean
// score of the instances that the ask would take from the group when all are free.
func (ask *deviceAsk) preferenceFor(group *model.DeviceGroup) float64 {
	if !ask.prefersIDs {
		return preference(ask.affinities, deviceSubject{DeviceGroup: group})
	}
	var scores []float64
	for _, device := range group.Instances {
		if ask.allows(group, device) {
			scores = append(scores, preference(ask.affinities, deviceSubject{group, device.ID}))
		}
	}
	slices.Sort(scores)
	sum := 0.0
	for _, score := range scores[max(0, len(scores)-ask.count):] {
		sum += score
	}
	return sum / float64(ask.count)
}

// devicePick is the instances of one group that serve one ask.
type devicePick struct {
	group     int
	instances []int
}

// maxDeviceTries bounds the search among asks that compete for the same groups.
const maxDeviceTries = 1024

// takeDevices marks free devices as held for one member, and returns them by ask.
// If it cannot serve every ask, it takes nothing and returns nil.
func (s *Shape) takeDevices(n *Node) []devicePick {
	options := s.verdict(n).deviceGroups
	picks := make([]devicePick, len(s.devices))
	tries := 0
	// serve tries each group for ask i in turn, and goes on to the next ask.
	var serve func(i int) bool
	serve = func(i int) bool {
		if i == len(picks) {
			return true
		}
		for _, group := range options[i] {
			tries++
			if tries > maxDeviceTries {
				break
			}
			picks[i] = s.pick(n, i, group)
			if len(picks[i].instances) < s.devices[i].count {
				continue
			}
			n.holdDevices(picks[i:i+1], +1)
			if serve(i + 1) {
				return true
			}
			n.holdDevices(picks[i:i+1], -1)
		}
		return false
	}
	if !serve(0) {
		return nil
	}
	return picks
}

// pick returns as many free instances of a group as ask i wants, or as there are. It
// leaves for last those that later asks are confined to, and otherwise follows the affinities.
func (s *Shape) pick(n *Node, i, group int) devicePick {
	ask, devices := s.devices[i], n.NodeResources.Devices[group]
	var free []int
	for instance, device := range devices.Instances {
		if ask.usable(n, group, instance, device) {
			free = append(free, instance)
		}
	}
	confined := slices.DeleteFunc(slices.Clone(s.devices[i+1:]), func(later *deviceAsk) bool { return len(later.idConstraints) == 0 })
	if ask.prefersIDs || len(confined) > 0 {
		scores := make([]float64, len(devices.Instances))
		for _, instance := range free {
			device := devices.Instances[instance]
			scores[instance] = preference(ask.affinities, deviceSubject{devices, device.ID})
			for _, later := range confined {
				if later.allows(devices, device) {
					scores[instance] -= neededLaterPenalty
				}
			}
		}
		slices.SortStableFunc(free, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	}
	return devicePick{group: group, instances: free[:min(len(free), ask.count)]}
}

// neededLaterPenalty outweighs any difference in affinity, which is at most 2.
const neededLaterPenalty = 3

func (ask *deviceAsk) usable(n *Node, group, i int, device *model.Device) bool {
	return n.devices[group][i] == 0 && device.Schedulable() && ask.allows(n.NodeResources.Devices[group], device)
}

func (ask *deviceAsk) freeIn(n *Node, group int) (free int) {
	for i, device := range n.NodeResources.Devices[group].Instances {
		if ask.usable(n, group, i, device) {
			free++
		}
	}
	return free
}

func (n *Node) holdDevices(picks []devicePick, sign int16) {
	for _, pick := range picks {
		for _, i := range pick.instances {
			n.devices[pick.group][i] += sign
		}
	}
}

// deviceRoom returns how many members the node's free devices would serve, up to limit.
func (s *Shape) deviceRoom(n *Node, limit int) (members int) {
	if ask := s.devices[0]; len(s.devices) == 1 && ask.count > 0 {
		for _, group := range s.verdict(n).deviceGroups[0] {
			members += ask.freeIn(n, group) / ask.count
		}
		return min(members, limit)
	}
	var taken []devicePick
	for ; members < limit; members++ {
		picks := s.takeDevices(n)
		if picks == nil {
			break
		}
		taken = append(taken, picks...)
	}
	n.holdDevices(taken, -1)
	return members
}
