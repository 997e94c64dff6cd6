//go:build linux

package drivers_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestRawExecKeepsALastingTerminal(t *testing.T) {
	testLastingTerminal(t, newNode(t, "raw_exec", object{"no_cgroups": true}))
}

// testLastingTerminal checks what the drivers whose commands the supervisor runs promise of a shell.
func testLastingTerminal(t *testing.T, n *node) {
	// attach types a line, and returns what is shown and the code that the shell ends with.
	attach := func(ctx context.Context, r *run, line string) (*logBuffer, <-chan int) {
		screen, ended := new(logBuffer), make(chan int, 1)
		cmd := driver.Command{Args: []string{"/bin/sh"}, TTY: true, Lasting: true, Stdin: strings.NewReader(line + "\n"), Stdout: screen, Stderr: io.Discard}
		go func() {
			code, _ := n.Exec(ctx, r.h, cmd) // a failure shows as the wrong code
			ended <- code
		}()
		return screen, ended
	}

	r := n.start(n.task(pause("never")))
	ctx, disconnect := context.WithCancel(t.Context())
	screen, ended := attach(ctx, r, "word=kept; echo $word-before; "+pause("go")+"echo $word-meanwhile; touch $SHARED/written")
	eventually(t, "the shell to answer", func() bool { return strings.Contains(screen.String(), "kept-before") })
	disconnect()
	<-ended
	n.set.Close()
	r.resume("go")
	eventually(t, "the shell to go on without an agent", func() bool {
		_, err := os.Stat(filepath.Join(r.AllocDir, "written"))
		return err == nil
	})

	n.open()
	must(t, n.Recover(t.Context(), r.h))
	screen, ended = attach(t.Context(), r, "echo $word-after; exit 3")
	equal(t, "the shell's code", <-ended, 3)
	for _, want := range []string{"kept-meanwhile", "kept-after"} {
		if !strings.Contains(screen.String(), want) {
			t.Errorf("the screen lacks %q:\n%s", want, screen)
		}
	}

	t.Log("it ends with its task")
	r, mark := n.start(n.task(pause("end"))), newMark()
	_, ended = attach(t.Context(), r, "sleep "+mark)
	eventually(t, "its program to start", func() bool { return sleepers(mark) == 1 })
	r.resume("end")
	r.wait()
	<-ended
	eventually(t, "its program to end", func() bool { return sleepers(mark) == 0 })
}
