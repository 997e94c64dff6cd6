package jobspec

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that every server accepts the same time zones
	"unicode/utf8"

	"github.com/hashicorp/cronexpr"
	"github.com/hashicorp/go-version"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Limits on one job. They keep the sums of its resources far from overflow.
const (
	// MaxMembers bounds the counts of a job's groups, added up.
	MaxMembers = 1_000_000
	// MaxPriority is the highest priority of a job, unless the servers allow more.
	MaxPriority = 100

	maxGroups = 1000
	maxTasks  = 256     // in a group
	maxBlocks = 1000    // of any other kind, in one place
	maxAmount = 1 << 30 // MHz or MB
)

// Validate checks a job that has been through [SetDefaults]. The error joins one
// error for each mistake. Warnings are about what is legal but probably not meant.
func Validate(job *model.Job) (warnings []string, err error) { return ValidateUpTo(job, MaxPriority) }

// ValidateUpTo is [Validate] with another highest priority.
func ValidateUpTo(job *model.Job, maxPriority int) (warnings []string, err error) {
	r := &report{path: make([]step, 0, 4)}
	r.job(job, maxPriority)
	return r.warnings, r.err()
}

// ValidateForPlan is [ValidateUpTo] for a job that is only planned. Scheduling reads no task's
// config, so a plan can be shown in spite of mistakes there. They are the first warnings.
func ValidateForPlan(job *model.Job, maxPriority int) (warnings []string, err error) {
	r := &report{forPlan: true}
	r.job(job, maxPriority)
	mistakes := r.configErrs[:min(len(r.configErrs), maxErrors)]
	if len(r.errs) > 0 {
		return r.warnings, errors.Join(append(r.errs, mistakes...)...)
	}
	for _, mistake := range mistakes {
		warnings = append(warnings, `"job run" will refuse this job: `+mistake.Error())
	}
	return append(warnings, r.warnings...), nil
}

func (r *report) job(job *model.Job, maxPriority int) {
	r.text("job ID", job.ID)
	r.require(!strings.Contains(job.ID, " "), "job ID has a space")
	r.require(!slices.ContainsFunc(strings.Split(job.ID, "/"), isDots), `job ID has a "." or ".." part`)
	r.text("name", job.Name)
	r.text("region", job.Region)
	r.text("namespace", job.Namespace)
	r.text("node_pool", job.NodePool)
	oneOf(r, "type", job.Type, model.JobService, model.JobBatch, model.JobSystem, model.JobSysBatch)
	r.between("priority", job.Priority, 1, maxPriority)
	r.atMost("datacenters", len(job.Datacenters), maxBlocks)
	for _, dc := range job.Datacenters {
		r.text("datacenter", dc)
	}
	r.placement(job.Type, job.Constraints, job.Affinities, job.Spreads)
	r.tolerations(job.Tolerations)
	r.ui(job.UI)
	r.launch(job)
	r.queueing(job)
	r.gang(job)
	r.notify(job)
	r.secretEnv(job.SecretEnv)

	r.require(len(job.TaskGroups) > 0, "a job needs at least one group")
	if r.atMost("groups", len(job.TaskGroups), maxGroups) {
		unique(r, "group", job.TaskGroups, func(g *model.TaskGroup) string { return g.Name })
		members := 0
		for _, g := range job.TaskGroups {
			r.group(job, g)
			members += min(*g.Count, MaxMembers)
		}
		r.atMost("members in all groups", members, MaxMembers)
	}
	r.unused(job)
}

// isDots reports whether a name would not survive as a part of a path.
func isDots(name string) bool { return name == "." || name == ".." }

const maxUIDescription = 1000

func (r *report) ui(ui *model.JobUI) {
	if ui == nil {
		return
	}
	r.enter("ui", "")
	defer r.leave()
	r.atMost("characters of description", utf8.RuneCountInString(ui.Description), maxUIDescription)
	r.atMost("links", len(ui.Links), maxBlocks)
	for _, link := range ui.Links {
		r.text("a link's label", link.Label)
		r.require(link.URL != "", "a link's url is missing")
	}
}

// launch checks the blocks that say when a job runs.
func (r *report) launch(job *model.Job) {
	if p := job.Periodic; p != nil {
		r.enter("periodic", "")
		r.require(job.Type.RunsOnce(), "only batch and sysbatch jobs can be periodic")
		r.require((p.Spec == "") != (len(p.Specs) == 0), "set either cron or crons")
		oneOf(r, "SpecType", p.SpecType, "cron")
		r.atMost("crons", len(p.Specs), maxBlocks)
		for _, spec := range p.Specs {
			r.cron(spec)
		}
		if p.Spec != "" {
			r.cron(p.Spec)
		}
		if _, err := time.LoadLocation(p.TimeZone); err != nil {
			r.fail(`time_zone %q is not a name such as "Europe/Paris"`, p.TimeZone)
		}
		r.leave()
	}
	if p := job.ParameterizedJob; p != nil {
		r.enter("parameterized", "")
		r.require(job.Type.RunsOnce(), "only batch and sysbatch jobs can be parameterized")
		oneOf(r, "payload", p.Payload, "optional", "required", "forbidden")
		unique(r, "meta key", slices.Concat(p.MetaRequired, p.MetaOptional), strings.Clone)
		r.leave()
	}
	if job.Hold || job.StartAt != "" || job.Singleton {
		r.require(job.Type == model.JobBatch && !job.IsParent(), "hold, start_at and singleton are for batch jobs that are neither periodic nor parameterized")
		r.require(job.StartAt == "" || !job.StartTime().IsZero(), `start_at must be a time such as "2030-01-31T18:00:00Z"`)
	}
	r.require(!job.Exclusive || !job.Type.PerNode(), "exclusive is not for system and sysbatch jobs, which run on every node")
	r.atMost("after blocks", len(job.After), maxBlocks)
	unique(r, "after", job.After, func(d *model.Dependency) string { return d.JobID })
	for _, d := range job.After {
		r.enter("after", d.JobID)
		r.text("the job's ID", d.JobID)
		r.require(d.JobID != job.ID, "a job cannot wait for itself")
		oneOf(r, "condition", d.Condition, model.AfterSuccess, model.AfterFailure, model.AfterEnd)
		r.leave()
	}
}

