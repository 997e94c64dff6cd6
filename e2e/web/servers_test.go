//go:build linux

package web

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestSilentServersAndALostLeaderShowBeforeGossipKnows(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{})
	leader := cluster.Leader()
	others := slices.DeleteFunc(slices.Clone(cluster.Servers), func(a *harness.Agent) bool { return a == leader })
	v := harness.NewVisitor(t, leader)
	awaitPulse := func(want string) {
		t.Helper()
		harness.Eventually(t, "the pulse", func() error {
			if pulse := v.Page("pulse"); !strings.Contains(pulse, want) {
				return fmt.Errorf("want %s in %s", want, pulse)
			}
			return nil
		})
	}
	awaitPulse(`"Title":""`)

	// The first question after the signal must find it, where gossip would need several rounds.
	others[0].Signal(syscall.SIGSTOP)
	harness.Eventually(t, "the server to freeze", func() error {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", others[0].Pid()))
		if err == nil && !strings.Contains(string(status), "(stopped)") {
			return errors.New("it still runs")
		}
		return err
	})
	v.See("pulse", "not answering", others[0].Name)
	mustLack(t, v.Text("servers", "server-"+others[0].Name+".global"), "alive")
	others[0].Signal(syscall.SIGCONT)
	awaitPulse(`"Title":""`)

	for _, other := range others {
		other.Stop(syscall.SIGKILL)
	}
	harness.Contains(t, v.Text("servers", "chip-alive"), "alive 1")
	awaitPulse("No leader")
	harness.Contains(t, v.Text("servers", "main"), "No leader in region global")
	page, _ := v.Ask(http.StatusServiceUnavailable, "jobs", nil)
	harness.Contains(t, harness.TextOf(t, page, "problem"), "No leader")
}
