// Package driver defines what runs tasks on a node. The built-in drivers implement
// [Driver] inside the agent; any other program can, by calling plugins.ServeDriver from a
// binary in the agent's plugin_dir.
//
// Invariants:
//   - A task outlives the agent and the driver: its [Handle] is enough to find it again.
//   - Every method may be called concurrently, for one task or many.
//   - A context that ends abandons the call and leaves a started task alone.
package driver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Errors that callers tell apart with [errors.Is], also across a plugin's process boundary.
var (
	// ErrNotFound means that the driver knows no such task.
	ErrNotFound = errors.New("task not found")
	// ErrNotRunning means that the task has ended. For Stats it is an ordinary end, not a fault.
	ErrNotRunning = errors.New("task is not running")
	// ErrInvalid marks a request, such as a task or a signal, that this node will never accept.
	ErrInvalid = errors.New("refused by the driver")
)

// Driver starts tasks of one kind and controls them.
type Driver interface {
	// Capabilities never change while the agent runs.
	Capabilities() Capabilities
	// Fingerprint says whether the driver works now. The agent asks periodically, and
	// sets UpdateTime itself. Attributes have their full names: "driver.docker.version".
	Fingerprint(ctx context.Context) model.DriverInfo

	// Start returns once the task runs. It reports slow steps, such as a download, to
	// progress, whose messages become task events. A failed Start leaves nothing behind.
	Start(ctx context.Context, task *Task, progress func(message string)) (Handle, error)

	Controller
}

// Controller is the part of a [Driver] that deals with tasks once they have started.
type Controller interface {
	// Recover takes back a task that was started before the agent or the driver restarted.
	// It also succeeds for a task that has ended since, whose result Wait then gives.
	Recover(ctx context.Context, h Handle) error
	// Wait blocks until the task has ended and its output is in the log files. It gives
	// the same result every time, until Destroy.
	Wait(ctx context.Context, h Handle) (Exit, error)
	// Stop sends the signal ("" for the driver's default), kills all that is left of the
	// task after the timeout, and returns when it has ended. An ended task is no error.
	Stop(ctx context.Context, h Handle, signal string, timeout time.Duration) error
	// Signal sends a signal, named as in "SIGHUP", to the task's main process.
	Signal(ctx context.Context, h Handle, signal string) error
	// Stats reads the task's counters once.
	Stats(ctx context.Context, h Handle) (Usage, error)
	// Exec runs a command as if it were part of the task, and returns its exit code once
	// its output has been written. The command is killed if ctx ends.
	Exec(ctx context.Context, h Handle, cmd Command) (exitCode int, err error)
	// Destroy kills the task if it still runs, and frees all that the driver holds for
	// it. Every started task needs it. An unknown task is no error. After a Start that was
	// cut short, the handle has only its ID.
	Destroy(ctx context.Context, h Handle) error
}

// NetworkOwner is a driver whose tasks can join only a network namespace of its own
// making. A group in bridge mode with such a task gets its namespace here; the agent then
// configures it, and passes it to every task of the group.
type NetworkOwner interface {
	// CreateNetwork returns the allocation's namespace, making it if there is none.
	CreateNetwork(ctx context.Context, allocID, hostname string) (*Network, error)
	// DestroyNetwork removes the allocation's namespace, if there is one.
	DestroyNetwork(ctx context.Context, allocID string) error
}

// Isolation says what a driver's tasks see of the host's files.
type Isolation string

// The kinds of isolation. Under all but IsolationNone a task finds its folders at
// /alloc, /local and /secrets, and its environment must say so.
const (
	IsolationNone   Isolation = "none"
	IsolationChroot Isolation = "chroot"
	// IsolationImage tasks inherit none of the agent's environment, not even PATH.
	IsolationImage Isolation = "image"
)

// Capabilities is what the agent must know to prepare a task for a driver.
type Capabilities struct {
	Isolation Isolation
	// Mounts is true if the driver honours Task.Mounts.
	Mounts bool
	// Resumes is true if the driver holds [Command.Resumable] commands where they outlive the agent. Otherwise the agent holds them.
	Resumes bool `json:",omitempty"`
	// DefaultUser is the host's account for a task that names none, unless that is the agent's own.
	DefaultUser string `json:",omitempty"`
}

// Handle identifies a started task. The agent stores it as it is.
type Handle struct {
	// ID is the task's ID.
	ID string
	// State is the driver's own.
	State json.RawMessage `json:",omitempty"`
	// IP is the task's own address if the driver gave it one, for address_mode "driver".
	IP string `json:",omitempty"`
	// Ports maps port labels to the ports at IP.
	Ports map[string]int `json:",omitempty"`
	// Advertise is true if address_mode "auto" should choose IP.
	Advertise bool `json:",omitempty"`
}

// Exit is how a task ended.
type Exit struct {
	// Code is 128 plus the signal's number if a signal ended the task.
	Code      int
	Signal    int
	OOMKilled bool
	// Lost is true if the task is gone and has no status of its own: nothing recorded it, or
	// what ran the task cut it short. Code is then -1.
	Lost bool
	// Reason says why the task was lost, if that is known.
	Reason string `json:",omitempty"`
	// OutputError says why some of the task's output is missing from its logs, if any is.
	OutputError string `json:",omitempty"`
	At          time.Time
}

// Successful reports whether the task is known to have ended well.
func (e Exit) Successful() bool { return e.Code == 0 && !e.OOMKilled && !e.Lost }

// Usage is what a task uses. Times count from its start, so that rates come from two
// readings. What a driver cannot measure is zero.
type Usage struct {
	At time.Time

	RSSBytes, CacheBytes, SwapBytes uint64
	// MemoryBytes is all that counts against the task's limit, MaxMemoryBytes its peak.
	MemoryBytes, MaxMemoryBytes uint64

	UserTime, SystemTime, ThrottledTime time.Duration
	ThrottledPeriods                    uint64
}

// Command is a program to run inside a task.
type Command struct {
	Args []string
	// TTY gives the command a terminal, all of whose output goes to Stdout.
	TTY bool
	// Lasting marks the command of the task's terminal block, which has TTY. A driver that can should keep
	// it running when Exec's context ends, as when the agent restarts, and join it at the next such call.
	Lasting bool `json:",omitempty"`
	// Resumable is set only for a driver with [Capabilities.Resumes]. Stdin and Stdout are then a connection in the
	// protocol of resumable commands, and the command outlives it. Caller names who may connect to it again.
	Resumable bool   `json:",omitempty"`
	Caller    string `json:",omitempty"`
	// Stdin may be nil. A read of it may still be pending when Exec returns.
	Stdin          io.Reader           `json:"-"`
	Stdout, Stderr io.Writer           `json:"-"`
	Resize         <-chan TerminalSize `json:"-"`
}

// TerminalSize is the size of a terminal in characters.
type TerminalSize struct{ Height, Width uint16 }

// OnResize calls apply with each new size of the terminal, until ctx ends.
func (c Command) OnResize(ctx context.Context, apply func(TerminalSize)) {
	for {
		select {
		case size, open := <-c.Resize:
			if !open {
				return
			}
			apply(size)
		case <-ctx.Done():
			return
		}
	}
}
