package fingerprint

import "golang.org/x/sys/unix"

// usableCores lists the cores that the agent, and so its tasks, may run on.
func usableCores() (cores []uint16) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, uint16(core))
		}
	}
	return cores
}
