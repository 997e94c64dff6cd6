//go:build linux

// Package harness runs the real binary for tests: agents on loopback ports, and
// the CLI against them.
//
// Whatever a test starts ends with it, supervisors and tasks included, and a
// test that fails prints its agents' logs. Nothing in the caller's environment
// can point a test at another cluster.
package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
)

// Patience is how long anything that is awaited may take on a busy machine.
const Patience = 60 * time.Second

// root holds the binary and the agents' folders. Its path is short because unix sockets live under it.
var root string

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	var err error
	if root, err = os.MkdirTemp("", "e2e"); err == nil {
		err = os.Chmod(root, 0o755) // tasks may run as another user
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(root)
	m.Run()
}

var build, buildAsShipped = builder("nomad"), builder("shipped/nomad", "-race=false")

func builder(name string, flags ...string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		if path := os.Getenv("NOMAD_BIN"); path != "" {
			return filepath.Abs(path)
		}
		path := filepath.Join(root, name)
		args := slices.Concat([]string{"build", "-ldflags=-s -w", "-o", path}, flags, []string{"github.com/caravan-scheduler/nomad"})
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the binary: %w\n%s", err, out)
		}
		return path, nil
	})
}

// Binary returns the binary under test: NOMAD_BIN, or one built once for all tests.
func Binary(t testing.TB) string {
	t.Helper()
	return Must(build())(t)
}

// Must turns a call's error into a failed test: Must(os.ReadFile(path))(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Get sends a query.
func Get[T any](t testing.TB, query api.Query[T]) T {
	t.Helper()
	return Must(query.Get(t.Context()))(t)
}

// Await watches a query until done accepts its result. It asks again after an
// error, so it also waits for an object to exist or a leader to be elected.
func Await[T any](t testing.TB, what string, query api.Query[T], done func(T) bool) (result T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	Eventually(t, what, func() (err error) {
		if result, err = query.Until(ctx, done); err != nil && ctx.Err() != nil {
			last, _ := json.MarshalIndent(result, "", "  ")
			t.Fatalf("waited in vain for %s; last seen:\n%s", what, last)
		}
		return err
	})
	return result
}

// Eventually polls until check returns nil. It is for what no blocking query can see.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: %v", what, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Contains fails the test unless text holds each of wants. Runs of white space count as one space.
func Contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	squeezed := strings.Join(strings.Fields(text), " ")
	for _, want := range wants {
		if !strings.Contains(squeezed, strings.Join(strings.Fields(want), " ")) {
			t.Fatalf("want %q in:\n%s", want, text)
		}
	}
}

// WriteFile writes a file in a new temporary folder and returns its path.
func WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// Agents' ports lie below those of tasks and of outgoing connections, so that
// nothing takes one between the check and its use.
const firstPort, portCount = 10000, 9000

var portsGiven, portOffset = new(atomic.Int64), rand.Int64N(portCount)

// FreePort returns a loopback port that is free for TCP and UDP, and was not returned before.
func FreePort(t testing.TB) int {
	t.Helper()
	// A process that another test forked meanwhile would hold the trial listener until it had called exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for range portCount {
		port := firstPort + int((portOffset+portsGiven.Add(1))%portCount)
		tcp, err := net.Listen("tcp", Loopback(port))
		if err != nil {
			continue
		}
		udp, err := net.ListenPacket("udp", Loopback(port))
		tcp.Close()
		if err == nil {
			udp.Close()
			return port
		}
	}
	t.Fatal("no free port on 127.0.0.1")
	return 0
}

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
