// Command exampledriver shows the driver SDK. Its driver, "timer", runs tasks that log a
// message and end after a while:
//
//	driver = "timer"
//	config {
//	  message  = "tea is brewing"
//	  duration = "3m"
//	}
//
// A task is a file that holds the time and manner of its end, so it outlives the plugin.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// tick is how soon Wait notices that a timer has ended.
const tick = 50 * time.Millisecond

func main() {
	plugins.ServeDriver("timer", func(setup plugins.Setup) (driver.Driver, error) {
		t := &timer{dir: setup.StateDir}
		return t, plugins.Decode(setup.Config, t)
	})
}

type timer struct {
	// Prefix, from the agent's plugin block, comes before every message.
	Prefix string `json:"prefix"`

	dir string
}

func (*timer) Capabilities() driver.Capabilities {
	return driver.Capabilities{Isolation: driver.IsolationNone}
}

func (*timer) Fingerprint(context.Context) model.DriverInfo {
	return model.DriverInfo{Detected: true, Healthy: true, HealthDescription: "Healthy"}
}

func (t *timer) Start(_ context.Context, task *driver.Task, progress func(string)) (driver.Handle, error) {
	h := driver.Handle{ID: task.ID}
	var config struct {
		Message  string `json:"message"`
		Duration string `json:"duration"`
	}
	if err := plugins.Decode(task.Config, &config); err != nil {
		return h, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	duration, err := time.ParseDuration(config.Duration)
	if err != nil {
		return h, fmt.Errorf("%w: duration: %w", driver.ErrInvalid, err)
	}
	stdout, err := task.OpenLog("stdout")
	if err != nil {
		return h, err
	}
	defer stdout.Close()
	if _, err := fmt.Fprintln(stdout, t.Prefix+config.Message); err != nil {
		return h, err
	}
	progress("Timer set to " + duration.String())
	return h, t.save(h, driver.Exit{At: time.Now().Add(duration)})
}

func (t *timer) save(h driver.Handle, exit driver.Exit) error {
	text, err := json.Marshal(exit)
	if err != nil {
		return err
	}
	path := filepath.Join(t.dir, h.ID)
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (t *timer) load(h driver.Handle) (exit driver.Exit, ended bool, err error) {
	text, err := os.ReadFile(filepath.Join(t.dir, h.ID))
	if errors.Is(err, fs.ErrNotExist) {
		err = driver.ErrNotFound
	} else if err == nil {
		err = json.Unmarshal(text, &exit)
	}
	return exit, !exit.At.After(time.Now()), err
}

func (t *timer) Recover(_ context.Context, h driver.Handle) error {
	_, _, err := t.load(h)
	return err
}

func (t *timer) Wait(ctx context.Context, h driver.Handle) (driver.Exit, error) {
	for {
		if exit, ended, err := t.load(h); ended || err != nil {
			return exit, err
		}
		select {
		case <-time.After(tick):
		case <-ctx.Done():
			return driver.Exit{}, ctx.Err()
		}
	}
}

func (t *timer) Stop(_ context.Context, h driver.Handle, _ string, _ time.Duration) error {
	if _, ended, err := t.load(h); ended || err != nil {
		return err
	}
	return t.save(h, driver.Exit{Code: 1, At: time.Now()})
}

func (t *timer) Stats(_ context.Context, h driver.Handle) (driver.Usage, error) {
	_, ended, err := t.load(h)
	if ended && err == nil {
		err = driver.ErrNotRunning
	}
	return driver.Usage{At: time.Now()}, err
}

func (*timer) Signal(context.Context, driver.Handle, string) error {
	return errors.New("a timer takes no signals")
}

func (*timer) Exec(context.Context, driver.Handle, driver.Command) (int, error) {
	return 0, errors.New("a timer runs no commands")
}

func (t *timer) Destroy(_ context.Context, h driver.Handle) error {
	return os.RemoveAll(filepath.Join(t.dir, h.ID))
}
