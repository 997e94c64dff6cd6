package jobspec

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// Limits on one object. They are Kueue's, or above them.
const (
	maxFlavors     = 256
	maxResources   = 64 // of one flavor
	maxLabels      = 64 // also taints, tolerations, checks and parameters
	maxLevels      = 16
	maxDescription = 2048
)

func (r *report) queue(q *model.Queue) {
	r.description(q.Description)
	r.optionalName("cohort", q.Cohort)
	r.namespaces("namespaces", q.Namespaces)
	if s := q.NamespaceSelector; s != nil {
		r.atMost("conditions in namespace_selector", len(s.Meta)+len(s.Rules), maxLabels)
		for _, rule := range s.Rules {
			r.enter("namespace_selector > rule", rule.Key)
			oneOf(r, "operator", rule.Operator, model.SelectIn, model.SelectNotIn, model.SelectExists, model.SelectNotExists)
			r.require((len(rule.Values) > 0) == (rule.Operator == model.SelectIn || rule.Operator == model.SelectNotIn),
				`values go with the operators "in" and "not_in", and only with those`)
			r.leave()
		}
	} else if len(q.Namespaces) == 0 {
		r.warn("serves no namespace, so it admits nothing")
	}
	r.quotas(q.Quotas, "cohort", q.Cohort != "")
	oneOf(r, "strategy", q.Strategy, "", model.BestEffortFIFO, model.StrictFIFO, model.Backfill)
	r.require(!q.Slack || q.Cohort != "", "slack changes what the queue lends, so it needs a cohort")
	r.weight(q.Weight)
	r.atLeast("min_run_time", &q.MinRunTime, 0)
	r.stopPolicy(q.StopPolicy)
	r.fungibility(q.Fungibility)
	r.preemption(q.Preemption)
	r.queueDispatch(q.Dispatch)
	r.queueLimits(q)
	r.atMost("admission checks", len(q.Checks), maxLabels)
	each(r, "admission_check", q.Checks, func(c *model.QueueCheck) string { return c.Name }, func(c *model.QueueCheck) {
		for _, flavor := range c.Flavors {
			if !slices.ContainsFunc(q.Quotas, func(f *model.FlavorQuota) bool { return f.Flavor == flavor }) {
				r.warn("flavors: the queue has no quota of %q, so the check never applies for it", flavor)
			}
		}
	})
}

func (r *report) description(text string) {
	r.atMost("bytes of description", len(text), maxDescription)
}

var namespaceName = lazyregexp.New(`^[a-zA-Z0-9-]{1,128}$`)

func (r *report) namespaces(key string, names []string) {
	for _, name := range names {
		if name != model.AllNamespaces && !namespaceName.MatchString(name) {
			r.fail(`%s: %.60q is neither "*" nor the name of a namespace`, key, name)
		}
	}
}

func (r *report) stopPolicy(policy model.StopPolicy) {
	oneOf(r, "stop_policy", policy, model.StopNone, model.StopHold, model.StopDrain)
}

// Shares are divided by weights, so one that is almost zero would overflow them.
const minWeight, maxWeight = 1e-9, 1e15

func (r *report) weight(weight *float64) {
	if w := model.Value(weight); w != 0 && !(w > minWeight && w <= maxWeight) {
		r.fail("weight must be 0, or above %g and at most %g, not %g", minWeight, maxWeight, w)
	}
}

// quotas checks what a queue or a cohort owns. With shared set it has a tree to lend in.
func (r *report) quotas(quotas []*model.FlavorQuota, parentKey string, shared bool) {
	if !r.atMost("quota blocks", len(quotas), maxFlavors) {
		return
	}
	type group struct{ flavor, resources string }
	groups := map[string]group{} // by resource
	each(r, "quota", quotas, func(q *model.FlavorQuota) string { return q.Flavor }, func(q *model.FlavorQuota) {
		r.require(len(q.Resources) > 0, "a quota needs at least one resource block")
		if !r.atMost("resources", len(q.Resources), maxResources) {
			return
		}
		var names []string
		for _, res := range q.Resources {
			names = append(names, res.Name)
			r.resourceQuota(res, parentKey, shared)
		}
		unique(r, "resource", names, strings.Clone)
		slices.Sort(names)
		own := group{q.Flavor, strings.Join(names, ", ")}
		for _, name := range names {
			if other, ok := groups[name]; ok && other.resources != own.resources {
				r.fail("lists %s, but quota %q lists %s; two flavors list the same resources or share none", own.resources, other.flavor, other.resources)
				return
			}
			groups[name] = own
		}
	})
}

