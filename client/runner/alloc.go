// Package runner runs one allocation: its folder and network, its tasks in the order
// of their lifecycle, their restarts, its services and its health.
//
// One lock guards an allocation and its tasks. Every change ends in [Alloc.advance],
// which decides what starts and stops next; each started task has one goroutine. What an allocation
// or a task needs in order to run is set up and torn down by the hooks that hooks.go lists.
//
// Invariants:
//   - A run is on disk before it starts, and its end before the driver forgets it. So a
//     restarted agent neither orphans a task nor repeats one that finished.
//   - A task that was told to stop never counts as having succeeded.
//   - An allocation is reported as ended only when it holds no process, port, device or volume.
//   - No task starts on a device, reserved core or port that another allocation here still holds.
//   - The end of Run's context leaves the tasks running.
package runner

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/artifact"
	"github.com/caravan-scheduler/nomad/client/connect"
	"github.com/caravan-scheduler/nomad/client/csi"
	"github.com/caravan-scheduler/nomad/client/devices"
	"github.com/caravan-scheduler/nomad/client/network"
	"github.com/caravan-scheduler/nomad/client/services"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/client/template"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Host is what the node lends to its allocations.
type Host struct {
	Logger  hclog.Logger
	Store   *state.Store
	Servers *nodeproto.Client
	// Node returns the node as it is now.
	Node func() *model.Node
	// Report has the allocation's Status sent, at once if urgent. It must not block.
	Report func(a *Alloc, urgent bool)
	// Local finds another allocation of this node, or returns nil.
	Local func(id string) *Alloc

	Drivers   map[string]driver.Driver
	CSI       *csi.Manager
	Devices   *devices.Manager
	Networks  *network.Manager
	Artifacts *artifact.Fetcher
	// Services holds the providers of service discovery, by the name that jobs use.
	Services map[string]services.Provider
	// Consul is nil unless it is configured. Vaults has those that are enabled, by name.
	Consul *consul.Client
	Vaults map[string]*vault.Client
	// ConsulRegistry is nil unless the node takes Consul services.
	ConsulRegistry *consul.Registry
	// Connect is nil with it.
	Connect *connect.Node
	// LogOutLater stores Consul tokens that [Host.LogOut] has left, and tries them again until they are gone.
	LogOutLater func(tokens []string) error
	// TaskAPI, unless nil, answers on each task's socket.
	TaskAPI http.Handler

	// AllocDir holds a folder for each allocation.
	AllocDir string
	// Env is what tasks inherit from the agent.
	Env       map[string]string
	Templates template.Policy
	// DeniedUsers lists, by driver, the accounts that tasks may not run as.
	DeniedUsers map[string][]string
	// SystemAccounts are those that a job may run as for its owner, although they are no person's.
	SystemAccounts []string
	// MaxPoststopDuration is how long a poststop task may take once its allocation is dismissed.
	MaxPoststopDuration time.Duration

	claims claims
}

// Alloc runs one allocation.
type Alloc struct {
	ID  string
	Dir allocdir.Dir

	host  *Host
	tasks []*task
	// confirmed is closed once the servers are known to still want the allocation.
	confirmed chan struct{}
	// takenUp is when this agent got the allocation.
	takenUp time.Time
	// settled is closed when every task is dead, and ended when all is cleaned up.
	settled, ended chan struct{}
	// killed ends when no delay or timeout is to be waited for any more.
	killed context.Context
	kill   context.CancelFunc
	// dismissed is closed when the allocation has been told to stop, or has failed. Something
	// may then be waiting for its room, so its poststop tasks get only so long.
	dismissed chan struct{}

	mu     sync.Mutex
	record *state.Alloc
	// launch starts a task's goroutine. It is nil until the allocation is set up.
	launch      func(*task)
	cancelSetup context.CancelFunc
	// cause is the event that tasks get as they are stopped, not before stopAt.
	cause  *model.TaskEvent
	stopAt time.Time
	health healthWatch
	// loggedOut is set once the Consul tokens are being destroyed, after which no new one may be kept.
	loggedOut bool
	activity  activityWatch

	// networkMu lets one task at a time make the network again. It is taken before mu.
	networkMu sync.Mutex
	// loggingIn lets one task or service at a time log in to Consul. It is taken before mu.
	loggingIn *semaphore.Weighted
}

