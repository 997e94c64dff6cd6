package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// batchStep is what Slurm calls the step that a job's script is.
const batchStep = "batch"

// stepRow is a step of a row's job.
type stepRow struct {
	job row
	// label is its number, or batchStep.
	label string
	model.Step
}

// steps returns the script, if the row has one that has started, and then the steps that the server has recorded.
func (r row) steps() (steps []stepRow) {
	if first := r.first(); r.job.Meta[metaStdout] != "" && !first.Start.IsZero() {
		script := model.Step{
			Name: batchStep, Nodes: []string{first.NodeName}, Processes: 1, CPUs: r.cpus() / r.members(),
			Start: first.Start, End: first.End, Outcome: first.Outcome, ExitCode: first.ExitCode,
		}
		if first.Outcome == model.RunTimedOut { // only the job is shown as that
			script.Outcome = model.RunStopped
		}
		steps = append(steps, stepRow{r, batchStep, script})
	}
	for _, step := range r.first().Steps {
		steps = append(steps, stepRow{r, strconv.Itoa(step.Number), *step})
	}
	return steps
}

func (s stepRow) id() string { return s.job.id() + "." + s.label }

func (s stepRow) state() state {
	switch s.Outcome {
	case model.RunRunning:
		return running
	case model.RunSucceeded:
		return completed
	case model.RunTimedOut:
		return timedOut
	case model.RunFailed:
		if fatalSignals[s.ExitCode-signalledExit] == "" {
			return failed
		}
	}
	return cancelled
}

func (s stepRow) exitCode() string {
	switch {
	case fatalSignals[s.ExitCode-signalledExit] != "":
		return "0:" + strconv.Itoa(s.ExitCode-signalledExit)
	case s.ExitCode == 0 && s.state() == cancelled:
		return "0:9"
	}
	return strconv.Itoa(s.ExitCode) + ":0"
}

func (s stepRow) elapsed() time.Duration { return max(0, cmp.Or(s.End, time.Now()).Sub(s.Start)) }

func (s stepRow) tres() string {
	return fmt.Sprintf("cpu=%d,node=%d", s.CPUs, len(s.Nodes))
}

// splitSteps parts words such as "7,8.0" into those that name jobs, and those that name steps.
func splitSteps(words []string) (jobs, steps []string) {
	for _, word := range referenceText.FindAllString(strings.Join(words, ","), -1) {
		if strings.Contains(word, ".") {
			steps = append(steps, word)
		} else {
			jobs = append(jobs, word)
		}
	}
	return jobs, steps
}

// namedSteps returns the steps that words such as "7.0" and "7_3.batch" name, of the jobs that pass the filters.
func (s *session) namedSteps(ctx context.Context, words []string, given settings) (found []stepRow, _ error) {
	for _, word := range words {
		job, label, _ := strings.Cut(word, ".")
		if _, err := parseCount(label); err != nil && label != batchStep {
			return nil, fmt.Errorf("%w: %q is not a step such as 7.0 or 7.batch", errInvalidJob, word)
		}
		rows, err := s.selectRows(ctx, []string{job}, given, api.ProgressFilter{Steps: true})
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			found = append(found, slices.DeleteFunc(r.steps(), func(step stepRow) bool { return step.label != label })...)
		}
	}
	return found, nil
}

// runningSteps returns those that the words name, or those of the jobs that they name, or without words all.
func (s *session) runningSteps(ctx context.Context, words []string, given settings) ([]stepRow, error) {
	jobs, named := splitSteps(words)
	steps, err := s.namedSteps(ctx, named, given)
	if err == nil && (len(jobs) > 0 || len(named) == 0) {
		var rows []row
		rows, err = s.selectRows(ctx, jobs, given, api.ProgressFilter{Unfinished: true, Steps: true})
		for _, r := range rows {
			steps = append(steps, r.steps()...)
		}
	}
	return slices.DeleteFunc(steps, func(step stepRow) bool { return step.state() != running }), err
}

const usualStepFormat = "%.15i %.8j %.9P %.8u %.9M %N"