var resourceName = lazyregexp.New(`^[^/\s][^/\pC]*(/[^/\pC]+){0,2}$`)

func (r *report) resourceQuota(res *model.ResourceQuota, parentKey string, shared bool) {
	r.enter("resource", res.Name)
	defer r.leave()
	r.require(len(res.Name) <= maxNameLength && resourceName.MatchString(res.Name),
		`the name must be cpu, memory, disk, cores, allocations, or a device such as "nvidia/gpu"`)
	amount := func(key string, value *int64) {
		if n := model.Value(value); n < 0 || n > model.MaxQuota {
			r.fail("%s must be from 0 to %d, not %d", key, int64(model.MaxQuota), n)
		}
		if value != nil && key != "nominal" && !shared {
			r.fail("%s has no meaning without a %s", key, parentKey)
		}
	}
	amount("nominal", &res.Nominal)
	amount("borrowing_limit", res.BorrowingLimit)
	amount("lending_limit", res.LendingLimit)
	// A cohort also lends what its children lend to it.
	if lent := model.Value(res.LendingLimit); parentKey == "cohort" && lent > max(0, res.Nominal) {
		r.fail("lends %d but owns only %d; lower lending_limit or raise nominal", lent, res.Nominal)
	}
}

func (r *report) fungibility(f model.FlavorFungibility) {
	r.enter("flavor_fungibility", "")
	defer r.leave()
	oneOf(r, "when_can_borrow", f.WhenCanBorrow, "", model.StopSearch, model.TryNextFlavor)
	oneOf(r, "when_can_preempt", f.WhenCanPreempt, "", model.StopSearch, model.TryNextFlavor)
	oneOf(r, "prefer", f.Prefer, "", model.PreferBorrowing, model.PreferPreemption)
	r.require(f.Prefer == "" || (f.WhenCanBorrow == model.TryNextFlavor && f.WhenCanPreempt != model.StopSearch),
		`prefer needs "try_next_flavor" for both when_can_borrow and when_can_preempt`)
}

func (r *report) preemption(p model.QueuePreemption) {
	r.enter("preemption", "")
	defer r.leave()
	oneOf(r, "within_queue", p.WithinQueue, "", model.PreemptNever, model.PreemptLowerPriority, model.PreemptLowerOrNewer)
	oneOf(r, "reclaim_within_cohort", p.ReclaimWithinCohort, "", model.PreemptNever, model.PreemptLowerPriority, model.PreemptAny)
	oneOf(r, "borrow_within_cohort", p.BorrowWithinCohort, "", model.PreemptNever, model.PreemptLowerPriority)
	r.require(!p.BorrowWithinCohort.Enabled() || p.ReclaimWithinCohort.Enabled(), "borrow_within_cohort needs reclaim_within_cohort")
	r.between("max_priority_threshold", model.Value(p.MaxPriorityThreshold), math.MinInt32, math.MaxInt32)
	if p.MaxPriorityThreshold != nil && !p.BorrowWithinCohort.Enabled() {
		r.warn("max_priority_threshold has no effect without borrow_within_cohort")
	}
}

func (r *report) cohort(c *model.Cohort) {
	r.optionalName("parent", c.Parent)
	r.quotas(c.Quotas, "parent", c.Parent != "")
	r.weight(c.Weight)
}

func (r *report) localQueues(set *model.QueueSet) {
	queues := map[string]*model.Queue{}
	for _, q := range set.Queues {
		queues[q.Name] = q
	}
	unique(r, "local_queue", set.LocalQueues, func(l *model.LocalQueue) string { return l.Key().String() })
	for _, l := range set.LocalQueues {
		r.enter("local_queue", l.Name)
		r.name("name", l.Name)
		r.name("queue", l.Queue)
		r.require(namespaceName.MatchString(l.Namespace), "namespace is not the name of a namespace")
		r.weight(l.Weight)
		r.stopPolicy(l.StopPolicy)
		if q := queues[l.Queue]; q != nil && q.NamespaceSelector == nil && !q.Lists(l.Namespace) {
			r.warn("queue %q does not serve namespace %q, so jobs sent here wait", q.Name, l.Namespace)
		}
		r.leave()
	}
}

