package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

// state is one of Slurm's states of a job.
type state string

const (
	pending     state = "PENDING"
	running     state = "RUNNING"
	completing  state = "COMPLETING"
	completed   state = "COMPLETED"
	failed      state = "FAILED"
	cancelled   state = "CANCELLED"
	timedOut    state = "TIMEOUT"
	outOfMemory state = "OUT_OF_MEMORY"
)

// stateCodes has the states that Caravan's jobs are never in too, since filters name them.
var stateCodes = map[state]string{
	pending: "PD", running: "R", completing: "CG", completed: "CD", failed: "F", cancelled: "CA", timedOut: "TO",
	outOfMemory: "OOM", "NODE_FAIL": "NF", "BOOT_FAIL": "BF", "CONFIGURING": "CF", "DEADLINE": "DL", "PREEMPTED": "PR",
	"REQUEUED": "RQ", "REQUEUE_HOLD": "RH", "RESIZING": "RS", "REVOKED": "RV", "SPECIAL_EXIT": "SE", "STOPPED": "ST", "SUSPENDED": "S",
}

func (s state) active() bool { return s == pending || s == running || s == completing }

func parseStates(words []string) (states []state, _ error) {
	for _, word := range words {
		before := len(states)
		for s, code := range stateCodes {
			if strings.EqualFold(word, "all") || strings.EqualFold(word, code) || strings.EqualFold(word, string(s)) {
				states = append(states, s)
			}
		}
		if len(states) == before {
			return nil, fmt.Errorf("%q is not a job's state", word)
		}
	}
	return states, nil
}

// row is what Slurm calls a job: one of ours, one member of an array, or those members that have never started.
type row struct {
	job   *model.JobProgress
	state state
	// runs has one for each node, and is empty while the row is pending.
	runs []model.MemberRun
	// indexes are the row's, and all the job's, if that is an array.
	indexes, all indexset.Set
	restarts     int
	// expectedStart is asked for only by squeue --start.
	expectedStart time.Time
	// memoryUnit is that of --units or --noconvert.
	memoryUnit string
}

func rowsOfJob(job *model.JobProgress) []row {
	if job.Indexes == "" {
		return []row{wholeRow(job)}
	}
	// The server has checked both lists, and an empty one is no set.
	all, _ := indexset.Parse(job.Indexes)
	stopped, _ := indexset.Parse(job.Stopped)
	var rows []row
	var listed indexset.Set
	for _, run := range job.Runs {
		r := row{job: job, runs: []model.MemberRun{run}, indexes: only(run.Index), all: all, restarts: run.Predecessors}
		r.state = stateOf(run, job.Stop || stopped.Has(run.Index) || job.Result != "")
		if r.state != pending {
			rows = append(rows, r)
			listed.Add(run.Index)
		}
	}
	for _, leftOut := range job.LeftOut { // an array has one group
		if earlier, _ := indexset.Parse(leftOut.Succeeded); len(earlier) > 0 {
			rows = append(rows, row{job: job, state: completed, indexes: earlier, all: all})
			listed = listed.Union(earlier)
		}
	}
	waiting := all.Minus(listed).Minus(stopped)
	if job.Stop || job.Result != "" {
		waiting = nil
	}
	if never := all.Minus(listed).Minus(waiting); len(never) > 0 {
		rows = append(rows, row{job: job, state: cancelled, indexes: never, all: all})
	}
	if len(waiting) > 0 {
		rows = append(rows, row{job: job, state: pending, indexes: waiting, all: all})
	}
	return rows
}

func only(index int) indexset.Set { return indexset.Set{{First: index, Last: index}} }

// stateOf returns a member's state by its latest run. Unless that is its last, one that was interrupted runs again.
func stateOf(run model.MemberRun, last bool) state {
	switch {
	case run.Stopping:
		return completing
	case run.Outcome == model.RunRunning:
		return running
	case run.Outcome == model.RunSucceeded:
		return completed
	case run.Outcome == model.RunTimedOut:
		return timedOut
	case run.Outcome == model.RunFailed && run.OutOfMemory:
		return outOfMemory
	case run.Outcome == model.RunFailed:
		return failed
	case !last:
		return pending
	}
	return cancelled
}