// stepFields are those of squeue --steps.
var stepFields = []field[stepRow]{
	{'i', "StepID", "STEPID", stepRow.id},
	{'j', "StepName", "NAME", func(s stepRow) string { return s.Name }},
	{'P', "Partition", "PARTITION", func(s stepRow) string { return partitionName(s.job.job.Queue) }},
	{'u', "UserName", "USER", func(s stepRow) string { return s.job.user() }},
	{'U', "UserID", "UID", func(s stepRow) string { return s.job.account().uid }},
	{'M', "TimeUsed", "TIME", func(s stepRow) string { return shortClock(s.elapsed()) }},
	{'S', "StartTime", "START_TIME", func(s stepRow) string { return timeText(s.Start, "N/A") }},
	{'N', "Nodes", "NODELIST", func(s stepRow) string { return compressHosts(s.Nodes) }},
	{'A', "NumTasks", "TASKS", func(s stepRow) string { return strconv.Itoa(s.Processes) }},
	{0, "NumCPUs", "CPUS", func(s stepRow) string { return strconv.Itoa(s.CPUs) }},
	{0, "JobID", "JOBID", func(s stepRow) string { return strconv.FormatUint(s.job.number(), 10) }},
	{0, "StepState", "STATE", func(s stepRow) string { return string(s.state()) }},
}

func (s *session) listSteps(ctx context.Context, given settings, words []string) error {
	columns, err := columnsOf(given, usualStepFormat, stepFields)
	if err != nil {
		return err
	}
	steps, err := s.runningSteps(ctx, words, given)
	if err != nil {
		return err
	}
	// As in Slurm, a job's script comes after its other steps.
	slices.SortStableFunc(steps, func(a, b stepRow) int {
		return cmp.Or(compareNatural(a.job.id(), b.job.id()), compareNatural(a.label, b.label))
	})
	if err := sortRows(steps, given.list("sort"), stepFields); err != nil {
		return err
	}
	return printColumns(s.Stdout, columns, steps, !given.has("noheader"))
}

func (s *session) showSteps(ctx context.Context, names string) error {
	steps, err := s.runningSteps(ctx, []string{names}, nil)
	if err == nil && len(steps) == 0 && names != "" {
		return fmt.Errorf("Job step %s not found", names) //nolint:staticcheck // tools look for Slurm's words
	}
	for _, step := range steps {
		err = cmp.Or(err, s.printRecord(
			fmt.Sprintf("StepId=%s UserId=%s StartTime=%s", step.id(), step.job.account().uid, timeText(step.Start, "")),
			fmt.Sprintf("State=%s Partition=%s NodeList=%s", step.state(), partitionName(step.job.job.Queue), compressHosts(step.Nodes)),
			fmt.Sprintf("Nodes=%d CPUs=%d Tasks=%d Name=%s", len(step.Nodes), step.CPUs, step.Processes, step.Name),
			"TRES="+step.tres(),
		))
	}
	return err
}

// stepAccounting has, by name, those of sacct's fields that a step has. The others are left empty.
var stepAccounting = map[string]func(stepRow) string{
	"Account":    func(s stepRow) string { return s.job.job.Namespace },
	"AllocCPUS":  func(s stepRow) string { return strconv.Itoa(s.CPUs) },
	"AllocNodes": func(s stepRow) string { return strconv.Itoa(len(s.Nodes)) },
	"AllocTRES":  stepRow.tres,
	"CPUTime":    func(s stepRow) string { return clock(s.elapsed().Truncate(time.Second) * time.Duration(s.CPUs)) },
	"CPUTimeRAW": func(s stepRow) string { return strconv.Itoa(int(s.elapsed().Seconds()) * s.CPUs) },
	"Elapsed":    func(s stepRow) string { return clock(s.elapsed()) },
	"ElapsedRaw": func(s stepRow) string { return strconv.Itoa(int(s.elapsed().Seconds())) },
	"Eligible":   func(s stepRow) string { return timeText(s.Start, "Unknown") },
	"End":        func(s stepRow) string { return timeText(s.End, "Unknown") },
	"ExitCode":   stepRow.exitCode,
	"JobID":      stepRow.id,
	"JobIDRaw":   func(s stepRow) string { return fmt.Sprintf("%d.%s", s.job.number(), s.label) },
	"JobName":    func(s stepRow) string { return s.Name },
	"NCPUS":      func(s stepRow) string { return strconv.Itoa(s.CPUs) },
	"NNodes":     func(s stepRow) string { return strconv.Itoa(len(s.Nodes)) },
	"NodeList":   func(s stepRow) string { return compressHosts(s.Nodes) },
	"NTasks":     func(s stepRow) string { return strconv.Itoa(s.Processes) },
	"Start":      func(s stepRow) string { return timeText(s.Start, "Unknown") },
	"State":      func(s stepRow) string { return string(s.state()) },
	"Submit":     func(s stepRow) string { return timeText(s.Start, "Unknown") },
}
