package slurm

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// rendezvous are variables that "nomad submit" sets itself, and that under Slurm a script sets for its steps.
var rendezvous = []string{
	"RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT",
	"PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NPROC_PER_NODE",
}

// exportItem is one item of --export. A comma inside quotes belongs to the value, and as in Slurm so do the quotes.
var exportItem = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^,])+`)

// exported returns the caller's variables that an --export of ALL, NONE or a list passes on.
// Slurm's own and those that reach the cluster always go along.
func exported(export string) (map[string]string, error) {
	env := submit.Inherit(os.Environ())
	maps.DeleteFunc(env, func(name, _ string) bool { return strings.HasSuffix(name, "_VISIBLE_DEVICES") }) // each node has its own
	for _, name := range rendezvous {
		if value, set := os.LookupEnv(name); set {
			env[name] = value
		}
	}
	items := exportItem.FindAllString(export, -1)
	is := func(word string) func(string) bool {
		return func(item string) bool { return strings.EqualFold(item, word) }
	}
	if (slices.ContainsFunc(items, is("NONE")) || slices.ContainsFunc(items, is("NIL"))) && len(items) > 1 {
		return nil, errors.New("--export=NONE cannot be joined with variables")
	}
	if len(items) > 0 && !slices.ContainsFunc(items, is("ALL")) {
		maps.DeleteFunc(env, func(name, _ string) bool {
			return !strings.HasPrefix(name, "SLURM_") && !strings.HasPrefix(name, "NOMAD_")
		})
	}
	for _, item := range items {
		name, value, set := strings.Cut(item, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if set {
			env[name] = value
		}
	}
	return env, nil
}

// asksToExport reports whether an --export names a variable, or says ALL. A terminal's type is no secret, and always goes.
func asksToExport(export, variable string) bool {
	return variable == "TERM" || slices.ContainsFunc(strings.Split(exportedNames(export), ","), func(name string) bool {
		return name == variable || strings.EqualFold(name, "ALL")
	})
}

// exportedNames returns an --export without its values, which may be secrets and are in the job's variables already.
func exportedNames(export string) string {
	items := exportItem.FindAllString(export, -1)
	for i, item := range items {
		items[i], _, _ = strings.Cut(item, "=")
	}
	return strings.Join(items, ",")
}

// jobVariablePrefixes start the names that a job or step is given, after "SLURM_". Any other, such as
// SLURM_TIME_FORMAT or SLURM_KILL_BAD_EXIT, was set by the user.
var jobVariablePrefixes = strings.Fields(`ARRAY_ CLUSTER_NAME CPUS_ DISTRIBUTION EXPORT_ENV GPUS GTIDS JOB LAUNCH_ LOCALID MEM_PER_ NNODES NODEID
	NODELIST NPROCS NTASKS OPEN_MODE OVERCOMMIT PROCID RESTART_COUNT SRUN_ STEP SUBMIT_ TASK`)

// ofAnotherJob reports whether a variable describes the job inside which a new one is submitted.
func ofAnotherJob(name, _ string) bool {
	return name == "SLURMD_NODENAME" ||
		slices.ContainsFunc(jobVariablePrefixes, func(prefix string) bool { return strings.HasPrefix(name, "SLURM_"+prefix) })
}

// variables returns those of Slurm's that are known when the job is submitted.
func (s *submission) variables() map[string]string {
	nodes := strconv.Itoa(s.shape.nodes)
	host, _ := os.Hostname() // either is left out if it cannot be told
	here, _ := os.Getwd()
	env := map[string]string{
		"SLURM_JOB_NAME": s.request.Name, "SLURM_JOB_ACCOUNT": s.request.Namespace, "SLURM_JOB_PARTITION": partitionName(s.partition),
		"SLURM_JOB_QOS": cmp.Or(s.request.PriorityClass, usualQOS), "SLURM_JOB_RESERVATION": s.given["reservation"], "SLURM_JOB_DEPENDENCY": s.given["dependency"],
		"SLURM_SUBMIT_DIR": here, "SLURM_SUBMIT_HOST": host,
		"SLURM_JOB_NUM_NODES": nodes, "SLURM_NNODES": nodes, "SLURM_TASKS_PER_NODE": s.shape.String(),
		"SLURM_CPUS_ON_NODE": strconv.Itoa(s.shape.cpus), "SLURM_JOB_CPUS_PER_NODE": repeated(s.shape.cpus, s.shape.nodes),
		"SLURM_CPUS_PER_TASK": s.given["cpus-per-task"], "SLURM_NTASKS_PER_NODE": s.given["ntasks-per-node"], "SLURM_CPUS_PER_GPU": s.given["cpus-per-gpu"],
		"SLURM_GPUS": s.given["gpus"], "SLURM_GPUS_PER_NODE": s.given["gpus-per-node"], "SLURM_GPUS_PER_TASK": s.given["gpus-per-task"],
		"SLURM_OPEN_MODE": s.given["open-mode"], "SLURM_DISTRIBUTION": s.given["distribution"],
	}
	if s.given.has("overcommit") {
		env["SLURM_OVERCOMMIT"] = "1"
	}
	// The script's steps pass on as little as it was given, unless they say otherwise.
	names := exportedNames(s.given["export"])
	if s.request.Script != nil && !slices.Contains(strings.Split(strings.ToUpper(names), ","), "ALL") {
		env["SLURM_EXPORT_ENV"] = names
	}
	if s.given.has("ntasks") || s.given.has("ntasks-per-node") {
		env["SLURM_NTASKS"] = strconv.Itoa(s.shape.tasks)
		env["SLURM_NPROCS"] = env["SLURM_NTASKS"]
	} else { // it then says how many would fit, which mpirun takes for its slots
		perTask, _ := s.given.count("cpus-per-task") // shapeOf has checked it
		env["SLURM_TASKS_PER_NODE"] = repeated(s.shape.cpus/max(perTask, 1), s.shape.nodes)
	}
	if s.shape.gpus.Count > 0 {
		env["SLURM_GPUS_ON_NODE"] = strconv.Itoa(s.shape.gpus.Count)
		env["SLURM_JOB_GPUS"] = firstNumbers(s.shape.gpus.Count) // as the job sees them, which is alone
	}
	switch {
	case s.given.has("mem-per-cpu"):
		env["SLURM_MEM_PER_CPU"] = strconv.Itoa(s.shape.memoryMB / s.shape.cpus)
	case s.given.has("mem-per-gpu"):
		env["SLURM_MEM_PER_GPU"] = strconv.Itoa(s.shape.memoryMB / max(s.shape.gpus.Count, 1))
	default:
		env["SLURM_MEM_PER_NODE"] = strconv.Itoa(s.shape.memoryMB)
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}
