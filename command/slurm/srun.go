package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/command/cli"
)

var srunOptions = slices.Concat(jobOptions, streamOptions, []option{
	{"cpu-bind", 0, required, "CPU_BIND"},
	{"cpu_bind", 0, required, ""},
	{"exact", 0, none, "EXACT"},
	{"immediate", 'I', optional, "IMMEDIATE"},
	{"jobid", 0, required, ""},
	{"kill-on-bad-exit", 'K', optional, "KILL_BAD_EXIT"},
	{"label", 'l', none, "LABELIO"},
	{"mpi", 0, required, "MPI_TYPE"},
	{"overlap", 0, none, "OVERLAP"},
	{"pty", 0, none, ""},
	{"relative", 'r', required, ""},
	{"unbuffered", 'u', none, "UNBUFFEREDIO"},
	{"wait", 'W', required, "WAIT"},
})

var srun = program{usage: "[options] command [arguments]", options: srunOptions, verbatim: true, run: runStep}

// jobOnly are the options that a step cannot obey, since its job has been given its nodes.
var jobOnly = []string{"begin", "constraint", "dependency", "hold", "mail-type", "mincpus", "nice", "signal", "tmp"}

func runStep(ctx context.Context, s *session) error {
	if len(s.Args) == 0 {
		return errors.New("no command was given")
	}
	if job := cmp.Or(s.flags["jobid"], os.Getenv("SLURM_JOB_ID")); job != "" {
		return s.stepInJob(ctx, job)
	}
	if s.flags.has("relative") {
		return errors.New("--relative is for a step inside a job")
	}
	given := layered(fromEnvironment(slices.Concat(srunOptions, loneVariables), "SLURM_"), srunVariables(), s.flags)
	sub := &submission{session: s, given: given, command: s.Args[0]}
	sub.request.Name = filepath.Base(s.Args[0])
	st, err := s.newStep(sub.given)
	if err != nil {
		return err
	}
	return sub.allocate(ctx, func(ctx context.Context, a *allocation) (int, error) {
		st.allocation, st.asked = a, sub.shape
		return st.run(ctx, st.onAll())
	})
}

// loneVariables are the SLURM_ variables that a lone srun reads and sbatch has no equal of.
var loneVariables = []option{
	{name: "ntasks", variable: "NTASKS"}, {name: "ntasks-per-node", variable: "NTASKS_PER_NODE"}, {name: "export", variable: "EXPORT_ENV"},
}

// srunVariables returns the options that are set by variables of srun's own.
func srunVariables() settings {
	return fromEnvironment([]option{{name: "cpus-per-task", variable: "CPUS_PER_TASK"}, {name: "export", variable: "EXPORT_ENV"}}, "SRUN_")
}

// stepInJob runs a step on some or all of the nodes that a job has.
func (s *session) stepInJob(ctx context.Context, job string) error {
	if at := slices.IndexFunc(jobOnly, s.flags.has); at >= 0 {
		return fmt.Errorf("--%s is not supported for a step, whose job has its nodes already", jobOnly[at])
	}
	own, inherited := layered(srunVariables(), s.flags), settings{}
	inside := job == os.Getenv("SLURM_JOB_ID")
	if inside {
		inherited = stepDefaults(own)
	}
	given := layered(inherited, own)
	st, err := s.newStep(given)
	if err != nil {
		return err
	}
	if given.has("time") {
		st.limit, err = parseLimit(given["time"])
		if err != nil {
			return fmt.Errorf("--time: %w", err)
		}
	}
	st.exact = given.has("exact") || own.has("exclusive") || own.has("cpus-per-task") || own.has("cpus-per-gpu")
	// A step that starts another would wait for itself.
	st.overlaps = given.has("overlap") || inside && os.Getenv("SLURM_STEP_ID") != ""
	st.allocation, err = s.joinAllocation(ctx, job)
	if err != nil {
		return err
	}
	if !inside || st.anothers { // the step has the job's own
		maps.DeleteFunc(st.exported, func(name, _ string) bool { return strings.HasPrefix(name, "NOMAD_") })
	}
	if st.anothers { // its owner can read the step's variables
		maps.DeleteFunc(st.exported, func(name, _ string) bool { return !asksToExport(given["export"], name) })
	}
	if st.anothers && slices.ContainsFunc([]string{"output", "error", "input"}, func(flag string) bool { return usesJobName(given[flag]) }) {
		return errors.New("in another user's job, %x would let that user choose a file that is opened with your rights; name the file without it")
	}
	if err := st.fit(); err != nil {
		return fmt.Errorf("Unable to create step for job %s: %w", job, err) //nolint:staticcheck // tools look for Slurm's words
	}
	code, err := st.runWhenFree(ctx, job)
	return cmp.Or[error](err, cli.Exit(code))
}

// stepDefaults returns what a step takes from its job's variables, where its own flags leave it open.
// As in Slurm 22.05 that is not --cpus-per-task, so a job with -c4 may run "srun -n4".
func stepDefaults(flags settings) settings {
	variables := map[string]string{
		"cpu-bind": "CPU_BIND", "open-mode": "OPEN_MODE", "export": "EXPORT_ENV", "mpi": "MPI_TYPE",
		"kill-on-bad-exit": "KILL_BAD_EXIT", "label": "LABELIO", "unbuffered": "UNBUFFEREDIO",
		"distribution": "DISTRIBUTION", "exact": "EXACT", "overlap": "OVERLAP", "overcommit": "OVERCOMMIT", "wait": "WAIT",
	}
	if !slices.ContainsFunc([]string{"gres", "gpus", "gpus-per-node"}, flags.has) {
		variables["gpus-per-task"] = "GPUS_PER_TASK"
	}
	if !flags.has("ntasks") && !flags.has("ntasks-per-node") {
		variables["ntasks-per-node"] = "NTASKS_PER_NODE"
		if !slices.ContainsFunc([]string{"nodes", "nodelist", "nodefile", "exclude", "relative"}, flags.has) {
			variables["ntasks"] = "NTASKS"
		}
	}
	defaults := settings{}
	for name, variable := range variables {
		if value := os.Getenv("SLURM_" + variable); value != "" {
			defaults[name] = value
		}
	}
	return defaults
}

// newStep reads the options that do not depend on the nodes, so that a mistake costs no wait in line.
func (s *session) newStep(given settings) (*step, error) {
	if given.has("pty") && slices.ContainsFunc([]string{"output", "error", "input", "label"}, given.has) {
		return nil, errors.New("--pty cannot be used with --output, --error, --input or --label")
	}
	dir, dirErr := filepath.Abs(given["chdir"])
	env, exportErr := exported(given["export"])
	appending, modeErr := appends(given["open-mode"])
	_, outputErr := expandPattern(given["output"]+" "+given["error"], nil)
	lingering, waitErr := parseCount(cmp.Or(given["wait"], "0"))
	if err := cmp.Or(checkValues(given), dirErr, exportErr, modeErr, outputErr, about("wait", waitErr)); err != nil {
		return nil, err
	}
	if os.Getenv("SLURM_JOB_ID") == "" || !given.admits("jobid", os.Getenv("SLURM_JOB_ID")) {
		maps.DeleteFunc(env, ofAnotherJob)
	}
	return &step{session: s, given: given, dir: dir, exported: env, appending: appending, lingering: time.Duration(lingering) * time.Second}, nil
}
