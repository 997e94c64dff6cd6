//go:build linux && system

package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// BenchmarkSubmitWait times the whole of "nomad submit -wait -- true", the command line's start
// included, against an idle agent that stores its state on disk.
func BenchmarkSubmitWait(b *testing.B) {
	socket := filepath.Join(b.TempDir(), "api.sock")
	a := harness.Start(b, harness.Config{Server: true, Client: true, LogLevel: "info", HCL: fmt.Sprintf("socket_path = %q", socket)})
	submitAndWait := func() { a.CLI("submit", "-address", "unix://"+socket, "-wait", "--", "true") }
	submitAndWait() // the first also makes the root key, and starts the supervisor
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		submitAndWait()
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds())/1000, "median-ms")
}

func TestSubmitInAnImageRunsAsItsOwnerInTheirFolder(t *testing.T) {
	t.Parallel()
	if os.Getenv("TEST_REGISTRY") == "" {
		t.Fatal("run this test under .ci/with-docker")
	}
	image := os.Getenv("TEST_REGISTRY") + "/test/submit:1" // a job that runs as its owner always pulls
	harness.Must(exec.CommandContext(t.Context(), "/usr/bin/docker", "tag", os.Getenv("COMPAT_IMAGE"), image).Output())(t)
	harness.Must(exec.CommandContext(t.Context(), "/usr/bin/docker", "push", image).Output())(t)
	a := harness.New(t, harness.Config{Server: true, Client: true, ClientHCL: harness.SystemAccounts, Env: []string{"DOCKER_HOST=" + os.Getenv("DOCKER_HOST")}})
	socket, home := filepath.Join(a.Dir, "api.sock"), a.Out("home")
	a.HCL = fmt.Sprintf("socket_path = %q", socket)
	a.Launch()
	a.AwaitReady()
	harness.Await(t, "Docker", a.API.Node(a.NodeID()), func(n *model.Node) bool { return model.Value(n.Drivers["docker"]).Healthy })
	const daemon = 1 // an account that every Debian has
	harness.Must(0, errors.Join(os.Mkdir(home, 0o700), os.Chown(home, daemon, daemon)))(t)

	binary := harness.Must(os.Open(harness.Binary(t)))(t) // the account may not be able to reach it by its path
	defer binary.Close()
	cmd := exec.CommandContext(t.Context(), "/proc/self/fd/3", "submit", "-image", image, "-env", "PASSED", "-output", "%x.log", "-wait", "-", "a b")
	cmd.Stdin = strings.NewReader(`echo "$(id -u) $1 $PASSED [$KEPT] $(ls ..)"; echo error >&2; exit 4`)
	cmd.Dir, cmd.ExtraFiles, cmd.Env = home, []*os.File{binary}, []string{"NOMAD_ADDR=unix://" + socket, "PASSED=yes", "KEPT=no"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: daemon, Gid: daemon}}
	harness.Must(0, os.WriteFile(a.Out("neighbour"), nil, 0o644))(t)
	harness.Finish(t, cmd).Exits(4)
	if got := string(harness.Must(os.ReadFile(filepath.Join(home, "stdin.log")))(t)); got != "1 a b yes [] home\nerror\n" {
		t.Errorf("the job wrote %q", got)
	}
}

func TestNotificationsOutlastAChangeOfLeader(t *testing.T) {
	t.Parallel()
	const secret = "sixteen characters or more"
	var mu sync.Mutex
	var open bool
	var refused int
	var events []string
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails its signature
		signature := hmac.New(sha256.New, []byte(secret))
		signature.Write([]byte(r.Header.Get("X-Caravan-Timestamp") + "." + string(body)))
		var n model.Notification
		mu.Lock()
		defer mu.Unlock()
		switch {
		case !open:
			refused++
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Header.Get("X-Caravan-Signature") != "sha256="+hex.EncodeToString(signature.Sum(nil)) || json.Unmarshal(body, &n) != nil:
			t.Errorf("a message is not signed: %s", body)
		default:
			events = append(events, fmt.Sprint(n.JobID, " ", n.Event, " ", n.Result))
		}
	}))
	t.Cleanup(receiver.Close)
	c := harness.StartCluster(t, 3, 1, harness.Config{
		ServerHCL: fmt.Sprintf("notify_channel \"hook\" {\nwebhook {\nurl = %q\nsecret = %q\n}\n}", receiver.URL, secret),
	})
	first := c.Leader()
	const job = `job "told" {
		type = "batch"
		notify { on = ["start", "end", "failure"] }
		group "g" {
			restart { attempts = 0 }
			reschedule { attempts = 0 }
			task "t" {
				driver = "raw_exec"
				config { command = "false" }
			}
		}
	}`
	first.Try(job, "job", "run", "-wait", "-").Exits(1)
	harness.Contains(t, first.Try(strings.Replace(job, "notify {", "notify {\nchannel = \"http://x\"\non = [\"end\"]\n}\nnotify {", 1), "job", "run", "-").Exits(1), "choose among hook")
	if self := first.CLI("operator", "api", "/v1/agent/self"); strings.Contains(self, secret) || strings.Contains(self, receiver.URL) {
		t.Errorf("the agent shows its webhook:\n%s", self)
	}
	harness.Eventually(t, "a second attempt", func() error {
		mu.Lock()
		defer mu.Unlock()
		if refused < 2 {
			return fmt.Errorf("there were %d", refused)
		}
		return nil
	})
	first.Stop(syscall.SIGKILL)
	harness.Eventually(t, "the messages", func() error {
		mu.Lock()
		defer mu.Unlock()
		open = true
		if want := []string{"told start ", "told failure failed"}; !slices.Equal(events, want) {
			return fmt.Errorf("got %q, want %q", events, want)
		}
		return nil
	})
}
