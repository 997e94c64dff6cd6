package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// maxStepTasks bounds the connections that one srun opens, one for each task.
const maxStepTasks = 8192

// step is a command that runs as some tasks on an allocation's nodes. Each is started inside the job's
// own task there, so it has that one's account, cgroup and devices, and ends with it.
type step struct {
	*session
	*allocation
	given settings
	asked shape
	// id is empty until the server has given the step its number.
	id string

	dir       string
	exported  map[string]string
	appending bool
	// limit is for the whole step, and lingering for the tasks that outlast the first. Zero is none.
	limit, lingering time.Duration
	// exact steps claim only their tasks' CPUs, and those that overlap claim nothing.
	exact, overlaps bool
}

// The exit codes of tasks that were ended by a signal are 128 and its number.
const (
	signalledExit = 128
	killedExit    = signalledExit + 9
)

// run records the step with the server and runs it. It returns the highest exit code of the tasks.
func (st *step) run(ctx context.Context, nodes []stepNode) (int, error) {
	if st.asked.tasks > maxStepTasks {
		return 0, fmt.Errorf("a step has at most %d tasks", maxStepTasks)
	}
	dismiss := func() {}
	defer func() { dismiss() }() // only once the step's end is recorded
	code, err := st.client.RunResumableStep(ctx, st.first, st.request(nodes), func(ctx context.Context, number int) (int, error) {
		st.id = strconv.Itoa(number)
		tasks := st.layTasks(nodes)
		dismissShepherd, err := st.startShepherd(sessionsOf(tasks), &number)
		if err != nil {
			return 0, err
		}
		dismiss = dismissShepherd
		code, err := st.runTasks(ctx, tasks)
		if st.lease != nil && err == nil { // the job can end while the step's end is recorded
			st.lease.end(code)
		}
		return code, err
	})
	notice := fmt.Sprintf("error: *** STEP %s.%s ON %s CANCELLED AT %s", st.variable("SLURM_JOB_ID"), st.id, nodes[0].NodeName, timeText(time.Now(), ""))
	switch {
	case errors.Is(err, api.ErrStepStopped):
		st.notef("%s ***", notice)
	case errors.Is(err, errStepLimit):
		st.notef("%s DUE TO TIME LIMIT ***", notice)
	default:
		return code, err
	}
	return cmp.Or(code, killedExit), nil
}

// sessionsOf returns the allocation of each task's session, by its ID.
func sessionsOf(tasks []*task) map[string]string {
	sessions := map[string]string{}
	for _, t := range tasks {
		sessions[t.remote.id] = t.node.AllocID
	}
	return sessions
}

func (st *step) request(nodes []stepNode) model.StepRequest {
	name := cmp.Or(st.given["job-name"], filepath.Base(st.Args[0]))
	request := model.StepRequest{Name: strings.ToValidUTF8(name[:min(len(name), model.MaxStepName)], ""), Processes: st.asked.tasks}
	if !st.overlaps {
		request.Claims, request.MemberCPUs = map[string]model.StepClaim{}, st.held.cpus
	}
	for _, node := range nodes {
		request.AllocIDs = append(request.AllocIDs, node.AllocID)
		request.CPUs += node.claim.CPUs
		if !st.overlaps {
			request.Claims[node.AllocID] = node.claim
		}
	}
	return request
}

var (
	errStepLimit = fmt.Errorf("the step has reached its time limit: %w", context.DeadlineExceeded)
	// errKilled ends tasks whose exit codes are still to be reported.
	errKilled = errors.New("the tasks were killed")
)

// taskSet is the tasks of a step while they run.
type taskSet struct {
	*step
	// kill has the nodes kill the tasks.
	kill context.CancelCauseFunc
	// signals has the names of those to send to every task.
	signals chan string
	// firstExit is called when a task has ended.
	firstExit func()
}

