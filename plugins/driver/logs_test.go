//go:build unix

package driver

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func loggedTask(t *testing.T, maxFiles int, maxBytes int64) *Task {
	dir := filepath.Join(t.TempDir(), "logs")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return &Task{Name: "web", Logs: Logs{Dir: dir, MaxFiles: maxFiles, MaxFileBytes: maxBytes}}
}

// write is one run of the task.
func write(t *testing.T, task *Task, parts ...string) {
	t.Helper()
	w, err := task.OpenLog("stdout")
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	for _, part := range parts {
		if _, err := io.WriteString(w, part); err != nil {
			t.Fatal(err)
		}
	}
}

func files(task *Task) map[string]string {
	found := map[string]string{}
	entries, _ := os.ReadDir(task.Logs.Dir)
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(task.Logs.Dir, entry.Name()))
		found[strings.TrimPrefix(entry.Name(), "web.stdout.")] = string(text)
	}
	return found
}

func TestLogsRotateBetweenLinesAndContinueAcrossRuns(t *testing.T) {
	task := loggedTask(t, 4, 10)
	write(t, task, "dropped..\n", "one\ntwo\nthree\n")
	write(t, task, "4\n", "longer than a file\n")
	want := map[string]string{"1": "one\ntwo\n", "2": "three\n4\n", "3": "longer tha", "4": "n a file\n"}
	if diff := cmp.Diff(want, files(task)); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}

func TestLogsLoseNothingAndKeepTheirSize(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		task := loggedTask(t, 1000, 1+random.Int64N(60))
		var parts []string
		for i := range 20 {
			parts = append(parts, strings.Repeat(strconv.Itoa(i), random.IntN(8))+strings.Repeat("\n", random.IntN(2)))
		}
		write(t, task, parts...)
		found, all := files(task), ""
		for i := range len(found) {
			text := found[strconv.Itoa(i)]
			if all += text; int64(len(text)) > task.Logs.MaxFileBytes {
				t.Fatalf("seed %d: file %d has %d bytes", seed, i, len(text))
			}
		}
		if want := strings.Join(parts, ""); all != want {
			t.Fatalf("seed %d: got %q, want %q", seed, all, want)
		}
	}
}

func TestLinesStayWholeHoweverTheyArrive(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		task := loggedTask(t, 1000, 80+random.Int64N(200))
		var all string
		for range 200 {
			all += strings.Repeat("x", random.IntN(10)) + "\n"
		}
		// Each run is a supervisor that takes over, perhaps within a line.
		for rest := all; rest != ""; {
			var parts []string
			for i := 0; i < 5 && rest != ""; i++ {
				size := min(1+random.IntN(40), len(rest))
				parts, rest = append(parts, rest[:size]), rest[size:]
			}
			write(t, task, parts...)
		}
		found, joined := files(task), ""
		for i := range len(found) {
			text := found[strconv.Itoa(i)]
			if !strings.HasSuffix(text, "\n") || int64(len(text)) > task.Logs.MaxFileBytes {
				t.Fatalf("seed %d: file %d of at most %d bytes is %q", seed, i, task.Logs.MaxFileBytes, text)
			}
			joined += text
		}
		if joined != all {
			t.Fatalf("seed %d: got %q, want %q", seed, joined, all)
		}
	}
}

func TestATaskCannotRedirectItsLogs(t *testing.T) {
	outside := t.TempDir()
	for name, plant := range map[string]func(dir, file string) error{
		"a link as the file": func(_, file string) error { return os.Symlink(filepath.Join(outside, "victim"), file) },
		"a FIFO as the file": func(_, file string) error { return syscall.Mkfifo(file, 0o600) },
		"a link to a file below the folder": func(dir, file string) error {
			below := filepath.Join(dir, "below")
			return errors.Join(os.Mkdir(below, 0o755), os.WriteFile(filepath.Join(below, "closed"), nil, 0o600), os.Symlink("below/closed", file))
		},
		"a link to a new file": func(_, file string) error { return os.Symlink("new", file) },
		"a link as the folder": func(dir, _ string) error {
			_ = os.Remove(dir)
			return os.Symlink(outside, dir)
		},
	} {
		task := loggedTask(t, 2, 10)
		if err := plant(task.Logs.Dir, filepath.Join(task.Logs.Dir, "web.stdout.0")); err != nil {
			t.Fatal(err)
		}
		if _, err := task.OpenLog("stdout"); err == nil {
			t.Errorf("%s was opened", name)
		}
	}
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		t.Errorf("%s was made outside the allocation", made[0].Name())
	}
}
