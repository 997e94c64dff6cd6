package slurm

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// jobOptions are those with which sbatch, salloc and srun ask for a job.
var jobOptions = []option{
	{"account", 'A', required, "ACCOUNT"},
	{"begin", 'b', required, ""},
	{"chdir", 'D', required, ""},
	{"comment", 0, required, ""},
	{"constraint", 'C', required, "CONSTRAINT"},
	{"cpus-per-gpu", 0, required, "CPUS_PER_GPU"},
	{"cpus-per-task", 'c', required, ""},
	{"dependency", 'd', required, ""},
	{"distribution", 'm', required, "DISTRIBUTION"},
	{"exclude", 'x', required, ""},
	{"exclusive", 0, none, "EXCLUSIVE"},
	{"gpu-bind", 0, required, "GPU_BIND"},
	{"gpus", 'G', required, "GPUS"},
	{"gpus-per-node", 0, required, "GPUS_PER_NODE"},
	{"gpus-per-task", 0, required, "GPUS_PER_TASK"},
	{"gres", 0, required, "GRES"},
	{"hint", 0, required, "HINT"},
	{"hold", 'H', none, ""},
	{"job-name", 'J', required, "JOB_NAME"},
	{"mail-type", 0, list, ""},
	{"mail-user", 0, required, ""},
	{"mem", 0, required, "MEM_PER_NODE"},
	{"mem-per-cpu", 0, required, "MEM_PER_CPU"},
	{"mem-per-gpu", 0, required, "MEM_PER_GPU"},
	{"mincpus", 0, required, ""},
	{"nice", 0, optional, ""},
	{"nodefile", 'F', required, ""},
	{"nodelist", 'w', required, ""},
	{"nodes", 'N', required, ""},
	{"ntasks", 'n', required, ""},
	{"ntasks-per-core", 0, required, ""},
	{"ntasks-per-node", 0, required, ""},
	{"overcommit", 'O', none, "OVERCOMMIT"},
	{"oversubscribe", 's', none, ""}, // a partition must allow it, and none does
	{"partition", 'p', required, "PARTITION"},
	{"qos", 'q', required, "QOS"},
	{"quiet", 'Q', none, ""},
	{"reservation", 0, required, "RESERVATION"},
	{"signal", 0, required, "SIGNAL"},
	{"tasks-per-node", 0, required, ""},
	{"threads-per-core", 0, required, "THREADS_PER_CORE"},
	{"time", 't', required, "TIMELIMIT"},
	{"time-min", 0, required, ""}, // allows a shorter limit, which is never given
	{"tmp", 0, required, ""},
	{"use-min-nodes", 0, none, "USE_MIN_NODES"}, // every job does
	{"verbose", 'v', none, ""},
	{"wckey", 0, required, "WCKEY"},
}

// streamOptions are those of sbatch and srun that say where input and output go, and which variables and limits go along.
var streamOptions = []option{
	{"error", 'e', required, "ERROR"},
	{"export", 0, required, "EXPORT"},
	{"input", 'i', required, "INPUT"},
	{"open-mode", 0, required, "OPEN_MODE"},
	{"output", 'o', required, "OUTPUT"},
	{"propagate", 0, optional, ""},
}

// onlyValues has the options of which Caravan obeys some values. Most ask for what it always does.
var onlyValues = map[string][]string{
	"cpu-bind": {"none", "no"}, "cpu_bind": {"none", "no"}, "gpu-bind": {"none"}, "mpi": {"none"},
	"hint": {"nomultithread"}, "ntasks-per-core": {"1"}, "threads-per-core": {"1"},
	"distribution":        {"block", "cyclic", "block:block", "block:cyclic", "cyclic:block", "cyclic:cyclic"},
	"kill-on-invalid-dep": {"yes"}, "wait-all-nodes": {"0", "1"}, "propagate": {"none", "stack", "core", "stack,core", "core,stack"},
}

// checkValues refuses an option that has another value than those of onlyValues.
func checkValues(given settings) error {
	for _, name := range slices.Sorted(maps.Keys(onlyValues)) {
		if given.has(name) && !slices.Contains(onlyValues[name], strings.ToLower(given[name])) {
			return fmt.Errorf(`--%s=%s is not supported, only %s; see "Moving from Slurm" in the manual`, name, given[name], strings.Join(onlyValues[name], ", "))
		}
	}
	if given.has("time-min") {
		_, err := parseLimit(given["time-min"])
		return about("time-min", err)
	}
	return nil
}

// about names the option that an error is about. It passes nil on.
func about(option string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--%s: %w", option, err)
}

var memoryOptions = []string{"mem", "mem-per-cpu", "mem-per-gpu"}

// rivals are options that say one thing in different ways, so that a stronger one replaces the others.
var rivals = [][]string{
	memoryOptions,
	{"requeue", "no-requeue"},
	{"nodelist", "nodefile"},
	{"cpus-per-task", "cpus-per-gpu"},
	{"ntasks-per-node", "tasks-per-node"},
}

// layered merges settings, given from weakest to strongest.
func layered(layers ...settings) settings {
	merged := settings{}
	for _, layer := range layers {
		for _, names := range rivals {
			if slices.ContainsFunc(names, layer.has) {
				maps.DeleteFunc(merged, func(name, _ string) bool { return slices.Contains(names, name) })
			}
		}
		maps.Copy(merged, layer)
	}
	if older, given := merged["tasks-per-node"]; given {
		merged["ntasks-per-node"] = older
		delete(merged, "tasks-per-node")
	}
	return merged
}
