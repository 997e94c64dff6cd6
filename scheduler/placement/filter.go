package placement

import (
	"fmt"
	"path"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// A filter keeps members off some nodes, however much room those have.
//
// To add one:
//  1. Put what it needs of the job into [Shape], fill that in [View.Shape], and write it into
//     [Shape.key]. Jobs with equal keys share verdicts, so what the key omits is ignored.
//  2. Add a line to filters that says what it reads. Caching, the diagnosis and waking follow
//     from that. readsNode is right for any field of a node. readsClass is cheaper, but
//     only for what [classKeyOf] hashes.
//  3. If its refusal may end by itself, as a reservation's does, say so with temporary.
//     Otherwise "job why" may say that the job can never fit.
//
// A rule that depends on the job's other members goes in memberFilters instead, and one that
// depends on what else runs on the node goes in [Shape.room].
type filter struct {
	// run returns the reason that users see, or nothing if the node passes.
	run   func(*Shape, *Node) string
	reads input
	// applies, if set, picks the shapes that the filter concerns. Others pay nothing for it.
	applies func(*Shape) bool
	// binding says that a member which is on a refused node must leave at its next update.
	binding bool
	// temporary, if set, reports whether its refusal of a node may end with no change to the job or the machine.
	temporary func(*Shape, *Node) bool
}

func always(*Shape, *Node) bool { return true }

// input is the widest thing that a filter reads beside the shape.
type input uint8

const (
	// readsClass is what [classKeyOf] hashes. The filter runs once for each class of nodes.
	readsClass input = iota
	// readsNode is any field of the stored node. The filter runs once for each version of a node.
	readsNode
	// readsTables is also some table of the view, whose setter must call [View.tablesChanged].
	// The view that warns at submission follows only nodes, so there the table is empty.
	readsTables
)

// filters are tried in order, and the first that refuses a node gives the verdict. So binding
// ones come first, and those whose reason passes by itself come last, where they hide no other.
var filters = []filter{
	{run: (*Shape).outsideFilter, reads: readsClass, binding: true},
	{run: (*Shape).constraintFilter, reads: readsClass, binding: true},
	{run: (*Shape).driverFilter, reads: readsClass, temporary: (*Shape).driversAreDetected},
	{run: (*Shape).networkFilter, reads: readsClass},
	{run: (*Shape).hostVolumeFilter, reads: readsClass},
	{run: (*Shape).taintFilter, reads: readsClass},
	{run: (*Shape).healthFilter, reads: readsClass, temporary: always},
	{run: (*Shape).deviceFilter, reads: readsClass, temporary: (*Shape).devicesArePresent},
	{run: (*Shape).reservationFilter, reads: readsTables, applies: (*Shape).meetsReservations, temporary: always},
	{run: (*Shape).sharedVolumeFilter, reads: readsTables, applies: (*Shape).claimsVolumes, temporary: always},
	{run: (*Shape).keptFilter, reads: readsTables, applies: func(s *Shape) bool { return s.yieldsAt != 0 }, temporary: always},
}

// memberFilters read a member's index or its job's other members, so they run for each
// placement. They are asked only if [Shape.KeepsApart], and must have [Shape.PerMember]
// say so if they read the index.
var memberFilters = []func(p *Placer, n *Node, index int) string{
	(*Placer).distinctHostsFilter,
	(*Placer).ownVolumeFilter,
	(*Placer).distinctPropertyFilter,
}

func (f filter) appliesTo(s *Shape) bool { return f.applies == nil || f.applies(s) }

func (s *Shape) hasFilterThat(reads input) bool {
	return slices.ContainsFunc(filters, func(f filter) bool { return f.reads == reads && f.appliesTo(s) })
}

// tablesChanged drops the verdicts that rested on a table, and wakes the jobs that got them.
func (v *View) tablesChanged() {
	v.forgetShapes(func(s *Shape) bool { return s.readsTables || s.hasFilterThat(readsTables) })
}

// ReadsTables reports whether a job that lacks nodes of this shape must watch [View.Tables].
func (s *Shape) ReadsTables() bool { return s.readsTables }

// The reasons that other packages look for.
const (
	MissingDrivers = "missing drivers"
	MissingDevices = "missing devices"
	KeptForAnother = "kept for a waiting job of higher priority"

	missingVolumes = "missing compatible host volumes"
)

func (s *Shape) outsideFilter(n *Node) string {
	inDatacenter := slices.ContainsFunc(s.datacenters, func(pattern string) bool {
		matches, _ := path.Match(pattern, n.Datacenter) // a bad pattern is only a name
		return matches || pattern == n.Datacenter
	})
	if !inDatacenter || s.pool != model.AllNodePools && s.pool != n.NodePool {
		return "datacenter or node pool"
	}
	return ""
}

func (s *Shape) constraintFilter(n *Node) string {
	if broken := firstBroken(s.constraints, n); broken != nil {
		return broken.String()
	}
	return ""
}

func (s *Shape) driverFilter(n *Node) string {
	if slices.ContainsFunc(s.drivers, func(name string) bool { return !driverWorks(n.Drivers[name]) }) {
		return MissingDrivers
	}
	return ""
}

func (s *Shape) driversAreDetected(n *Node) bool {
	return !slices.ContainsFunc(s.drivers, func(name string) bool { return !model.Value(n.Drivers[name]).Detected })
}

func driverWorks(driver *model.DriverInfo) bool {
	return driver != nil && driver.Detected && driver.Healthy
}

func (s *Shape) networkFilter(n *Node) string {
	for _, mode := range s.networkModes {
		if !slices.ContainsFunc(n.NodeResources.NodeNetworks, func(network *model.NodeNetwork) bool { return network.Mode == mode }) {
			return fmt.Sprintf("missing network %q", mode)
		}
	}
	for _, port := range s.ports {
		if n.address(port.HostNetwork) == nil {
			return fmt.Sprintf("missing host network %q for port %q", port.HostNetwork, port.Label)
		}
	}
	return ""
}

func (s *Shape) hostVolumeFilter(n *Node) string {
	for _, volume := range s.volumes {
		if !volume.PerAlloc && !hasVolume(n, volume, volume.Source) {
			return missingVolumes
		}
	}
	return ""
}

func hasVolume(n *Node, request *model.VolumeRequest, name string) bool {
	volume := n.HostVolumes[name]
	return volume != nil && (request.ReadOnly || !volume.ReadOnly)
}

func (s *Shape) taintFilter(n *Node) string {
	for _, taint := range slices.Concat(n.Taints, n.AddedTaints) {
		if taint.Effect != model.PreferNoSchedule && !taint.ToleratedBy(s.tolerations) {
			return "taint " + taint.String()
		}
	}
	return ""
}

func (*Shape) healthFilter(n *Node) string {
	if health := n.HostHealth(); health.State.AtLeast(model.HealthAvoid) {
		return health.Refusal()
	}
	return ""
}

func (s *Shape) deviceFilter(n *Node) string {
	for _, ask := range s.devices {
		if _, _, reason := ask.groupsOn(n); reason != "" {
			return reason
		}
	}
	return ""
}

func (s *Shape) devicesArePresent(n *Node) bool {
	for _, ask := range s.devices {
		if !slices.ContainsFunc(n.NodeResources.Devices, ask.matches) {
			return false
		}
	}
	return true
}

// SetKept says which nodes are kept for waiting jobs: by node ID, the highest priority among those.
func (v *View) SetKept(priorities map[string]int) {
	v.kept = priorities
	v.tablesChanged()
}

func (s *Shape) keptFilter(n *Node) string {
	if s.view.kept[n.ID] > s.yieldsAt {
		return KeptForAnother
	}
	return ""
}

func (p *Placer) distinctHostsFilter(n *Node, _ int) string {
	if p.sharesHost(n) {
		return model.OpDistinctHosts
	}
	return ""
}

// ownVolumeFilter is for per_alloc volumes, of which each member has its own.
func (p *Placer) ownVolumeFilter(n *Node, index int) string {
	for _, volume := range p.shape.volumes {
		if volume.PerAlloc && !hasVolume(n, volume, fmt.Sprintf("%s[%d]", volume.Source, index)) {
			return missingVolumes
		}
	}
	return ""
}

func (p *Placer) distinctPropertyFilter(n *Node, _ int) string {
	return p.crowded(n.attributes(p.targets))
}
