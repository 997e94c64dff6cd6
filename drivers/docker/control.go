//go:build linux

package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// logsTimeout bounds the wait for the last output of a container that has ended. Copying all that
// the daemon keeps by default takes under a minute.
const logsTimeout = 10 * time.Minute

// Recover implements [driver.Driver]. It succeeds while the daemon is down, since the
// container may well be running; Wait finds out.
func (d *Driver) Recover(ctx context.Context, h driver.Handle) error {
	c, err := d.find(ctx, h)
	if err == nil && c.State.Status == container.StateCreated {
		return errors.Join(fmt.Errorf("%w: its container never started", driver.ErrNotFound), d.destroy(ctx, h, true))
	}
	if errors.Is(err, driver.ErrNotFound) {
		return err
	}
	d.track(h.ID, true)
	return ctx.Err()
}

// Wait implements [driver.Driver]. It outlasts a restart of the daemon.
func (d *Driver) Wait(ctx context.Context, h driver.Handle) (driver.Exit, error) {
	for pause := time.Duration(0); pace.Sleep(ctx, pause); {
		c, err := d.find(ctx, h)
		switch {
		case errors.Is(err, driver.ErrNotFound), err == nil && c.State.Status == container.StateCreated:
			return driver.Exit{Code: -1, Lost: true, At: time.Now()}, nil
		case err == nil && !c.State.Running:
			var exit driver.Exit
			if exit, err = d.judgeExit(ctx, h, c); err == nil {
				return exit, nil
			}
		case err == nil:
			waiting := d.docker().ContainerWait(ctx, c.ID, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
			select {
			case <-waiting.Result:
			case err = <-waiting.Error:
			}
		}
		if err != nil && pause == 0 && ctx.Err() == nil {
			d.log.Warn("lost touch with the daemon; waiting for it", "task", h.ID, "error", err)
		}
		pause = 0
		if err != nil {
			pause = engine.Retry
		}
	}
	return driver.Exit{}, ctx.Err()
}

// judgeExit says how a container ended, once its output is in the log files. The supervisor knows
// best whether the daemon cut it short, having seen the end even if no agent ran then.
func (d *Driver) judgeExit(ctx context.Context, h driver.Handle, c container.InspectResponse) (driver.Exit, error) {
	patient, cancel := context.WithTimeout(ctx, logsTimeout)
	defer cancel()
	seen, err := d.logs.Wait(patient, driver.Handle{ID: h.ID})
	if ctx.Err() != nil {
		return driver.Exit{}, ctx.Err()
	}
	if err != nil && !errors.Is(err, driver.ErrNotFound) {
		seen.OutputError = "waiting for the last of it: " + err.Error()
	}
	interrupted := seen.Reason != ""
	if witnessed := err == nil && (!seen.Lost || interrupted); !witnessed {
		if interrupted, err = d.config.Interrupted(ctx, c); err != nil {
			return driver.Exit{}, err
		}
	}

	exit := exitOf(c.State)
	if interrupted && !exit.OOMKilled {
		exit = engine.InterruptedExit(exit.At)
	}
	exit.OutputError = seen.OutputError
	return exit, nil
}

func exitOf(state *container.State) driver.Exit {
	at, err := time.Parse(time.RFC3339Nano, state.FinishedAt)
	if err != nil {
		at = time.Now()
	}
	return driver.Exit{Code: state.ExitCode, OOMKilled: state.OOMKilled && state.ExitCode != 0, At: at}
}

// Stop implements [driver.Driver]. The default signal is the image's, or SIGTERM.
func (d *Driver) Stop(ctx context.Context, h driver.Handle, signal string, timeout time.Duration) error {
	c, err := d.find(ctx, h)
	if err != nil {
		return err
	}
	// The daemon's own stop call ignores a choice of signal before API 1.42.
	if d.kill(ctx, c.ID, cmp.Or(signal, c.Config.StopSignal, "SIGTERM")) == nil {
		patient, cancel := context.WithTimeout(ctx, timeout)
		_, _ = d.Wait(patient, h)
		cancel()
	}
	if err := d.kill(ctx, c.ID, "SIGKILL"); err != nil && !errors.Is(err, driver.ErrNotRunning) {
		return err
	}
	_, err = d.Wait(ctx, h)
	return err
}

// Signal implements [driver.Driver].
func (d *Driver) Signal(ctx context.Context, h driver.Handle, signal string) error {
	number, err := supervisor.ParseSignal(signal)
	if err != nil {
		return err
	}
	c, err := d.find(ctx, h)
	if err != nil {
		return err
	}
	return d.kill(ctx, c.ID, strconv.Itoa(int(number)))
}

func (d *Driver) kill(ctx context.Context, id, signal string) error {
	_, err := d.docker().ContainerKill(ctx, id, client.ContainerKillOptions{Signal: signal})
	return d.unlessEnded(ctx, id, err)
}

// unlessEnded tells a real failure from a call that lost a race with the container's end.
func (d *Driver) unlessEnded(ctx context.Context, id string, err error) error {
	if err == nil {
		return nil
	}
	if c, inspectErr := d.inspect(ctx, id); errdefs.IsNotFound(inspectErr) || inspectErr == nil && !c.State.Running {
		return driver.ErrNotRunning
	}
	return err
}

func (d *Driver) findRunning(ctx context.Context, h driver.Handle) (id string, err error) {
	c, err := d.find(ctx, h)
	if errors.Is(err, driver.ErrNotFound) || err == nil && !c.State.Running {
		err = driver.ErrNotRunning
	}
	return c.ID, err
}

// Stats implements [driver.Driver].
func (d *Driver) Stats(ctx context.Context, h driver.Handle) (driver.Usage, error) {
	id, err := d.findRunning(ctx, h)
	if err != nil {
		return driver.Usage{}, err
	}
	var stats container.StatsResponse
	reply, err := d.docker().ContainerStats(ctx, id, client.ContainerStatsOptions{})
	if err == nil {
		defer reply.Body.Close()
		err = json.NewDecoder(reply.Body).Decode(&stats)
	}
	if err != nil {
		return driver.Usage{}, d.unlessEnded(ctx, id, fmt.Errorf("reading the container's statistics: %w", err))
	}
	if stats.Read.IsZero() { // the daemon's answer for a container that has ended
		return driver.Usage{}, driver.ErrNotRunning
	}
	memory, cpu := stats.MemoryStats, stats.CPUStats
	return driver.Usage{
		At:               stats.Read,
		RSSBytes:         max(memory.Stats["rss"], memory.Stats["anon"]), // cgroup v1's name and v2's
		CacheBytes:       max(memory.Stats["cache"], memory.Stats["file"]),
		SwapBytes:        memory.Stats["swap"],
		MemoryBytes:      memory.Usage,
		MaxMemoryBytes:   memory.MaxUsage,
		UserTime:         time.Duration(cpu.CPUUsage.UsageInUsermode),
		SystemTime:       time.Duration(cpu.CPUUsage.UsageInKernelmode),
		ThrottledTime:    time.Duration(cpu.ThrottlingData.ThrottledTime),
		ThrottledPeriods: cpu.ThrottlingData.ThrottledPeriods,
	}, nil
}

// Exec implements [driver.Driver].
func (d *Driver) Exec(ctx context.Context, h driver.Handle, cmd driver.Command) (int, error) {
	id, err := d.findRunning(ctx, h)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	created, err := d.docker().ExecCreate(ctx, id, client.ExecCreateOptions{
		Cmd: cmd.Args, TTY: cmd.TTY, AttachStdin: cmd.Stdin != nil, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return 0, d.unlessEnded(ctx, id, err)
	}
	session, err := d.docker().ExecAttach(ctx, created.ID, client.ExecAttachOptions{TTY: cmd.TTY})
	if err != nil {
		return 0, d.unlessEnded(ctx, id, err)
	}
	context.AfterFunc(ctx, session.Close)
	if cmd.Stdin != nil {
		go func() {
			_, _ = io.Copy(session.Conn, cmd.Stdin) // a command need not read its input
			if cmd.TTY {
				_, _ = session.Conn.Write([]byte{0x04}) // Ctrl-D: closing would cut off its output
			} else {
				_ = session.CloseWrite()
			}
		}()
	}
	go cmd.OnResize(ctx, func(size driver.TerminalSize) {
		// This fails only once the command has ended.
		_, _ = d.docker().ExecResize(ctx, created.ID, client.ExecResizeOptions{Height: uint(size.Height), Width: uint(size.Width)})
	})

	err = engine.Demultiplex(cmd.Stdout, cmd.Stderr, session.Reader, cmd.TTY)
	// The output ends a moment before the daemon has the exit code.
	for pause := time.Duration(0); err == nil && pace.Sleep(ctx, pause); pause = min(2*pause+time.Millisecond, engine.Retry) {
		var result client.ExecInspectResult
		if result, err = d.docker().ExecInspect(ctx, created.ID, client.ExecInspectOptions{}); err == nil && !result.Running {
			return result.ExitCode, nil
		}
	}
	d.killCommand(context.WithoutCancel(ctx), id, created.ID)
	return 0, cmp.Or(ctx.Err(), err)
}

// killCommand does what the API has no call for, where the container's processes are in our reach.
func (d *Driver) killCommand(ctx context.Context, containerID, execID string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	result, err := d.docker().ExecInspect(ctx, execID, client.ExecInspectOptions{})
	if err != nil || !result.Running {
		return
	}
	// With a daemon elsewhere, this pid is a stranger's.
	if groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", result.PID)); strings.Contains(string(groups), containerID) {
		_ = syscall.Kill(-result.PID, syscall.SIGKILL) // it leads its process group
	}
}

// Destroy implements [driver.Driver].
func (d *Driver) Destroy(ctx context.Context, h driver.Handle) error {
	return d.destroy(ctx, h, d.config.GC.Container)
}

func (d *Driver) destroy(ctx context.Context, h driver.Handle, remove bool) error {
	defer d.track(h.ID, false)
	c, err := d.find(ctx, h)
	switch {
	case errors.Is(err, driver.ErrNotFound):
		err = nil
	case err != nil:
	case remove:
		d.imageUsed(c.Image)
		err = d.remove(ctx, c.ID)
	case c.State.Running:
		err = d.Stop(ctx, h, "SIGKILL", 0)
	}
	return errors.Join(err, d.logs.Destroy(ctx, driver.Handle{ID: h.ID}), os.RemoveAll(d.runDir(h.ID)), unmountPins(d.pinDir(h.ID)))
}
