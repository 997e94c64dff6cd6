//go:build linux

package supervisor

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	// The range of cgroup v1's cpu.shares.
	minShares, maxShares = 2, 262144
	// minMemoryMB leaves room for libcontainer's own first process, which needs about half.
	minMemoryMB = 10
)

// countsSwap reports whether the kernel can limit a cgroup's swap. On v2, libcontainer copes.
var countsSwap = sync.OnceValue(func() bool {
	_, err := os.Stat("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes")
	return err == nil || cgroups.IsCgroup2UnifiedMode()
})

func (s *Spec) cgroupPath() string { return filepath.Join("/", s.CgroupParent, s.ID) }

// CPUShares returns a reservation in MHz as a value of cpu.shares, or 0 for none.
func CPUShares(mhz int) uint64 {
	if mhz <= 0 {
		return 0
	}
	return uint64(min(max(mhz, minShares), maxShares))
}

// CoreList returns cores in the form of cpuset.cpus.
func CoreList(cores []uint16) string {
	words := make([]string, len(cores))
	for i, core := range cores {
		words[i] = strconv.Itoa(int(core))
	}
	return strings.Join(words, ",")
}

// limits translates resources for both versions of cgroups. What is not given is left unset.
func limits(r driver.Resources) *cgroups.Resources {
	shares := CPUShares(r.CPUShares)
	limits := &cgroups.Resources{
		CpuShares:  shares,
		CpuWeight:  cgroups.ConvertCPUSharesToCgroupV2Value(shares),
		CpusetCpus: CoreList(r.Cores),
	}
	if r.MemoryMB == 0 {
		return limits
	}
	limits.Memory = int64(max(r.MemoryMB, r.MemoryMaxMB, minMemoryMB)) << 20
	if r.MemoryMaxMB > r.MemoryMB {
		limits.MemoryReservation = int64(r.MemoryMB) << 20
	}
	if countsSwap() {
		limits.MemorySwap = limits.Memory // memory and swap together, so no swap
	} else {
		limits.MemorySwappiness = new(uint64(0))
	}
	return limits
}

// fenceCores keeps the containers that reserved no cores off those that others reserved.
// It is called when a task starts, and when one with cores ends.
func (s *supervisor) fenceCores(changed *task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reserves := len(changed.Spec.Resources.Cores) > 0
	s.fenced = s.fenced || reserves
	if !s.fenced {
		return
	}
	var reserved []uint16
	var floating []*container
	for _, t := range s.tasks {
		if !isClosed(t.ready) || isClosed(t.ended) {
			continue
		}
		reserved = append(reserved, t.Spec.Resources.Cores...)
		c, ok := t.sandbox.(*container)
		if p, isPersonal := t.sandbox.(*personal); isPersonal {
			c, ok = &p.container, true
		}
		if ok && len(t.Spec.Resources.Cores) == 0 && (reserves || t == changed) {
			floating = append(floating, c)
		}
	}
	all := usableCores()
	free := slices.DeleteFunc(slices.Clone(all), func(core uint16) bool { return slices.Contains(reserved, core) })
	if len(free) == 0 {
		free = all // they must run somewhere
	}
	for _, c := range floating {
		group, err := c.cgroup()
		if err == nil {
			err = cgroups.WriteFile(group.Path("cpuset"), "cpuset.cpus", CoreList(free))
		}
		if err != nil && !c.Main.gone() {
			s.log.Warn("cannot keep a task off reserved cores", "task", c.Spec.ID, "error", err)
		}
	}
}

func usableCores() (cores []uint16) {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // fails only beyond the 1024 cores that a set holds
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, uint16(core))
		}
	}
	return cores
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
