package placement

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// Shape is what one member of a group asks of a node. Groups that ask for the
// same share a shape, and with it all that has been worked out about it.
type Shape struct {
	// Key names the shape's equivalence class. It stays when the view forgets the shape.
	Key string

	view *View

	datacenters   []string
	pool          string
	constraints   []*rule
	affinities    []*rule
	tolerations   []*model.Toleration
	drivers       []string
	volumes       []*model.VolumeRequest // of the host
	csiVolumes    []*model.VolumeRequest
	namespace     string // of the CSI volumes
	networkModes  []string
	distinctHosts scope
	sharing       sharing
	distinct      []distinctProperty
	spreads       []*model.Spread
	yieldsAt      int // see [Extra]
	// barredBy are the reservations of nodes that keep its members out, and welcomedBy those made for them.
	barredBy, welcomedBy []*model.NodeReservation
	// byNode says that nodes of one class may get different verdicts, and readsTables
	// that verdicts may change while the node does not.
	byNode, readsTables bool

	need     Vector
	tasks    map[string]*model.AllocatedTaskResources
	cores    jobspec.Pool
	ports    []portAsk
	networks []networkAsk // the ports again, by host network
	devices  []*deviceAsk

	verdicts    map[*class]*verdict
	ranking     *ranking
	diagnosis   *model.AllocMetrics // why it fitted nowhere, as of diagnosedAt
	diagnosedAt Cursor
	misfit      *Misfit
	misfitAt    uint64 // one more than the view's layout when misfit was found; zero if it never was
}

// scope says whose members a rule keeps apart.
type scope uint8

const (
	groupScope scope = iota + 1
	jobScope
)

type distinctProperty struct {
	target string
	limit  int
	scope  scope
}

// Extra is what admission adds to the rules that a job states itself.
type Extra struct {
	Constraints []*model.Constraint
	Tolerations []*model.Toleration
	// YieldsAt, unless it is zero, is the job's priority. Its members then stay off
	// the nodes that are kept for a higher one.
	YieldsAt int
}

// Shape returns the shape of a group's members.
func (v *View) Shape(job *model.Job, group *model.TaskGroup, extra Extra) *Shape {
	demand := jobspec.DemandOf(group)
	s := &Shape{
		view: v, yieldsAt: extra.YieldsAt, sharing: sharingOf(job),
		datacenters: job.Datacenters, pool: job.NodePool,
		tolerations: slices.Concat(job.Tolerations, group.Tolerations, extra.Tolerations),
		spreads:     slices.Concat(job.Spreads, group.Spreads),
		need:        Vector{CPU: demand.CPU, MemoryMB: demand.MemoryMB, DiskMB: *group.EphemeralDisk.SizeMB},
		cores:       demand.Cores,
		tasks:       make(map[string]*model.AllocatedTaskResources, len(group.Tasks)),
	}
	s.addConstraints(job.Constraints, jobScope)
	s.addConstraints(group.Constraints, groupScope)
	s.addConstraints(extra.Constraints, groupScope)
	s.addNetworks(group.Networks, "")
	s.addServices(group.Services)
	affinities := slices.Concat(job.Affinities, group.Affinities)
	for _, task := range group.Tasks {
		s.addTask(task, v.config.MemoryOversubscriptionEnabled)
		affinities = append(affinities, task.Affinities...)
	}
	s.affinities = affinityRules(affinities)
	for _, pool := range demand.Devices {
		s.devices = append(s.devices, newDeviceAsk(pool))
	}
	for _, volume := range group.Volumes {
		if !volume.IsCSI() {
			s.volumes = append(s.volumes, volume)
		}
	}
	s.csiVolumes, s.namespace = group.CSIVolumes(), job.Namespace
	slices.SortFunc(s.volumes, func(a, b *model.VolumeRequest) int { return cmp.Compare(a.Name, b.Name) })

	s.weighReservations(job, group)
	s.Key = s.key(group)
	known := v.shapes.share(s)
	if known != s {
		return known
	}
	s.readsTables = s.hasFilterThat(readsTables)
	s.byNode = s.readsTables || s.hasFilterThat(readsNode) || readsUnique(s.Key) // the key holds every target
	s.verdicts = map[*class]*verdict{}
	s.networks = byHostNetwork(s.ports)
	return s
}

