package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/alloc"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// allocation is a job's nodes, while it runs.
type allocation struct {
	client  *api.Client
	members []model.MemberRun
	// first is the ID of the first member's allocation, on which steps are recorded.
	jobID, first string
	held         holding
	// env has Slurm's variables for the job, if the caller's own environment lacks them.
	env map[string]string
	// anothers is set if the job belongs to somebody other than the caller, who is then an administrator.
	anothers bool
	// lease is set if this program made the job, and holds it.
	lease *lease
	// asJob is set if client has the job's own identity.
	asJob bool
	// strays is set once a command may still run on a node that could not be told to kill it.
	strays atomic.Bool
}

// holding is what a job has on each node. cpus is zero if that is not known.
type holding struct{ cpus, gpus, memoryMB int }

func allocationOf(client *api.Client, job *model.JobProgress, members []model.MemberRun) *allocation {
	cpus, _ := strconv.Atoi(job.Meta[metaCPUs]) // only Slurm's commands note it
	return &allocation{
		client: client, members: members, jobID: job.ID, first: members[0].AllocID,
		held: holding{cpus: cpus, gpus: deviceKinds(job.Devices)[model.DeviceTypeGPU], memoryMB: job.MemoryMB},
	}
}

// variable returns one of Slurm's for the job.
func (a *allocation) variable(name string) string { return cmp.Or(a.env[name], os.Getenv(name)) }

func (a *allocation) nodeNames() (names []string) {
	for _, member := range a.members {
		names = append(names, member.NodeName)
	}
	return names
}

// identify adds the variables that say which job this is.
func (a *allocation) identify(number uint64) {
	id, nodes := strconv.FormatUint(number, 10), compressHosts(a.nodeNames())
	maps.Copy(a.env, map[string]string{
		"SLURM_JOB_ID": id, "SLURM_JOBID": id, "SLURM_JOB_NODELIST": nodes, "SLURM_NODELIST": nodes, "SLURM_JOB_USER": localUser(),
	})
}

