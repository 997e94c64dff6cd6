//go:build linux

package supervisor

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// follow copies a Docker container's output to its log files, from a time on. The task ends,
// with no exit code of its own, when the container has ended and all of it is copied.
func (t *task) follow(since time.Time) error {
	stdout, err := t.Spec.OpenLog("stdout")
	if err != nil {
		return err
	}
	stderr, err := t.Spec.OpenLog("stderr")
	if err != nil {
		return errors.Join(err, stdout.Close())
	}
	var ctx context.Context
	ctx, t.unfollow = context.WithCancel(context.Background())
	t.supervise(func() driver.Exit {
		err := t.Spec.Docker.CopyOutput(ctx, since, lossyWriter{t, stdout}, lossyWriter{t, stderr})
		if err = errors.Join(err, stdout.Close(), stderr.Close()); err != nil && ctx.Err() == nil {
			t.dropped(err)
		}
		return driver.Exit{At: time.Now()}
	})
	return nil
}

// lastOutput returns when the task's logs were last written to, or zero if they are empty.
func (t *task) lastOutput() (last time.Time) {
	entries, _ := os.ReadDir(t.Spec.Logs.Dir) // opening the logs will say what is wrong
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), t.Spec.Name+".std") && info.Size() > 0 && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}