func (s *Shape) addConstraints(constraints []*model.Constraint, within scope) {
	for _, c := range constraints {
		switch c.Operand {
		case model.OpDistinctHosts:
			if on, err := strconv.ParseBool(c.RTarget); on || err != nil {
				s.distinctHosts = max(s.distinctHosts, within)
			}
		case model.OpDistinctProperty:
			limit, _ := strconv.Atoi(c.RTarget) // empty means 1
			s.distinct = append(s.distinct, distinctProperty{c.LTarget, max(limit, 1), within})
		default:
			s.constraints = append(s.constraints, &rule{Constraint: *c})
		}
	}
}

func (s *Shape) addNetworks(networks []*model.Network, task string) {
	for _, network := range networks {
		if mode := network.Mode; mode != "" && mode != "host" && mode != "none" {
			s.networkModes = append(s.networkModes, mode)
		}
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			port.HostNetwork = cmp.Or(port.HostNetwork, model.DefaultHostNetwork)
			s.ports = append(s.ports, portAsk{port, task})
		}
	}
}

// NeedsConsul is the constraint that a service registered in Consul implies.
var NeedsConsul = model.Constraint{LTarget: "${attr.consul.version}", Operand: model.OpIsSet}

// needsVault returns the constraint that a task's vault block implies.
func needsVault(task *model.Task) model.Constraint {
	return model.Constraint{LTarget: "${attr." + model.VaultAttributes(task.VaultCluster()) + "version}", Operand: model.OpIsSet}
}

func (s *Shape) addServices(services []*model.Service) {
	if slices.ContainsFunc(services, func(service *model.Service) bool { return service.Provider == model.ProviderConsul }) {
		s.constraints = append(s.constraints, &rule{Constraint: NeedsConsul})
	}
}

func (s *Shape) addTask(task *model.Task, oversubscribe bool) {
	asked := task.Resources
	given := &model.AllocatedTaskResources{Memory: model.AllocatedMemory{MemoryMB: *asked.MemoryMB}, Stage: task.Stage()}
	if oversubscribe {
		given.Memory.MemoryMaxMB = asked.MemoryMaxMB
	}
	if asked.Cores == 0 {
		given.CPU.Shares = *asked.CPU
	}
	s.tasks[task.Name] = given
	if task.Driver != "" && !slices.Contains(s.drivers, task.Driver) {
		s.drivers = append(s.drivers, task.Driver)
	}
	s.addConstraints(task.Constraints, groupScope)
	s.addNetworks(asked.Networks, task.Name)
	s.addServices(task.Services)
	if task.Vault != nil {
		s.constraints = append(s.constraints, &rule{Constraint: needsVault(task)})
	}
}

// Tasks returns what each task is given, apart from cores and devices.
func (s *Shape) Tasks() map[string]*model.AllocatedTaskResources { return s.tasks }

// Need returns what one member takes, apart from the CPU of reserved cores.
func (s *Shape) Need() Vector { return s.need }

// KeepsApart reports whether where a member fits depends on its job's other
// members, on its index or on who holds its volumes, and not on the shape alone.
func (s *Shape) KeepsApart() bool {
	return s.distinctHosts != 0 || len(s.distinct) > 0 || s.PerMember() || s.claimsVolumes()
}

// OnePerNode reports whether distinct_hosts applies.
func (s *Shape) OnePerNode() bool { return s.distinctHosts != 0 }

// Steered reports whether the job prefers or needs some of the nodes that have room, as with
// an affinity or a spread. Placing by topology only counts room, and would ignore that.
func (s *Shape) Steered() bool {
	return len(s.affinities)+len(s.spreads)+len(s.distinct) > 0 || s.PerMember()
}

// PerMember reports whether members of different indexes need different nodes.
func (s *Shape) PerMember() bool {
	perAlloc := func(v *model.VolumeRequest) bool { return v.PerAlloc }
	return slices.ContainsFunc(s.volumes, perAlloc) || slices.ContainsFunc(s.csiVolumes, perAlloc)
}
