//go:build unix

package variable

import (
	"bufio"
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/command/cli"
)

func TestAShellsChildrenGetTheirTimeToStop(t *testing.T) {
	// With files for its streams, as in a terminal, nothing waits for a child to close them.
	output, stream, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	const script = `sh -c 'trap "sleep 0.2; echo cleaned; exit" TERM; echo up; while :; do sleep 0.05; done' 2>/dev/null; true`
	ctx, lose := context.WithCancel(t.Context())
	defer lose()
	go func() {
		defer stream.Close()
		call := &cli.Call{Streams: cli.Streams{Stdout: stream, Stderr: stream}}
		_ = runChild(ctx, call, []string{"/bin/sh", "-c", script}, 10*time.Second) // the output shows how it went
	}()

	lines := bufio.NewReader(output)
	if line, err := lines.ReadString('\n'); line != "up\n" {
		t.Fatalf("the command began with %q, %v", line, err)
	}
	lose()
	if rest, err := io.ReadAll(lines); string(rest) != "cleaned\n" {
		t.Errorf("after SIGTERM the child wrote %q, %v; want it to have cleaned up", rest, err)
	}
}
