//go:build linux

package e2e

import (
	"context"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestAShellOutlastsItsAgent(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true})
	a.Submit(harness.Job{ID: "shell", Task: "terminal {\ncommand = [\"/bin/sh\"]\ngrace = \"10m\"\n}"})
	id := a.AwaitAllocs("shell", model.ClientRunning, 1)[0].ID
	typeLine := func(ctx context.Context, line string) (int, error) {
		return a.API.Exec(ctx, api.Exec{
			AllocID: id, Task: "main", Attach: true, TTY: true, Stdin: strings.NewReader(line + "\n"), Stdout: io.Discard, Stderr: io.Discard,
		})
	}
	detached := make(chan error, 1)
	go func() {
		_, err := typeLine(t.Context(), "kept=7; printf started >"+a.Out("shell"))
		detached <- err
	}()
	a.AwaitOut("shell", "started")
	a.Restart(syscall.SIGTERM)
	<-detached

	code := 0
	harness.Eventually(t, "the node to take an attachment", func() (err error) {
		code, err = typeLine(t.Context(), "exit ${kept:-1}")
		return err
	})
	if code != 7 {
		t.Errorf("the shell exited with %d, so it had lost its variable", code)
	}
}
