package debug

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/caravan-scheduler/nomad/api/model"
)

// maxFindings keeps each section short enough to read.
const maxFindings = 20

// findings are the lines of one section.
type findings []string

func (f *findings) add(when bool, format string, args ...any) {
	if when {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

// glob returns the files that match a pattern, in the order of their names and so of their rounds.
func (b *bundle) glob(pattern string) []string {
	found, _ := fs.Glob(os.DirFS(b.dir), pattern) // the patterns are sound
	return found
}

// latestPath returns the path of the last capture of a file of the state.
func (b *bundle) latestPath(name string) string {
	return slices.Max(append(b.glob("interval/*/"+name), "interval/0000/"+name))
}

func latest[T any](b *bundle, name string) T { return load[T](b, b.latestPath(name)) }

// summarize writes summary.txt from the files that were captured, so it shows nothing that they do not.
func (b *bundle) summarize() error {
	var text strings.Builder
	section := func(title string, lines findings) {
		if len(lines) == 0 {
			return
		}
		fmt.Fprintf(&text, "%s (%d)\n", title, len(lines))
		for _, line := range lines[:min(len(lines), maxFindings)] {
			fmt.Fprintf(&text, "  %s\n", strings.Map(printable, line))
		}
		if len(lines) > maxFindings {
			fmt.Fprintf(&text, "  and %d more\n", len(lines)-maxFindings)
		}
		text.WriteString("\n")
	}
	section("Servers", b.serverFindings())
	section("Nodes", b.nodeFindings())
	section("Consul and Vault", b.integrationFindings())
	section("Queues", b.queueFindings())
	section("Jobs in trouble", b.jobFindings())
	var waiting findings
	for _, why := range latest[[]model.Why](b, "waiting.json") {
		waiting.add(true, "%s/%s: %s%s", why.Namespace, why.JobID, why.Reason, obstacle(why))
	}
	section("Jobs that wait", waiting)
	if text.Len() == 0 {
		text.WriteString("Nothing looks wrong in what was captured.\n\n")
	}
	section("Not captured", slices.Sorted(slices.Values(b.missing)))
	return b.writeText("summary.txt", strings.NewReader(text.String()))
}

// printable keeps text from jobs from steering the terminal of whoever reads the summary.
func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

func (b *bundle) serverFindings() (f findings) {
	peers := latest[model.RaftConfiguration](b, "operator-raft.json").Servers
	f.add(len(peers) > 0 && !slices.ContainsFunc(peers, func(s *model.RaftServer) bool { return s.Leader }), "there is no leader")
	for _, m := range load[model.Members](b, "cluster/members.json").Members {
		f.add(m.Status == "failed", "%s has failed", m.Name)
	}
	health := latest[model.ClusterHealth](b, "operator-autopilot-health.json")
	for _, s := range health.Servers {
		f.add(!s.Healthy, "%s is unhealthy: last heard from %v ago, at index %d", s.Name, s.LastContact, s.LastIndex)
	}
	f.add(len(health.Servers) > 1 && health.FailureTolerance == 0, "one more failed server means an outage")
	config := model.Value(latest[model.SchedulerConfigResponse](b, "operator-scheduler.json").SchedulerConfig)
	f.add(config.PauseEvalBroker, "scheduling is paused")
	f.add(config.RejectJobRegistration, "new jobs are refused")
	return f
}

func (b *bundle) nodeFindings() (f findings) {
	for _, n := range latest[[]model.NodeListStub](b, "nodes.json") {
		name, ready := fmt.Sprintf("%s (%.8s)", n.Name, n.ID), n.Status == model.NodeReady
		f.add(!ready, "%s is %s", name, n.Status)
		f.add(ready && n.Drain, "%s is draining", name)
		f.add(ready && !n.Drain && n.SchedulingEligibility == model.Ineligible, "%s is ineligible", name)
		for _, driver := range slices.Sorted(maps.Keys(n.Drivers)) {
			info := model.Value(n.Drivers[driver])
			f.add(ready && info.Detected && !info.Healthy, "%s: the driver %s is unhealthy: %s", name, driver, info.HealthDescription)
		}
	}
	return f
}

func (b *bundle) integrationFindings() (f findings) {
	for _, name := range []string{"Consul", "Vault"} {
		file := strings.ToLower(name) + "*.json"
		last := map[string]string{} // by folder
		for _, found := range slices.Concat(b.glob("cluster/"+file), b.glob("*/*/"+file)) {
			last[path.Dir(found)] = found
		}
		for _, found := range slices.Sorted(maps.Values(last)) {
			state := load[struct {
				Error  string
				Leader *string
				Health struct{ Sealed bool }
			}](b, found)
			first, _, _ := strings.Cut(state.Error, "\n")
			f.add(first != "", "%s: %s", found, first)
			f.add(first == "" && state.Leader != nil && *state.Leader == "", "%s: %s has no leader", found, name)
			f.add(state.Health.Sealed, "%s: %s is sealed", found, name)
		}
	}
	return f
}

func (b *bundle) queueFindings() (f findings) {
	for _, q := range latest[[]model.QueueStatus](b, "queues.json") {
		f.add(!q.Active, "%s admits nothing, and %d wait in it: %s", q.Name, q.Pending, q.Message)
		f.add(q.Active && q.Pending > 0 && q.Admitted+q.Reserved == 0, "%s runs nothing, though %d wait in it", q.Name, q.Pending)
	}
	return f
}

func (b *bundle) jobFindings() (f findings) {
	for _, w := range latest[[]model.Workload](b, "workloads.json") {
		gang := model.Value(w.Gang)
		f.add(w.Phase == model.WorkloadSuspended, "%s/%s is suspended: %s", w.Namespace, w.JobID, cmp.Or(w.Message, string(w.Suspend)))
		f.add(slices.Contains([]model.GangPhase{model.GangUnhealthy, model.GangResetting, model.GangHeld}, gang.Phase),
			"%s/%s is a gang that is %s, after %d retries", w.Namespace, w.JobID, gang.Phase, gang.Retries)
	}
	deployments := map[model.JobKey]model.Deployment{}
	for _, d := range latest[[]model.Deployment](b, "deployments.json") {
		if d.CreateIndex > deployments[d.JobKey()].CreateIndex {
			deployments[d.JobKey()] = d
		}
	}
	troubles := troublesByJob(rows[model.AllocListStub](b, b.latestPath("allocations.json")))
	for _, job := range latest[[]*model.JobListStub](b, "jobs.json") {
		key := model.JobKey{Namespace: job.Namespace, ID: job.ID}
		d, t := deployments[key], troubles[key]
		if job.Stop || job.Result == model.JobSucceeded {
			continue
		}
		f.add(d.Status == model.DeploymentFailed, "%s/%s: its deployment of version %d: %s", job.Namespace, job.ID, d.JobVersion, d.StatusDescription)
		f.add(t.failed+t.lost+t.restarting > 0, "%s/%s has %s", job.Namespace, job.ID, t)
	}
	return f
}