func (st *step) runTasks(ctx context.Context, tasks []*task) (int, error) {
	closeFiles, err := st.connect(tasks)
	defer closeFiles()
	if err != nil {
		return 0, err
	}
	var helpers, working sync.WaitGroup
	defer helpers.Wait()
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	set := &taskSet{step: st, kill: kill, signals: make(chan string, 1)}
	set.firstExit = sync.OnceFunc(func() { helpers.Go(func() { set.killLingering(ctx) }) })
	received := make(chan os.Signal, 1)
	signal.Notify(received, slices.Collect(maps.Keys(forwardedSignals))...)
	defer signal.Stop(received)
	outgoing := make(chan string, maxPendingSignals)
	helpers.Go(func() { set.forward(ctx, received, outgoing) })
	helpers.Go(func() { set.sendSignals(ctx, outgoing) })

	codes := make([]int, len(tasks))
	for _, t := range tasks {
		working.Go(func() { codes[t.rank] = set.supervise(ctx, t) })
	}
	began := time.Now()
	working.Wait()
	switch cause := context.Cause(ctx); {
	case st.limit > 0 && time.Since(began) >= st.limit:
		return slices.Max(codes), errStepLimit
	case cause == nil, errors.Is(cause, errKilled):
		return slices.Max(codes), nil
	default:
		return 0, cause
	}
}

// killLingering obeys --wait.
func (set *taskSet) killLingering(ctx context.Context) {
	if set.lingering == 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(set.lingering):
		set.notef("First task exited %ds ago", int(set.lingering.Seconds()))
		set.kill(errKilled)
	}
}

// supervise runs one task, and returns its exit code. The step is killed if the task is lost.
func (set *taskSet) supervise(ctx context.Context, t *task) int {
	code, err := set.execute(ctx, t)
	defer set.firstExit()
	switch closeErr := errors.Join(t.stdin.Close(), t.stdout.Close(), t.stderr.Close()); {
	case err != nil && ctx.Err() != nil:
		return killedExit
	case err != nil || closeErr != nil:
		set.kill(fmt.Errorf("%s: task %d: %w", t.node.NodeName, t.rank, errors.Join(err, closeErr)))
	case code != 0:
		set.notef("error: %s: task %d: %s", t.node.NodeName, t.rank, describeExit(code))
		if set.given.has("kill-on-bad-exit") && set.given["kill-on-bad-exit"] != "0" {
			select {
			case set.signals <- "TERM":
			default: // another task has failed too
			}
		}
	}
	return code
}

// fatalSignals has the C library's words for the signals by which tasks usually die.
var fatalSignals = map[int]string{
	1: "Hangup", 2: "Interrupt", 4: "Illegal instruction", 6: "Aborted", 7: "Bus error", 8: "Floating point exception",
	9: "Killed", 10: "User defined signal 1", 11: "Segmentation fault", 12: "User defined signal 2", 15: "Terminated",
}

func describeExit(code int) string {
	return cmp.Or(fatalSignals[code-signalledExit], "Exited with exit code "+strconv.Itoa(code))
}

// killWait is how long tasks have to end after an interrupt or SIGTERM.
const killWait = 30 * time.Second

// forward sends the tasks the signals that srun gets, and those that end the step. A second interrupt kills them.
func (set *taskSet) forward(ctx context.Context, received <-chan os.Signal, outgoing chan<- string) {
	var limit, deadline <-chan time.Time
	if set.limit > 0 {
		limit = time.After(set.limit)
	}
	for {
		var name string
		select {
		case <-ctx.Done():
			return
		case <-deadline:
			set.notef("error: the tasks did not end within %v", killWait)
			set.kill(errKilled)
			return
		case <-limit:
			name = "TERM"
		case name = <-set.signals:
			if deadline != nil {
				continue
			}
		case got := <-received:
			name = forwardedSignals[got]
		}
		if deadline != nil && name == "INT" {
			set.kill(errors.New("interrupted twice, so the tasks were killed"))
		} else if deadline == nil && (name == "INT" || name == "TERM" || name == "HUP") {
			deadline = time.After(killWait)
		}
		select {
		case outgoing <- name:
		default:
			set.notef("error: SIG%s was not sent, since %d signals are waiting for a node", name, maxPendingSignals)
		}
	}
}

// maxPendingSignals bounds those that wait while a node cannot be reached.
const maxPendingSignals = 64

// sendSignals sends them in order. It is apart from forward, which must obey a second interrupt while this waits for a node.
func (set *taskSet) sendSignals(ctx context.Context, outgoing <-chan string) {
	for {
		select {
		case <-ctx.Done():
			return
		case name := <-outgoing:
			if err := set.signalStep(ctx, name, set.id); err != nil && ctx.Err() == nil {
				set.notef("error: sending SIG%s: %v", name, err)
			}
		}
	}
}