func (r *report) cron(spec string) {
	if len(spec) > maxNameLength {
		r.fail("cron is longer than %d bytes", maxNameLength)
	} else if schedule, err := cronexpr.Parse(spec); err != nil {
		r.fail("cron %q: %w", spec, err)
	} else if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		r.fail("cron %q names a date that does not exist", spec)
	}
}

func (r *report) queueing(job *model.Job) {
	r.optionalName("queue", job.Queue)
	r.optionalName("priority_class", job.PriorityClass)
	if job.Type.PerNode() && (job.Queue != "" || job.Gang != nil) {
		r.fail("a %s job has no fixed size, so it can have neither queue nor gang", job.Type)
	}
	r.atLeast("max_execution_time", &job.MaxExecutionTime, 0)
	oneOf(r, "on_region_lost", job.OnRegionLost, "", model.RegionLossRedispatch, model.RegionLossWait)
	flexible := 0
	for _, g := range job.TaskGroups {
		if g.MinCount != nil {
			flexible++
		}
	}
	r.require(flexible <= 1, "only one group can set min_count")
}

func (r *report) placement(kind model.JobType, constraints []*model.Constraint, affinities []*model.Affinity, spreads []*model.Spread) {
	if !r.atMost("constraints, affinities and spreads", len(constraints)+len(affinities)+len(spreads), maxBlocks) {
		return
	}
	if kind.PerNode() && len(affinities)+len(spreads) > 0 {
		r.fail("a %s job runs on every node, so it can have neither affinity nor spread", kind)
	}
	for _, c := range constraints {
		r.enter("constraint", c.LTarget)
		switch c.Operand {
		case model.OpDistinctHosts:
			oneOf(r, "value", c.RTarget, "", "true", "false")
		case model.OpDistinctProperty:
			r.require(c.LTarget != "", "attribute is missing")
			if n, err := strconv.Atoi(c.RTarget); c.RTarget != "" && (err != nil || n < 1) {
				r.fail("value must be a count from 1 up, not %q", c.RTarget)
			}
		case model.OpIsSet, model.OpIsNotSet:
			r.require(c.LTarget != "", "attribute is missing")
			r.require(c.RTarget == "", "is_set and is_not_set take no value")
		default:
			r.comparison(c.LTarget, c.Operand, c.RTarget)
		}
		r.leave()
	}
	for _, a := range affinities {
		r.enter("affinity", a.LTarget)
		r.comparison(a.LTarget, a.Operand, a.RTarget)
		r.between("weight", *a.Weight, -100, 100)
		r.require(*a.Weight != 0, "weight cannot be 0")
		r.leave()
	}
	for _, s := range spreads {
		r.enter("spread", s.Attribute)
		r.require(s.Attribute != "", "attribute is missing")
		r.between("weight", *s.Weight, 1, 100)
		unique(r, "target", s.SpreadTarget, func(t *model.SpreadTarget) string { return t.Value })
		total := 0
		for _, t := range s.SpreadTarget {
			r.between("percent", t.Percent, 0, 100)
			total += t.Percent
		}
		r.between("the sum of the targets' percent", total, 0, 100)
		r.leave()
	}
}

func (r *report) comparison(attribute, operator, value string) {
	oneOf(r, "operator", operator, "=", "==", "is", "!=", "not", "<", "<=", ">", ">=",
		model.OpRegexp, model.OpVersion, model.OpSemver, model.OpSetContains, model.OpSetContainsAll, model.OpSetContainsAny)
	r.require(attribute != "", "attribute is missing")
	r.require(value != "", "value is missing")
	if value == "" || strings.HasPrefix(value, "${") {
		return
	}
	var err error
	switch operator {
	case model.OpRegexp:
		_, err = regexp.Compile(value)
	case model.OpVersion, model.OpSemver:
		_, err = version.NewConstraint(value)
	}
	if err != nil {
		r.fail("value: %w", err)
	}
}

func (r *report) tolerations(tolerations []*model.Toleration) {
	r.atMost("tolerations", len(tolerations), maxBlocks)
	for _, t := range tolerations {
		r.enter("toleration", t.Key)
		oneOf(r, "operator", t.Operator, model.TolerateEqual, model.TolerateExists)
		oneOf(r, "effect", t.Effect, "", model.NoSchedule, model.PreferNoSchedule, model.NoExecute)
		if t.Operator == model.TolerateExists {
			r.require(t.Value == "", `operator "Exists" takes no value`)
		} else {
			r.require(t.Key != "", `key is missing; to tolerate every taint, set operator = "Exists"`)
		}
		r.leave()
	}
}
