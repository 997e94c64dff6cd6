package services

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// scriptSlack is how late a script's result may be, as while the agent restarts, before Consul calls it critical.
const scriptSlack = 30 * time.Second

// consulCheck follows one check in Consul. Its provider's lock guards what changes.
type consulCheck struct {
	spec          probe
	id, serviceID string
	stop          context.CancelFunc // of a script

	result model.CheckResult
	// graceEnds is when failures start to count, and failingSince when those that count began.
	graceEnds, failingSince time.Time
	// firstRunBy is when Consul has run the check for sure. Until then it is critical without having failed.
	firstRunBy time.Time
}

func newConsulCheck(w *Workload, service *model.Service, s *consul.Service, spec model.ServiceCheck) (*consulCheck, *api.AgentServiceCheck, error) {
	p, err := newProbe(w, service, spec)
	if err != nil {
		return nil, nil, err
	}
	// A check that is changed in any way is a new one, with no health to its name.
	identity, _ := json.Marshal([]any{s.ID, p.ServiceCheck, p.address}) // it holds only plain values
	id := fmt.Sprintf("_nomad-check-%.20x", sha256.Sum256(identity))
	d := &api.AgentServiceCheck{
		CheckID: id, Name: p.Name, Status: p.InitialStatus, Interval: p.Interval.String(), Timeout: p.Timeout.String(),
		SuccessBeforePassing: p.SuccessBeforePassing, FailuresBeforeCritical: p.FailuresBeforeCritical, FailuresBeforeWarning: p.FailuresBeforeWarning,
		TLSServerName: p.TLSServerName, TLSSkipVerify: p.TLSSkipVerify,
	}
	switch p.Type {
	case "http":
		d.HTTP, d.Method, d.Header, d.Body = p.url(), p.Method, p.Header, p.Body
	case "tcp":
		d.TCP = p.address
	case "grpc":
		d.GRPC, d.GRPCUseTLS = strings.TrimSuffix(p.address+"/"+p.GRPCService, "/"), p.GRPCUseTLS
	case "script":
		d = &api.AgentServiceCheck{CheckID: id, Name: p.Name, Status: p.InitialStatus, TTL: (p.Interval + p.Timeout + scriptSlack).String()}
	}
	d.Notes = p.Notes
	c := &consulCheck{spec: p, id: id, serviceID: s.ID, result: p.firstResult(w, id, s.Name)}
	c.graceEnds, c.firstRunBy = time.Now().Add(c.grace()), time.Now().Add(p.Interval+p.Timeout)
	return c, d, nil
}

func (c *consulCheck) grace() time.Duration {
	return model.Value(model.Value(c.spec.CheckRestart).Grace)
}

// observe takes Consul's word, or nil if it has none, and reports whether check_restart is due.
// A Consul that is away or has forgotten the check says nothing about the task.
func (c *consulCheck) observe(seen *api.AgentCheck, now time.Time) (restart bool) {
	if seen == nil {
		c.firstRunBy = now.Add(c.spec.Interval + c.spec.Timeout + time.Second)
	}
	c.result.Timestamp = now.Unix()
	if seen == nil || seen.Status == api.HealthCritical && seen.Output == "" && now.Before(c.firstRunBy) {
		c.result.Status, c.result.Output, c.failingSince = model.CheckPending, "waiting for Consul to run the check", time.Time{}
		return false
	}
	fails := func(ignoreWarnings bool) bool {
		return seen.Status == api.HealthCritical || seen.Status == api.HealthWarning && !ignoreWarnings
	}
	c.result.Status, c.result.Output = model.CheckSuccess, seen.Output
	if fails(c.spec.OnUpdate == "ignore_warnings") {
		c.result.Status = model.CheckFailure
	}

	policy := model.Value(c.spec.CheckRestart)
	if policy.Limit == 0 || !fails(policy.IgnoreWarnings) || now.Before(c.graceEnds) {
		c.failingSince = time.Time{}
		return false
	}
	// Consul shows a status, not runs, so failures in a row are counted by the time that they take.
	c.failingSince = cmp.Or(c.failingSince, now)
	if int(now.Sub(c.failingSince)/c.spec.Interval)+1 < policy.Limit {
		return false
	}
	c.failingSince, c.graceEnds = time.Time{}, now.Add(max(c.grace(), c.spec.Interval+c.spec.Timeout))
	return true
}

// runScript runs the check inside its task until ctx ends. As in Consul, the exit code 1 is a warning.
func (c *consulCheck) runScript(ctx context.Context, w *Workload, registry *consul.Registry) {
	for {
		var output boundedOutput
		limited, cancel := context.WithTimeout(ctx, c.spec.Timeout)
		code, err := w.Exec(limited, c.spec.TaskName, append([]string{c.spec.Command}, c.spec.Args...), &output)
		if limited.Err() != nil {
			err = fmt.Errorf("the script did not end within %v", c.spec.Timeout)
		}
		cancel()
		pause := c.spec.Interval
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, driver.ErrNotRunning): // a group's service is listed before its tasks start
			pause = min(pause, firstRetry)
			fallthrough
		case err != nil:
			registry.Report(c.id, api.HealthCritical, err.Error())
		case code == 0:
			registry.Report(c.id, api.HealthPassing, output.String())
		case code == 1:
			registry.Report(c.id, api.HealthWarning, output.String())
		default:
			registry.Report(c.id, api.HealthCritical, cmp.Or(output.String(), fmt.Sprint("exit code ", code)))
		}
		if !pace.Sleep(ctx, pause) {
			return
		}
	}
}

// boundedOutput keeps the start of what a script prints, on either stream.
type boundedOutput struct {
	mu   sync.Mutex
	text []byte
}

func (b *boundedOutput) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, data[:min(len(data), maxOutput-len(b.text))]...)
	return len(data), nil
}

func (b *boundedOutput) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}
