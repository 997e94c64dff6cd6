//go:build linux && system

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const monitoring = "../examples/monitoring/"

// startPrometheus runs the example's configuration against agents, and returns
// a check that a query has a value that is a number.
func startPrometheus(t *testing.T, agents []*harness.Agent) func(query string) func() error {
	var targets []string
	for _, a := range agents {
		targets = append(targets, harness.Loopback(a.HTTPPort))
	}
	config := harness.WriteFile(t, "prometheus.yml", strings.NewReplacer(
		"127.0.0.1:4646", strings.Join(targets, `", "`), "15s", "2s", "alerts.yml", harness.Must(filepath.Abs(monitoring+"alerts.yml"))(t),
	).Replace(string(harness.Must(os.ReadFile(monitoring+"prometheus.yml"))(t))))
	address := harness.Loopback(harness.FreePort(t))
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file="+config, "--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+address)
	harness.Must(0, server.Start())(t)
	t.Cleanup(func() { _ = server.Wait() }) // it is killed

	return func(query string) func() error {
		return func() error {
			resp, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			var reply struct {
				Error string
				Data  struct{ Result []struct{ Value [2]any } }
			}
			if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
				return err
			}
			for _, series := range reply.Data.Result {
				if series.Value[1] != "NaN" {
					return nil
				}
			}
			return fmt.Errorf("no data in %+v", reply)
		}
	}
}

func TestPrometheusAnswersEveryQueryOfTheDashboard(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.Config{HCL: "telemetry {\n publish_node_metrics = true\n publish_allocation_metrics = true\n}"})
	agents := append(c.Servers, c.Clients...)
	c.CLI("queue", "apply", lendingQueues(t, 1, 0))
	submitTo(t, c.Agent, "guest", "visitor", model.WorkloadAdmitted)
	hasData := startPrometheus(t, agents)
	harness.Eventually(t, "a scrape of every agent", hasData("sum(up) == 4"))
	submitTo(t, c.Agent, "owner", "resident", model.WorkloadAdmitted)

	for _, fact := range []string{
		`sum(nomad_raft_is_leader) == 1`,
		`sum(nomad_queue_evictions_total{queue="guest", reason="InCohortReclamation"}) == 1`,
		`sum(nomad_queue_workloads{queue="guest", phase="queued"}) == 1`,
		`sum(nomad_queue_usage{queue="owner"}) == 1`,
		`sum(nomad_queue_wait_seconds_count) == 2`,
		`sum(nomad_scheduler_allocations_total{outcome="placed"}) == 2`,
		`sum(nomad_client_allocated_memory) == 16`,
	} {
		harness.Eventually(t, fact, hasData(fact))
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(0, json.Unmarshal(harness.Must(os.ReadFile(monitoring+"dashboard.json"))(t), &dashboard))(t)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			harness.Eventually(t, target.Expr, hasData(strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")))
		}
	}
	// An alert on a metric that does not exist would never fire.
	for _, name := range regexp.MustCompile(`nomad_\w+`).FindAllString(string(harness.Must(os.ReadFile(monitoring+"alerts.yml"))(t)), -1) {
		harness.Eventually(t, name, hasData(name))
	}

	harness.Contains(t, harness.Finish(t, exec.Command("promtool", "check", "config", monitoring+"prometheus.yml")).Exits(0), "rules found")
	lint := func(a *harness.Agent) harness.Result {
		check := exec.Command("promtool", "check", "metrics")
		check.Stdin = strings.NewReader(a.CLI("operator", "metrics", "-format=prometheus"))
		return harness.Finish(t, check)
	}
	for _, a := range agents {
		// This is the linter of current versions of promtool.
		if problems := harness.Must(promlint.New(strings.NewReader(a.CLI("operator", "metrics", "-format=prometheus"))).Lint())(t); len(problems) > 0 {
			t.Errorf("promlint on %s: %v", a.Name, problems)
		}
		result := lint(a)
		for line := range strings.Lines(result.Stdout + result.Stderr) {
			// Nomad's name for these has the word "summary", which promtool takes for a type.
			if !strings.HasPrefix(line, "nomad_nomad_job_summary_") || !strings.Contains(line, "should not include type") {
				t.Errorf("promtool on %s: %s", a.Name, line)
			}
		}
	}
	// The manual's setting leaves nothing to remark on.
	strict := harness.Start(t, harness.Config{Server: true, Client: true, HCL: `telemetry { prefix_filter = ["-nomad.nomad.job_summary"] }`})
	strict.Submit(harness.Job{ID: "web"})
	lint(strict).Exits(0)
}
