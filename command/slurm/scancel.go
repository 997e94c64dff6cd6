package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

var scancel = program{usage: "[options] [job[.step]...]", run: cancelJobs, options: scancelOptions}

var scancelOptions = []option{
	{"account", 'A', list, "ACCOUNT"},
	{"batch", 'b', none, "BATCH"},
	{"full", 'f', none, "FULL"},
	{"jobname", 0, required, ""},
	{"me", 0, none, ""},
	{"name", 'n', list, "NAME"},
	{"nodelist", 'w', required, ""},
	{"partition", 'p', list, "PARTITION"},
	{"qos", 'q', list, "QOS"},
	{"quiet", 'Q', none, ""},
	{"reservation", 'R', list, ""},
	{"signal", 's', required, ""},
	{"state", 't', list, "STATE"},
	{"user", 'u', list, "USER"},
	{"verbose", 'v', none, "VERBOSE"},
}

// scancelVariables returns the options that SCANCEL_ variables set. Ignoring one would cancel more than was meant.
func scancelVariables() (settings, error) {
	given := fromEnvironment(scancelOptions, "SCANCEL_")
	for _, name := range []string{"batch", "full", "verbose"} {
		if strings.HasPrefix(strings.ToLower(given[name]), "f") { // "F" or "false"
			delete(given, name)
		}
	}
	return given, refuseVariables("SCANCEL_", []string{"INTERACTIVE", "WCKEY"})
}

func cancelJobs(ctx context.Context, s *session) error {
	variables, err := scancelVariables()
	if err != nil {
		return err
	}
	s.flags = layered(variables, s.flags)
	given := s.flags
	if given.has("jobname") {
		given["name"] = given["jobname"]
	}
	filters := []string{"account", "me", "name", "nodelist", "partition", "qos", "reservation", "state", "user"}
	for _, name := range filters {
		if name != "me" && given.has(name) && len(given.list(name)) == 0 { // as from a variable that was not set
			return fmt.Errorf("--%s is empty", name)
		}
	}
	filtered := slices.ContainsFunc(filters, given.has)
	if len(s.Args) == 0 && !filtered {
		return errors.New("no job was named")
	}
	signal, err := signalName(cmp.Or(given["signal"], "KILL"))
	if err != nil {
		return err
	}
	jobs, steps := splitSteps(s.Args)
	if len(s.Args) > 0 && len(jobs)+len(steps) == 0 { // as from a variable that was not set
		return errInvalidJob
	}
	if err := s.cancelSteps(ctx, steps, signal); err != nil || len(steps) > 0 && len(jobs) == 0 {
		return err
	}
	rows, err := s.selectRows(ctx, jobs, given, api.ProgressFilter{Unfinished: len(jobs) == 0})
	if err != nil {
		return err
	}
	if len(rows) == 0 && !filtered && !given.has("quiet") {
		s.notef("%v", errInvalidJob) // as in Slurm, a job that has long gone does not fail the script that cancels it
	}
	// A filter must not take down the services that share the cluster with Slurm's jobs.
	rows = slices.DeleteFunc(rows, func(r row) bool { return !r.state.active() || len(s.Args) == 0 && r.job.Type != model.JobBatch })
	if signal != "KILL" {
		return s.signalRows(ctx, rows, signal)
	}
	for _, ofJob := range byJob(rows) {
		for _, r := range ofJob {
			s.notefIfVerbose("Terminating job %s", r.id())
		}
		if stopErr := s.cancel(ctx, ofJob); stopErr != nil {
			err = errors.Join(err, fmt.Errorf("job %d: %w", ofJob[0].job.Number, stopErr))
		}
	}
	return err
}

func (s *session) notefIfVerbose(format string, args ...any) {
	if s.flags.has("verbose") {
		s.notef(format, args...)
	}
}

// cancelSteps kills or signals the steps that the words name. Their jobs go on.
func (s *session) cancelSteps(ctx context.Context, words []string, signal string) error {
	steps, err := s.namedSteps(ctx, words, s.flags)
	if err == nil && len(steps) == 0 && len(words) > 0 && !s.flags.has("quiet") {
		return errInvalidJob
	}
	for _, step := range steps {
		a := allocationOf(s.API.InNamespace(step.job.job.Namespace), step.job.job, step.job.runs)
		switch {
		case step.state() != running:
		case step.label == batchStep:
			err = errors.Join(err, a.signal(ctx, signal, "script"))
		case signal == "KILL":
			err = errors.Join(err, a.client.EndStep(ctx, a.first, step.Number, model.StepEnd{Outcome: model.RunStopped}))
		default:
			err = errors.Join(err, a.signalStep(ctx, signal, step.label))
		}
	}
	return err
}

// byJob groups rows, of which those of one job are neighbours.
func byJob(rows []row) (groups [][]row) {
	for i, r := range rows {
		if i == 0 || rows[i-1].job != r.job {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
	}
	return groups
}

// coverJob reports whether some rows of a job are all that have not ended.
func coverJob(rows []row) bool {
	left := 0
	for _, r := range rowsOfJob(rows[0].job) {
		if r.state.active() {
			left += r.indexes.Len()
		}
	}
	for _, r := range rows {
		if r.state.active() {
			left -= r.indexes.Len()
		}
	}
	return left == 0
}

func (s *session) cancel(ctx context.Context, rows []row) error {
	job := rows[0].job
	client := s.API.InNamespace(job.Namespace)
	if coverJob(rows) {
		_, err := client.StopJob(ctx, job.ID, api.StopOptions{})
		return err
	}
	var indexes indexset.Set
	for _, r := range rows {
		indexes = indexes.Union(r.indexes)
	}
	_, err := client.StopMembers(ctx, job.ID, model.StopMembersRequest{Indexes: indexes.String()})
	return err
}

// signalRows signals the steps of the jobs that run. With --batch it is their scripts, and with --full both.
func (s *session) signalRows(ctx context.Context, rows []row, signal string) (err error) {
	pattern := "step.*"
	if s.flags.has("full") {
		pattern = "*"
	} else if s.flags.has("batch") {
		pattern = "script"
	}
	for _, r := range rows {
		a := &allocation{client: s.API.InNamespace(r.job.Namespace), members: r.runs}
		switch {
		case r.job.Meta[metaTasks] == "":
			err = errors.Join(err, fmt.Errorf(`job %s is not yours, or was not submitted with Slurm's commands and needs "nomad alloc signal"`, r.id()))
		case r.state == running:
			s.notefIfVerbose("Signal %s to job %s", signal, r.id())
			err = errors.Join(err, a.signal(ctx, signal, pattern))
		case len(s.Args) > 0 && r.job.Indexes == "" && !s.flags.has("quiet"):
			err = errors.Join(err, fmt.Errorf("job %s is not running", r.id()))
		}
	}
	return err
}