// New prepares to run an allocation that the servers have just sent.
func New(host *Host, alloc *model.Allocation) *Alloc {
	record := &state.Alloc{Alloc: alloc, Tasks: map[string]*state.Task{}}
	for _, spec := range alloc.Group().Tasks {
		record.Tasks[spec.Name] = &state.Task{State: model.TaskState{
			State:  model.TaskPending,
			Events: []*model.TaskEvent{newEvent(model.EventReceived, "Task received by client")},
		}}
	}
	a := newAlloc(host, record)
	closeOnce(a.confirmed)
	return a
}

// Restore prepares to take up an allocation from before the agent restarted. Tasks
// that no longer run stay down until Update, since they may have been replaced meanwhile.
// The agent restores every stored allocation before it runs any.
func Restore(host *Host, record *state.Alloc) *Alloc {
	a := newAlloc(host, record)
	if record.Phase != state.Ended {
		a.restoreHooks()
	}
	return a
}

func newAlloc(host *Host, record *state.Alloc) *Alloc {
	a := &Alloc{
		ID:        record.Alloc.ID,
		Dir:       allocdir.Dir(allocdir.Dir(host.AllocDir).Path(record.Alloc.ID)),
		host:      host,
		record:    record,
		takenUp:   time.Now(),
		confirmed: make(chan struct{}),
		dismissed: make(chan struct{}),
		settled:   make(chan struct{}),
		ended:     make(chan struct{}),
		loggingIn: semaphore.NewWeighted(1),
	}
	a.killed, a.kill = context.WithCancel(context.Background())
	for _, spec := range record.Alloc.Group().Tasks {
		own := record.Tasks[spec.Name]
		a.tasks = append(a.tasks, &task{
			alloc: a, name: spec.Name, driver: host.Drivers[spec.Driver], record: own, stopping: own.State.Failed,
			revised: make(chan struct{}, 1), viewers: make(chan *viewer),
		})
	}
	if record.Phase == state.Stopping || !record.Alloc.Live() {
		close(a.dismissed)
	}
	if record.Phase == state.Ended {
		close(a.ended)
	}
	return a
}

// Run returns when the allocation has ended, or ctx has.
func (a *Alloc) Run(ctx context.Context) {
	if isClosed(a.ended) {
		return
	}
	setupErr := a.setUp(ctx)
	if ctx.Err() != nil {
		return
	}

	var running sync.WaitGroup
	a.change(func() {
		a.launch = func(t *task) { running.Go(func() { t.run(ctx) }) }
		a.begin(setupErr)
	})
	a.refreshHosts() // the servers may have spoken since the agent restarted
	select {
	case <-a.settled:
	case <-ctx.Done():
	}
	a.mu.Lock()
	a.launch = nil
	a.health.stop()
	a.mu.Unlock()
	running.Wait()
	if ctx.Err() != nil {
		return
	}

	a.tearDown(ctx)
	if ctx.Err() != nil {
		return // something may be left, which the next agent tears down
	}
	a.change(func() {
		a.record.Phase = state.Ended
		close(a.ended)
	})
}

// setUp makes what the tasks share.
func (a *Alloc) setUp(ctx context.Context) error {
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	a.mu.Lock()
	a.cancelSetup = cancel
	if a.record.Phase != state.Active {
		cancel()
	}
	a.mu.Unlock()
	return a.setUpHooks(ctx, wanted)
}

// tearDown frees what the drivers still hold, and then what the tasks shared.
func (a *Alloc) tearDown(ctx context.Context) {
	var err error
	for _, t := range a.tasks {
		err = errors.Join(err, t.destroy(ctx))
	}
	err = errors.Join(err, a.tearDownHooks(ctx))
	if err != nil && ctx.Err() == nil {
		a.host.Logger.Warn("cleaning up after an allocation", "alloc", a.ID, "error", err)
	}
}