// runScript runs some bash inside a member's task, and returns what it printed.
func runScript(ctx context.Context, client alloc.Executor, allocID, input, script string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	code, err := client.Exec(ctx, api.Exec{
		AllocID: allocID, Task: submit.TaskName, Command: inBash(script, args...),
		Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr,
	})
	if err == nil && code != 0 {
		err = fmt.Errorf("exit status %d: %s", code, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(stdout.String()), err
}

// signal sends a signal, on every node, to the processes whose pid files match the pattern.
func (a *allocation) signal(ctx context.Context, name, pattern string) error {
	return a.onEachNode(func(allocID string) error {
		_, err := runScript(ctx, a.client, allocID, "", signalFunction+`signal "$1" "$2" || true`, name, pattern)
		return err
	})
}

// signalStep is signal for the tasks of one step. After SIGTERM, those that have yet to start do not.
// It waits for a node that cannot be reached, and signals each once.
func (a *allocation) signalStep(ctx context.Context, name, step string) error {
	const script = `[[ $1 != TERM ]] || : >"$NOMAD_SECRETS_DIR/step.$2.ending"; signal "$1" "step.$2.*" || true`
	return a.onEachNode(func(allocID string) error {
		messenger := a.newRemote()
		messenger.patient = true
		_, err := runScript(ctx, messenger, allocID, "", signalFunction+script, name, step)
		return err
	})
}

// nodesAtOnce bounds the sessions that a signal opens. One after another, a large job's last nodes would hear late.
const nodesAtOnce = 64

func (a *allocation) onEachNode(do func(allocID string) error) error {
	var sessions errgroup.Group
	sessions.SetLimit(nodesAtOnce)
	for _, member := range a.members {
		sessions.Go(func() error { return do(member.AllocID) })
	}
	return sessions.Wait()
}

func isRunning(run model.MemberRun) bool {
	return run.Outcome == model.RunRunning && !run.Stopping && !run.Start.IsZero()
}

func allRunning(job *model.JobProgress) bool {
	return len(job.Runs) == job.Members && !slices.ContainsFunc(job.Runs, func(run model.MemberRun) bool { return !isRunning(run) })
}

// joinAllocation finds the nodes of a job that has been given some.
func (s *session) joinAllocation(ctx context.Context, text string) (*allocation, error) {
	inside := text == os.Getenv("SLURM_JOB_ID")
	if inside && (text == os.Getenv("NOMAD_MEMBER_NUMBER") || text == os.Getenv("NOMAD_JOB_NUMBER")) {
		return s.ownAllocation(ctx)
	}
	found, err := s.rowsOf(ctx, []string{text})
	if err != nil {
		return nil, err
	}
	if len(found) != 1 || found[0].state != running {
		return nil, fmt.Errorf("job %s is not one that is running", text)
	}
	r := found[0]
	if r.first().AllocID == "" {
		return nil, notYours(r)
	}
	a := allocationOf(s.API.InNamespace(r.job.Namespace), r.job, r.runs)
	if r.job.Indexes == "" && !allRunning(r.job) {
		a, err = awaitMembers(ctx, a.client, r.job.ID)
		if err != nil {
			return nil, err
		}
	}
	me, err := s.API.WhoAmI().Get(ctx)
	if err != nil {
		return nil, err
	}
	a.anothers = r.job.Owner != me.User || r.job.OwnerAccount != me.Account
	if !inside {
		a.env = map[string]string{
			"SLURM_JOB_NAME": r.job.Name, "SLURM_JOB_NUM_NODES": strconv.Itoa(len(a.members)), "SLURM_CPUS_ON_NODE": r.job.Meta[metaCPUs],
		}
		a.identify(r.number())
	}
	return a, nil
}

// ownAllocation returns that of the job inside which this program runs. A script has its job's identity,
// which may run steps in that job and nothing else, so compute nodes need not be trusted to vouch for users.
func (s *session) ownAllocation(ctx context.Context) (*allocation, error) {
	client, asJob := withJobIdentity(s.API.InNamespace(os.Getenv("NOMAD_NAMESPACE")))
	a, err := ownMembers(ctx, client, os.Getenv("NOMAD_JOB_ID"))
	if err != nil {
		return nil, err
	}
	a.asJob = asJob
	return a, nil
}

// withJobIdentity returns a client that has the token of the task in which this program runs, if there is one.
func withJobIdentity(client *api.Client) (_ *api.Client, found bool) {
	token, err := os.ReadFile(filepath.Join(os.Getenv("NOMAD_SECRETS_DIR"), "nomad_token"))
	if err != nil {
		return client, false
	}
	return client.WithToken(string(token)), true
}

func ownMembers(ctx context.Context, client *api.Client, job string) (*allocation, error) {
	if os.Getenv("NOMAD_GANG_RUN") != "" {
		return awaitMembers(ctx, client, job)
	}
	progress, err := client.Progress(job).With("alloc", os.Getenv("NOMAD_ALLOC_ID")).Get(ctx)
	if err != nil {
		return nil, err
	}
	if len(progress.Runs) == 0 {
		return nil, errJobEnded
	}
	return allocationOf(client, progress, progress.Runs), nil
}

var errJobEnded = errors.New("the job has ended")

// awaitMembers returns a job's allocation once all its nodes are ready. The script starts without waiting for that.
func awaitMembers(ctx context.Context, client *api.Client, id string) (*allocation, error) {
	isStopping := func(run model.MemberRun) bool { return run.Stopping }
	job, err := client.Progress(id).Until(ctx, func(job *model.JobProgress) bool {
		return allRunning(job) || job.Result != "" || slices.ContainsFunc(job.Runs, isStopping)
	})
	if err != nil {
		return nil, err
	}
	if !allRunning(job) {
		return nil, errJobEnded
	}
	return allocationOf(client, job, job.Runs), nil
}

var errBusy = errors.New("Requested nodes are busy") //nolint:staticcheck // tools look for Slurm's words

// withImmediate ends a wait for resources after the seconds of --immediate, if that is given.
func withImmediate(ctx context.Context, given settings) (context.Context, context.CancelFunc, error) {
	if !given.has("immediate") {
		return ctx, func() {}, nil
	}
	seconds, err := parseCount(cmp.Or(given["immediate"], "1"))
	if err != nil {
		return nil, nil, about("immediate", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(max(seconds, 1))*time.Second, errBusy)
	return ctx, cancel, nil
}

// notYours is the error for a job whose allocations the caller is not shown.
func notYours(r row) error { return fmt.Errorf("job %s belongs to %s", r.id(), r.user()) }

// queuedNotice is how long a job may wait before its user is told that it does.
const queuedNotice = time.Second

// allocate submits a job that only holds its nodes, and runs work once it has them. The job ends as work does.
func (s *submission) allocate(ctx context.Context, work func(context.Context, *allocation) (code int, _ error)) error {
	// Whoever gives up waiting must not be given the nodes an hour later.
	waiting, stopListening := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stopListening()
	waiting, stopWaiting, err := withImmediate(waiting, s.given)
	if err != nil {
		return err
	}
	defer stopWaiting()
	s.request.Command = bash[0]
	id, number, err := s.submit(ctx)
	if err != nil {
		return fmt.Errorf("Unable to allocate resources: %w", err) //nolint:staticcheck // tools look for Slurm's words
	}
	stop := func(cause error) error {
		_, err := s.client.StopJob(ctx, id, api.StopOptions{})
		return errors.Join(cause, err)
	}
	notice := time.AfterFunc(queuedNotice, func() { s.tell("job %d queued and waiting for resources", number) })
	job, err := awaitProgress(waiting, s.client, id, allRunning)
	waited := !notice.Stop()
	switch {
	case err != nil && errors.Is(context.Cause(waiting), errBusy):
		return stop(fmt.Errorf("Unable to allocate resources: %w", errBusy)) //nolint:staticcheck // tools look for Slurm's words
	case err != nil && waiting.Err() != nil:
		return stop(fmt.Errorf("job %d has left the queue", number))
	case err != nil:
		return stop(err)
	case job.Result != "":
		return fmt.Errorf(`job %d ended before it could be used; "nomad job status %[1]d" says why`, number)
	case waited:
		s.tell("job %d has been allocated resources", number)
	}
	stopListening()

	a := allocationOf(s.client, job, job.Runs)
	a.env = s.variables()
	a.env["SLURM_JOB_ACCOUNT"] = job.Namespace
	a.identify(number)
	holder := a.newRemote()
	dismiss, err := a.startShepherd(map[string]string{holder.id: a.first}, nil)
	if err != nil {
		return stop(err)
	}
	defer dismiss()
	a.lease = a.takeLease(ctx, holder)
	code, err := work(ctx, a)
	if err != nil {
		code = 1
	}
	if !a.lease.release(code) { // the job was ended from outside. If it was evicted, it would go back in line.
		if now, readErr := s.client.Job(id).Get(ctx); readErr == nil && now.Status != model.JobDead {
			err = stop(err)
		}
	}
	if err != nil {
		return err
	}
	return cli.Exit(code)
}

// tell is notef for what --quiet leaves out.
func (s *submission) tell(format string, args ...any) {
	if !s.given.has("quiet") {
		s.notef(format, args...)
	}
}

// lease is a session on a job's first node. The job lasts for as long as that does.
type lease struct {
	code  chan int
	ended chan struct{}

	ending sync.Once
	lasted bool
}

func (a *allocation) takeLease(ctx context.Context, holder remote) *lease {
	l := &lease{code: make(chan int, 1), ended: make(chan struct{})}
	input, feed := io.Pipe()
	go func() {
		defer feed.Close()
		_, _ = fmt.Fprintln(feed) // a session that has broken is noticed below
		_, _ = fmt.Fprintln(feed, <-l.code)
	}()
	go func() {
		defer close(l.ended)
		defer input.Close()
		// The task ends as soon as it has the code, and may take the session with it.
		_, _ = holder.Exec(ctx, api.Exec{AllocID: a.first, Task: submit.TaskName, Command: inBash(takeLease), Stdin: input})
	}()
	return l
}

// end has the job end with an exit code, unless it has been given one.
func (l *lease) end(code int) {
	l.ending.Do(func() {
		select {
		case <-l.ended:
		default:
			l.lasted = true
		}
		l.code <- code
	})
}

// release ends the job, and waits for that. It reports whether the lease had lasted until then.
func (l *lease) release(code int) bool {
	l.end(code)
	<-l.ended
	return l.lasted
}