func wholeRow(job *model.JobProgress) row {
	r := row{job: job, runs: job.Runs, state: pending}
	var states []state
	for _, run := range job.Runs {
		states = append(states, stateOf(run, job.Stop))
		r.restarts = max(r.restarts, run.Predecessors)
	}
	has := func(s state) bool { return slices.Contains(states, s) }
	switch {
	case job.Result == model.JobSucceeded:
		r.state = completed
	case job.Result == model.JobStopped, job.Result != "" && len(states) == 0: // the latter is a dependency that was not met
		r.state = cancelled
	case job.Result != "" && has(timedOut):
		r.state = timedOut
	case job.Result != "" && has(outOfMemory):
		r.state = outOfMemory
	case job.Result != "":
		r.state = failed
	case has(running):
		r.state = running
	case has(completing), job.Stop, len(states) == job.Members && !has(pending):
		r.state = completing
	default:
		r.runs = nil
	}
	return r
}

// split returns a row for each member of an array that the row stands for.
func (r row) split() []row {
	if r.indexes.Len() <= 1 {
		return []row{r}
	}
	var rows []row
	for index := range r.indexes.From(0) {
		one := r
		one.indexes = only(index)
		rows = append(rows, one)
	}
	return rows
}

func (r row) indexText() string {
	if r.indexes.Len() > 1 && r.job.Parallelism < r.all.Len() {
		return r.indexes.String() + "%" + strconv.Itoa(r.job.Parallelism)
	}
	return r.indexes.String()
}

// id is "7", "7_3" or "7_[4-9%2]".
func (r row) id() string {
	switch r.indexes.Len() {
	case 0:
		return strconv.FormatUint(r.job.Number, 10)
	case 1:
		return fmt.Sprintf("%d_%s", r.job.Number, r.indexText())
	}
	return fmt.Sprintf("%d_[%s]", r.job.Number, r.indexText())
}

// number is the member's own, if the row is one member of an array.
func (r row) number() uint64 {
	if r.indexes.Len() == 1 {
		if at := r.all.Position(r.indexes[0].First); at >= 0 && at < r.job.MemberNumbers {
			return r.job.Number + 1 + uint64(at)
		}
	}
	return r.job.Number
}

func (r row) user() string { return cmp.Or(r.job.OwnerAccount, r.job.Owner, "nobody") }

func (r row) nodeNames() (names []string) {
	seen := map[string]bool{}
	for _, run := range r.runs {
		if !seen[run.NodeName] {
			names = append(names, run.NodeName)
		}
		seen[run.NodeName] = true
	}
	return names
}

// members counts those that run together.
func (r row) members() int {
	if r.job.Indexes != "" {
		return 1
	}
	return r.job.Members
}

func (r row) nodes() int { return cmp.Or(len(r.nodeNames()), r.members()) }

func (r row) cpus() int {
	if each, err := strconv.Atoi(r.job.Meta[metaCPUs]); err == nil {
		return each * r.members()
	}
	var cores float64
	for _, run := range r.runs {
		cores += run.Cores
	}
	return cmp.Or(int(math.Ceil(cores)), r.members())
}

func (r row) first() model.MemberRun {
	if len(r.runs) == 0 {
		return model.MemberRun{}
	}
	return r.runs[0]
}

func (r row) start() time.Time {
	if r.state == pending {
		return cmp.Or(r.job.StartAt, r.expectedStart)
	}
	return r.first().Start
}

// end is zero until the row has ended.
func (r row) end() time.Time {
	switch {
	case r.state.active():
		return time.Time{}
	case r.first().End.IsZero():
		return r.job.FinishedAt
	}
	return r.first().End
}

// expectedEnd is that of the time limit until the row has ended.
func (r row) expectedEnd() time.Time {
	if r.state.active() && r.job.TimeLimit > 0 && !r.start().IsZero() {
		return r.start().Add(r.job.TimeLimit)
	}
	return r.end()
}