func (r *report) flavor(f *model.Flavor) {
	r.atMost("node_labels", len(f.NodeLabels), maxLabels)
	for _, key := range slices.Sorted(maps.Keys(f.NodeLabels)) {
		r.label("node_labels", key)
	}
	r.taints(f.Taints)
	r.tolerations(f.Tolerations)
	r.optionalName("topology", f.Topology)
	r.atMost("prices", len(f.Prices), maxResources)
	for _, name := range slices.Sorted(maps.Keys(f.Prices)) {
		r.meteredResource("prices", name)
		if price := f.Prices[name]; price < 0 || price > maxPrice || math.IsNaN(price) {
			r.fail("prices: that of %.60q must be from 0 to %g", name, maxPrice)
		}
	}
}

// maxPrice leaves room for currencies of small units.
const maxPrice = 1e12

// meteredResource checks the name of a resource whose hours are recorded.
func (r *report) meteredResource(where, name string) {
	metered := name == model.ResourceCPU || name == model.ResourceMemory || model.IsDevice(name)
	if !metered || len(name) > maxNameLength || !resourceName.MatchString(name) {
		r.fail(`%s: %.60q is not cpu, memory or a device such as "nvidia/gpu"`, where, name)
	}
}

var labelKey = lazyregexp.New(`^[a-zA-Z0-9_][a-zA-Z0-9._/-]{0,316}$`)

func (r *report) label(where, key string) {
	if !labelKey.MatchString(key) {
		r.fail(`%s: %.60q is not a key: use letters, digits, "-", "_", "." and "/"`, where, key)
	}
}

// ValidateTaints checks the taints of a node.
func ValidateTaints(taints []model.Taint) error {
	r := new(report)
	r.taints(taints)
	return r.err()
}

func (r *report) taints(taints []model.Taint) {
	r.atMost("taints", len(taints), maxLabels)
	unique(r, "taint", taints, func(t model.Taint) string { return t.Key + ":" + string(t.Effect) })
	for _, t := range taints {
		r.label("taint", t.Key)
		r.enter("taint", t.Key)
		if t.Value != "" {
			r.text("value", t.Value)
		}
		oneOf(r, "effect", t.Effect, model.NoSchedule, model.PreferNoSchedule, model.NoExecute)
		r.leave()
	}
}

func (r *report) topologyLevels(t *model.Topology) {
	r.between("the number of levels", len(t.Levels), 1, maxLevels)
	unique(r, "level", t.Levels, strings.Clone)
	for i, level := range t.Levels {
		r.label("levels", level)
		r.require(level != model.HostLevel || i == len(t.Levels)-1, `levels: "host" is the node itself, so it must come last`)
	}
}

func (r *report) priorityClass(p *model.PriorityClass) {
	r.between("value", p.Value, math.MinInt32, math.MaxInt32)
	r.description(p.Description)
}

func (r *report) admissionCheck(c *model.AdmissionCheck) {
	r.text("controller", c.Controller)
	r.atMost("parameters", len(c.Parameters), maxLabels)
}

func (r *report) queueConfig(c *model.QueueConfig) {
	r.enter("settings", "")
	defer r.leave()
	rules := []model.ShareRule{model.AtMostFinalShare, model.BelowInitialShare}
	for _, rule := range c.ShareRules {
		oneOf(r, "share_rules", rule, rules...)
	}
	r.require(len(c.ShareRules) < 2 || slices.Equal(c.ShareRules, rules), `share_rules is one rule, or ["at_most_final_share", "below_initial_share"]`)
	r.require(len(c.ShareRules) == 0 || c.FairSharing, "share_rules needs fair_sharing = true")
	r.namespaces("managed_namespaces", c.ManagedNamespaces)

	// Zero stands for the default.
	period := func(key string, d time.Duration) {
		if d != 0 {
			r.atLeast(key, &d, time.Second)
		}
	}
	period("usage > half_life", c.Usage.HalfLife)
	period("usage > interval", c.Usage.Interval)
	for _, name := range slices.Sorted(maps.Keys(c.Usage.Weights)) {
		r.enter("usage > weights", name)
		r.weight(new(c.Usage.Weights[name]))
		r.leave()
	}
	if p := c.Readiness; p != nil {
		period("readiness > timeout", p.Timeout)
		period("readiness > recovery_timeout", model.Value(p.RecoveryTimeout))
		period("readiness > backoff_base", p.BackoffBase)
		period("readiness > backoff_max", p.BackoffMax)
		r.between("readiness > requeue_limit", model.Value(p.RequeueLimit), 0, maxAmount)
	}
}
