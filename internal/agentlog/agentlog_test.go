package agentlog

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

// contents returns the text of each file in dir, rotated ones first.
func contents(t *testing.T, dir string) (texts []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	return texts
}

// runOnce is an agent that starts at a time, logs a line and stops.
func runOnce(t *testing.T, cfg Config, at time.Time, line string) {
	t.Helper()
	file, err := openFile(cfg, func() time.Time { return at })
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := io.WriteString(file, line); err != nil {
		t.Fatal(err)
	}
}

func TestRestartAppendsAndCountsTheSize(t *testing.T) {
	dir := t.TempDir()
	for i := range 7 {
		runOnce(t, Config{LogFile: dir + "/", LogRotateBytes: 4, LogRotateMaxFiles: 2}, time.Now(), fmt.Sprintln(i))
	}
	if got, want := contents(t, dir), []string{"2\n3\n", "4\n5\n", "6\n"}; !slices.Equal(got, want) {
		t.Errorf("files = %q, want %q", got, want)
	}
}

func TestRestartCountsTheAge(t *testing.T) {
	for _, json := range []bool{false, true} {
		dir := t.TempDir()
		begun := time.Now().Add(-50 * time.Minute).In(time.FixedZone("", 5*3600+1800))
		var first strings.Builder
		hclog.New(&hclog.LoggerOptions{Output: &first, JSONFormat: json, TimeFn: func() time.Time { return begun }}).Info("first")
		cfg := Config{LogFile: filepath.Join(dir, "agent.log"), LogRotateDuration: time.Hour}
		runOnce(t, cfg, begun, first.String())
		runOnce(t, cfg, begun.Add(59*time.Minute), "young\n")
		runOnce(t, cfg, begun.Add(61*time.Minute), "old\n")
		if got, want := contents(t, dir), []string{first.String() + "young\n", "old\n"}; !slices.Equal(got, want) {
			t.Errorf("files = %q, want %q", got, want)
		}
	}
}

func TestSlowWatcherLosesLinesAndIsTold(t *testing.T) {
	var stdout strings.Builder
	log, err := Open(Config{LogLevel: "WARN"}, &stdout)
	if err != nil {
		t.Fatal(err)
	}
	watcher := log.Watch(t.Context(), hclog.Debug, false)
	for range watchBuffer + 3 {
		log.Named("part").Debug("detail")
	}
	if line, dropped := string(<-watcher.Lines()), watcher.Dropped(); !strings.Contains(line, "part: detail") || dropped != 3 || stdout.Len() > 0 {
		t.Errorf("watched %q, dropped %d, logged %q", line, dropped, stdout.String())
	}
}

func TestALineCanSayWhereItCameFrom(t *testing.T) {
	var out strings.Builder
	log, err := Open(Config{LogIncludeLocation: true}, &out)
	if log.Info("here"); err != nil || !strings.Contains(out.String(), "agentlog_test.go:") {
		t.Errorf("got %q, %v", &out, err)
	}
}
