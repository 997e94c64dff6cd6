package services

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	// maxOutput bounds what is kept of a failing check's reply.
	maxOutput = 3 << 10
	// firstRetry hurries a check that has yet to pass, since a task is seldom listening the moment it starts.
	firstRetry = time.Second
)

// check runs one probe again and again.
type check struct {
	probe  probe
	result atomic.Pointer[model.CheckResult]
	stop   context.CancelFunc
}

// probe is a check's spec with its texts expanded.
type probe struct {
	model.ServiceCheck
	address string
	account runas.Account
}

func newCheck(w *Workload, service *model.Service, registration *model.ServiceRegistration, index int) (*check, error) {
	spec := *service.Checks[index]
	if spec.Type != "http" && spec.Type != "tcp" {
		return nil, fmt.Errorf("native services have http and tcp checks, not %q", spec.Type)
	}
	p, err := newProbe(w, service, spec)
	if err != nil {
		return nil, err
	}
	c := &check{probe: p}
	c.result.Store(new(p.firstResult(w, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, registration.ID, index))), registration.ServiceName)))
	return c, nil
}

func newProbe(w *Workload, service *model.Service, spec model.ServiceCheck) (probe, error) {
	for _, text := range []*string{&spec.Name, &spec.Path, &spec.Method, &spec.Body, &spec.Protocol, &spec.TLSServerName, &spec.GRPCService} {
		*text = w.Env.Expand(*text)
	}
	header := http.Header{}
	for name, values := range spec.Header {
		header[http.CanonicalHeaderKey(w.Env.Expand(name))] = w.Env.ExpandAll(values)
	}
	spec.Header = header
	spec.CheckRestart = cmp.Or(spec.CheckRestart, service.CheckRestart)
	spec.TaskName = cmp.Or(spec.TaskName, service.TaskName)
	spec.OnUpdate = cmp.Or(spec.OnUpdate, service.OnUpdate)
	if spec.Type == "script" {
		return probe{ServiceCheck: spec}, nil
	}
	// A check goes to the host's port unless it says otherwise, whatever its service advertises.
	host, port, err := w.Endpoint(service.Address, cmp.Or(spec.AddressMode, "host"), cmp.Or(spec.PortLabel, service.PortLabel))
	if err == nil && port == 0 {
		err = errors.New("neither it nor its service has a port")
	}
	return probe{spec, net.JoinHostPort(host, strconv.Itoa(port)), runas.Of(w.Alloc)}, err
}

func (p *probe) firstResult(w *Workload, id, service string) model.CheckResult {
	mode := model.CheckHealthiness
	if p.OnUpdate == "ignore" {
		mode = model.CheckReadiness
	}
	return model.CheckResult{
		ID: id, Check: p.Name, Group: w.Alloc.Name, Task: w.Task, Service: service, Mode: mode,
		Status: model.CheckPending, Output: "nomad: waiting to run", Timestamp: time.Now().Unix(),
	}
}

func (p *probe) url() string {
	return cmp.Or(p.Protocol, "http") + "://" + p.address + "/" + strings.TrimPrefix(p.Path, "/")
}

func (c *check) run(ctx context.Context, w *Workload) {
	policy := model.Value(c.probe.CheckRestart)
	graceEnds := time.Now().Add(model.Value(policy.Grace))
	var failures int
	var hasPassed bool
	for {
		result := *c.result.Load()
		before := result.Status
		c.probe.run(ctx, &result)
		if ctx.Err() != nil {
			return
		}
		c.result.Store(&result)
		if result.Status != before {
			w.Changed()
		}

		interval := c.probe.Interval
		switch {
		case result.Status == model.CheckSuccess:
			failures, hasPassed = 0, true
		case policy.Limit > 0 && time.Now().After(graceEnds):
			failures++
			if failures >= policy.Limit {
				w.Restart(c.probe.TaskName, fmt.Sprintf("healthcheck: check %q unhealthy", c.probe.Name))
				failures, graceEnds = 0, time.Now().Add(model.Value(policy.Grace))
			}
		case !hasPassed:
			interval = min(interval, firstRetry)
		}
		if !pace.Sleep(ctx, interval) {
			return
		}
	}
}

func (p *probe) run(ctx context.Context, result *model.CheckResult) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	var err error
	if p.Type == "http" {
		result.StatusCode, err = p.request(ctx)
	} else {
		err = p.connect(ctx)
	}
	result.Status, result.Output, result.Timestamp = model.CheckSuccess, "nomad: "+p.Type+" ok", time.Now().Unix()
	if err != nil {
		result.Status, result.Output = model.CheckFailure, err.Error()
	}
}

func (p *probe) connect(ctx context.Context) error {
	conn, err := p.account.DialContext(ctx, "tcp", p.address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (p *probe) request(ctx context.Context) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, p.Method, p.url(), strings.NewReader(p.Body))
	if err != nil {
		return 0, err
	}
	req.Header = http.Header(p.Header).Clone()
	req.Host = req.Header.Get("Host")
	// Each probe makes a new connection, as a new caller would, and no proxy stands in for the task.
	client := http.Client{Transport: &http.Transport{
		DialContext:       p.account.DialContext,
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{ServerName: p.TLSServerName, InsecureSkipVerify: p.TLSSkipVerify},
	}}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusBadRequest {
		return resp.StatusCode, nil
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxOutput)) // it has failed either way
	return resp.StatusCode, errors.New(cmp.Or(string(body), resp.Status))
}
