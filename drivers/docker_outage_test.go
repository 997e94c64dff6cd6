//go:build linux && system

package drivers_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/e2e/dockerd"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestDockerWorkThatTheEngineInterruptsIsNoSuccess(t *testing.T) {
	for name, c := range map[string]struct {
		flags       []string
		signal      syscall.Signal
		interrupted bool
	}{
		"restart":           {nil, syscall.SIGTERM, true},
		"crash":             {nil, syscall.SIGKILL, true},
		"no default bridge": {[]string{"--bridge=none"}, syscall.SIGTERM, true},
		"live restore":      {[]string{"--live-restore"}, syscall.SIGTERM, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			daemon := dockerd.Start(t, c.flags...)
			n := newNode(t, "docker", object{"endpoint": daemon.Host})
			start := func() *run {
				task := n.task("trap 'echo checkpoint; exit 0' TERM; echo ready; " + pause("go") + "echo finished")
				task.Config["image"] = dockerd.Image
				r := n.start(task)
				r.awaitLine("ready")
				return r
			}
			early, late := start(), start()

			// No agent sees either end.
			n.set.Close()
			early.resume("go")
			eventually(t, "the supervisor to record the first end", func() bool {
				record, _ := os.ReadFile(filepath.Join(n.supervisorDir(), "tasks", early.ID))
				return strings.Count(string(record), "\n") == 2
			})
			daemon.Stop(c.signal)
			if !c.interrupted {
				late.resume("go")
			}
			daemon.Launch()
			n.open()

			equal(t, "success of what finished before", early.wait().Successful(), true)
			exit := late.wait()
			equal(t, "success of what ran then", exit.Successful(), !c.interrupted)
			equal(t, "the engine is named in "+exit.Reason, strings.Contains(exit.Reason, "Docker engine"), c.interrupted)
			if c.signal == syscall.SIGTERM {
				equal(t, "it saved a checkpoint", late.log("stdout") == "ready\ncheckpoint\n", c.interrupted)
			}
		})
	}
}

// cutReader breaks a reply after some bytes.
type cutReader struct {
	io.ReadCloser
	left int
}

func (r *cutReader) Read(buffer []byte) (int, error) {
	if r.left <= 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := r.ReadCloser.Read(buffer[:min(len(buffer), r.left)])
	r.left -= n
	return n, err
}

// proxyTo passes requests to a daemon, and cuts the connection when one fails.
func proxyTo(dial func(context.Context) (net.Conn, error)) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "docker"})
	proxy.FlushInterval, proxy.ErrorHandler = -1, func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	return proxy
}

// nodeThatLosesStarts has a daemon that is out of reach for a second from when it is asked to start a
// container. If obeys is set it starts the container first. inspect gives the HTTP status of that container.
func nodeThatLosesStarts(t *testing.T, obeys bool) (n *node, inspect func() int) {
	proxy := proxyTo(engine(t).Dialer())
	var backAt atomic.Pointer[time.Time]
	var path atomic.Pointer[string]
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if container, starts := strings.CutSuffix(r.URL.Path, "/start"); starts {
			if obeys {
				proxy.ServeHTTP(httptest.NewRecorder(), r)
			}
			path.Store(&container)
			backAt.Store(new(time.Now().Add(time.Second)))
		}
		if at := backAt.Load(); at != nil && time.Now().Before(*at) {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(daemon.Close)
	return newNode(t, "docker", object{"endpoint": "tcp://" + daemon.Listener.Addr().String()}), func() int {
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, *path.Load()+"/json", nil))
		return answer.Code
	}
}

func TestAContainerWhoseStartWasNeverConfirmedKeepsItsResult(t *testing.T) {
	n, _ := nodeThatLosesStarts(t, true)
	equal(t, "the output", n.output(n.task("echo ran")), "ran")
}

func TestAContainerWhoseStartWasLostIsRemoved(t *testing.T) {
	n, inspect := nodeThatLosesStarts(t, false)
	_, err := n.tryStart(n.task("true"))
	failsWith(t, err, "interrupted by a restart of the Docker engine")
	equal(t, "the daemon's answer about the container", inspect(), http.StatusNotFound)
}

func TestDockerOutputArrivesOnceWhateverBreaks(t *testing.T) {
	docker := engine(t)
	for _, terminal := range []bool{false, true} {
		t.Run(fmt.Sprint("terminal=", terminal), func(t *testing.T) {
			t.Parallel()
			proxy := proxyTo(docker.Dialer())
			var reads atomic.Int32
			proxy.ModifyResponse = func(reply *http.Response) error {
				// Two rounds end within a message.
				if url := reply.Request.URL; strings.HasSuffix(url.Path, "/logs") && !url.Query().Has("follow") && reads.Add(1)%2 == 0 && reads.Load() < 6 {
					reply.Body = &cutReader{reply.Body, 30_001}
				}
				return nil
			}
			daemon := httptest.NewServer(proxy)
			t.Cleanup(daemon.Close)
			n := newNode(t, "docker", object{"endpoint": "tcp://" + daemon.Listener.Addr().String()})

			// Equal lines and a line of several messages are the hard ones to find one's place among.
			const burst = `yes same | head -n 20000; head -c 50000 /dev/zero | tr '\0' x; echo; seq 20000; `
			task := n.task(burst + "echo half; " + pause("go") + burst + "printf end")
			task.Config["tty"] = terminal
			r := n.start(task)
			output := func() string { return strings.ReplaceAll(r.log("stdout"), "\r", "") }
			eventually(t, "the first half", func() bool { return strings.HasSuffix(output(), "half\n") })
			eventually(t, "the cursor to be saved", func() bool {
				cursor, _ := os.ReadFile(filepath.Join(n.supervisorDir(), "cursors", r.ID))
				return strings.Contains(string(cursor), `"Messages":40005`)
			})
			n.set.Close()
			n.killSupervisor()
			r.resume("go")
			eventually(t, "the container to end", func() bool { return !r.inspect(docker).State.Running })
			n.open()

			exit := r.wait()
			equal(t, "exit", exit, driver.Exit{At: exit.At})
			var want strings.Builder
			want.WriteString(strings.Repeat("same\n", 20000) + strings.Repeat("x", 50000) + "\n")
			for i := range 20000 {
				fmt.Fprintln(&want, i+1)
			}
			if got, want := output(), want.String()+"half\n"+want.String()+"end"; got != want {
				t.Errorf("the log has %d bytes, and differs from the %d that were written", len(got), len(want))
			}
		})
	}
}

func TestDockerOutputThatTheEngineDiscardedIsReported(t *testing.T) {
	docker := engine(t)
	n := newNode(t, "docker", nil)
	task := n.task("echo first; " + pause("go") + "seq 5000")
	task.Config["logging"] = object{"type": "json-file", "config": object{"max-size": "20k", "max-file": "2"}}
	r := n.start(task)
	r.awaitLine("first")
	eventually(t, "the cursor to be saved", func() bool {
		cursor, _ := os.ReadFile(filepath.Join(n.supervisorDir(), "cursors", r.ID))
		return len(cursor) > 0
	})
	n.killSupervisor()
	r.resume("go")
	eventually(t, "the container to end", func() bool { return !r.inspect(docker).State.Running })
	if exit := r.wait(); !exit.Successful() || !strings.Contains(exit.OutputError, "max-size") || !strings.HasSuffix(r.log("stdout"), "\n5000\n") {
		t.Errorf("exit = %+v, want a success that has the last lines and says that others are missing", exit)
	}
}