func (r row) elapsed() time.Duration {
	if r.first().Start.IsZero() {
		return 0
	}
	return max(0, cmp.Or(r.end(), time.Now()).Sub(r.first().Start))
}

func (r row) exitCode() string {
	for _, run := range r.runs {
		if run.Group == othersGroup || r.state.active() || r.state == cancelled || r.state == timedOut { // its steps show the signal
			continue
		} else if run.Signal != 0 {
			return "0:" + strconv.Itoa(run.Signal)
		} else if run.ExitCode != 0 {
			return strconv.Itoa(run.ExitCode) + ":0"
		}
	}
	return "0:0"
}

func (r row) reason() string {
	job := r.job
	switch {
	case r.state == failed:
		return "NonZeroExitCode"
	case r.state == timedOut:
		return "TimeLimit"
	case r.state == cancelled && job.Result == model.JobFailed && len(job.Runs) == 0:
		return "DependencyNeverSatisfied"
	case r.state != pending:
		return "None"
	case job.Held:
		return "JobHeldUser"
	case len(job.Awaiting) > 0:
		return "Dependency"
	case !job.StartAt.IsZero():
		return "BeginTime"
	case job.Parallelism > 0 && len(slices.DeleteFunc(slices.Clone(job.Runs), func(run model.MemberRun) bool { return run.Outcome != model.RunRunning })) >= job.Parallelism:
		return "JobArrayTaskLimit"
	}
	return "Resources"
}

func (r row) dependencies() string {
	var items []string
	for _, kind := range slices.Sorted(maps.Keys(conditions)) {
		for _, number := range r.job.Awaiting[conditions[kind]] {
			items = append(items, fmt.Sprintf("%s:%d(unfulfilled)", kind, number))
		}
	}
	return orNull(strings.Join(items, ","))
}

func orNull(text string) string { return cmp.Or(text, "(null)") }

// deviceKinds counts devices by their type alone, as a GRES does.
func deviceKinds(devices map[string]int) map[string]int {
	kinds := map[string]int{}
	for name, count := range devices {
		parts := strings.Split(name, "/")
		kinds[parts[min(1, len(parts)-1)]] += count
	}
	return kinds
}

// gresText writes each kind of device, with its count, in a format such as "gres:%s:%d".
func gresText(devices map[string]int, format string, times int) string {
	var items []string
	kinds := deviceKinds(devices)
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		items = append(items, fmt.Sprintf(format, kind, kinds[kind]*times))
	}
	return strings.Join(items, ",")
}

// tres lists all that the row asks for.
func (r row) tres() string {
	items := []string{
		"cpu=" + strconv.Itoa(r.cpus()), gresText(r.job.Devices, "gres/%s=%d", r.members()),
		"mem=" + r.memoryText(r.job.MemoryMB*r.members()), "node=" + strconv.Itoa(r.nodes()),
	}
	return strings.Join(slices.DeleteFunc(items, func(item string) bool { return item == "" }), ",")
}

func (r row) gres() string { return cmp.Or(gresText(r.job.Devices, "gres:%s:%d", 1), "N/A") }

func (r row) oversubscribe() string {
	if r.job.Exclusive {
		return "NO"
	}
	return "OK"
}

func (r row) requeue() string {
	if r.job.Meta[metaNoRequeue] != "" {
		return "0"
	}
	return "1"
}

func showMemoryIn(rows []row, unit string) {
	for i := range rows {
		rows[i].memoryUnit = unit
	}
}

// memoryUnits has the MB of each.
var memoryUnits = map[string]float64{"K": 1.0 / 1024, "M": 1, "G": 1 << 10, "T": 1 << 20, "P": 1 << 30}

func (r row) memoryText(megabytes int) string {
	if r.memoryUnit == "" {
		return memoryText(megabytes)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.2f", float64(megabytes)/memoryUnits[r.memoryUnit]), ".00") + r.memoryUnit
}