func (a *Alloc) taskNames() (names []string) {
	for _, t := range a.tasks {
		names = append(names, t.name)
	}
	return names
}

func (a *Alloc) tellAll(kind model.TaskEventType, message string) {
	a.change(func() {
		for _, t := range a.tasks {
			t.add(newEvent(kind, message))
		}
	})
}

// change makes a change under the lock, acts on it, and has it stored and reported.
func (a *Alloc) change(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.record.Phase == state.Ended {
		return // its record may have been collected, and must not come back
	}
	before := a.outline()
	f()
	a.advance()
	a.host.Store.Put(a.ID, a.snapshot)
	a.host.Report(a, a.outline() != before)
}

func (a *Alloc) snapshot() *state.Alloc {
	a.mu.Lock()
	defer a.mu.Unlock()
	record := *a.record
	record.Tasks = maps.Clone(record.Tasks)
	for name, t := range record.Tasks {
		record.Tasks[name] = new(*t)
	}
	return &record
}

// Spec returns the allocation as the servers last sent it.
func (a *Alloc) Spec() *model.Allocation {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.record.Alloc
}

// Ended is closed when the allocation holds nothing but its folder.
func (a *Alloc) Ended() <-chan struct{} { return a.ended }

// Update takes the servers' latest word on the allocation.
func (a *Alloc) Update(alloc *model.Allocation) {
	defer a.refreshHosts()
	a.change(func() {
		old := a.record.Alloc
		if model.Value(alloc.Member).Roster == nil {
			alloc.Member = old.Member // its poststop tasks have yet to run
		}
		// A stopping allocation keeps its spec, since the job's latest may lack its group.
		if !alloc.Live() || alloc.Job == nil || alloc.Group() == nil {
			alloc.Job, alloc.SpecIndex = old.Job, old.SpecIndex
		}
		a.record.Alloc = alloc
		for _, t := range a.tasks {
			pace.Wake(t.revised)
		}
		if alloc.DeploymentID != old.DeploymentID && alloc.DeploymentID != "" {
			a.record.Healthy = nil
			a.health.restart()
		}
		if alloc.DesiredTransition.Kill {
			a.kill()
		}
		if !alloc.Live() {
			a.end(state.Stopping, nil)
		}
		a.announceAll()
		closeOnce(a.confirmed)
	})
}

// Confirm lets the tasks of a restored allocation start again without the servers' word.
func (a *Alloc) Confirm() {
	a.mu.Lock()
	defer a.mu.Unlock()
	closeOnce(a.confirmed)
}

// Stop ends the allocation on the node's own account.
func (a *Alloc) Stop(reason string) {
	a.change(func() {
		a.end(state.Stopping, newEvent(model.EventKilling, reason))
		closeOnce(a.confirmed)
	})
}

// Kill is Stop without delays, timeouts or poststop tasks.
func (a *Alloc) Kill(reason string) {
	a.kill()
	a.Stop(reason)
}

// Fail is Kill for an allocation that is itself to blame, so that its reschedule block applies.
func (a *Alloc) Fail(reason string) {
	a.change(func() {
		active := a.record.Phase == state.Active
		for _, t := range a.tasks {
			switch {
			case t.dead():
			case active && t.lifecycle() != model.HookPoststop:
				t.fail(newEvent(model.EventKilling, reason))
			default: // it was stopping anyway, and keeps its result
				t.add(newEvent(model.EventKilling, reason))
			}
		}
		a.kill()
		a.end(state.Finishing, nil)
	})
}

// Reconnected tells the servers of the allocation again, after they lost touch with the node.
func (a *Alloc) Reconnected() {
	a.change(func() {
		for _, t := range a.tasks {
			if !t.dead() {
				t.add(newEvent(model.EventReconnected, "Client reconnected"))
			}
		}
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// closeOnce needs the allocation's lock, or sole use of it.
func closeOnce(c chan struct{}) {
	if !isClosed(c) {
		close(c)
	}
}
