package jobspec

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// Service names are DNS labels, once run-time variables are filled in.
var (
	serviceName   = lazyregexp.New(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?$`)
	interpolation = regexp.MustCompile(`\$\{[^}]*\}`)
)

func (r *report) services(g *model.TaskGroup, services []*model.Service, ports *portSet) {
	if !r.atMost("services", len(services), maxBlocks) {
		return
	}
	unique(r, "service", services, func(s *model.Service) string { return s.Name + ":" + s.PortLabel })
	for _, s := range services {
		r.enter("service", s.Name)
		r.require(serviceName.MatchString(interpolation.ReplaceAllString(s.Name, "x")), `name must be up to 63 letters, digits and "-", with no "-" at either end`)
		oneOf(r, "provider", s.Provider, model.ProviderConsul, model.ProviderNomad)
		r.addressMode(s.AddressMode, "auto")
		if w := s.Weights; w != nil {
			r.between("weights passing", w.Passing, 1, maxServiceWeight)
			r.between("weights warning", w.Warning, 1, maxServiceWeight)
			r.noEffect(s.Provider == model.ProviderNomad && *w != *defaultWeights, "weights", `with provider = "nomad"`)
		}
		oneOf(r, "on_update", s.OnUpdate, "require_healthy", "ignore_warnings", "ignore")
		r.require(s.Address == "" || s.AddressMode == "auto", `address needs address_mode = "auto"`)
		r.require(s.TaskName == "" || g.Task(s.TaskName) != nil, "task does not name a task of the group")
		if s.Provider == model.ProviderNomad && (s.EnableTagOverride || len(s.Meta)+len(s.CanaryMeta)+len(s.TaggedAddresses) > 0) {
			r.warn(`meta, canary_meta, tagged_addresses and enable_tag_override have no effect with provider = "nomad"`)
		}
		r.servicePort(s.PortLabel, s.TaskName, ports)
		r.serviceIdentity(s)
		r.atMost("checks", len(s.Checks), maxBlocks)
		for _, c := range s.Checks {
			r.check(s, c, ports)
		}
		r.leave()
	}
}

// maxServiceWeight is the most that a record of DNS can carry.
const maxServiceWeight = 1<<16 - 1

func (r *report) addressMode(mode, usual string) {
	if mode == "alloc_ipv6" {
		r.fail("address_mode = %q %s", mode, isLacking)
		return
	}
	oneOf(r, "address_mode", mode, usual, "host", "driver", "alloc")
}

func (r *report) servicePort(label, task string, ports *portSet) {
	if number, err := strconv.Atoi(label); err == nil {
		r.between("port", number, 1, maxPort)
	} else if label != "" {
		r.portLabel(label, task, ports)
	}
}

func (r *report) check(s *model.Service, c *model.ServiceCheck, ports *portSet) {
	r.enter("check", c.Name)
	defer r.leave()
	if s.Provider == model.ProviderNomad {
		oneOf(r, "type", c.Type, "http", "tcp")
		r.require(c.SuccessBeforePassing == 0 && c.FailuresBeforeCritical == 0 && c.InitialStatus == "",
			`success_before_passing, failures_before_critical and initial_status need provider = "consul"`)
		r.require(c.FailuresBeforeWarning == 0, `failures_before_warning needs provider = "consul"`)
		r.noEffect(c.Notes != "", "notes", `with provider = "nomad"`)
	} else {
		oneOf(r, "type", c.Type, "http", "tcp", "grpc", "script")
	}
	r.between("failures_before_warning", c.FailuresBeforeWarning, 0, maxAmount)
	if c.Type == "script" {
		r.require(c.Command != "", "command is missing")
		r.require(c.SuccessBeforePassing == 0 && c.FailuresBeforeCritical == 0, "success_before_passing and failures_before_critical are not for script checks")
		r.require(c.FailuresBeforeWarning == 0, "failures_before_warning is not for script checks")
		r.require(c.TaskName != "", "a script check of a group's service must name its task")
	} else {
		r.require(c.PortLabel != "" || s.PortLabel != "", "port is missing, here and in the service")
	}
	r.require(c.Type != "http" || (c.Path != "" && !strings.Contains(strings.Split(c.Path, "?")[0], "://")), `an http check needs a path, such as "/health"`)
	r.servicePort(c.PortLabel, c.TaskName, ports)
	if c.Expose {
		r.exposedCheck(s, c)
	} else {
		oneOf(r, "protocol", c.Protocol, "", "http", "https")
	}
	r.addressMode(c.AddressMode, "")
	oneOf(r, "initial_status", c.InitialStatus, "", "passing", "warning", "critical")
	oneOf(r, "on_update", c.OnUpdate, "require_healthy", "ignore_warnings", "ignore")
	r.unusedInCheck(s, c)
	r.atLeast("interval", &c.Interval, time.Second)
	r.atLeast("timeout", &c.Timeout, time.Second)
	if restart := c.CheckRestart; restart != nil {
		r.between("check_restart limit", restart.Limit, 0, maxAmount)
		r.atLeast("check_restart grace", restart.Grace, 0)
	}
}
