package kueue

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// Kueue's spellings. Those of v1beta1 are accepted in both versions.
var (
	strategies     = map[string]model.QueueStrategy{"BestEffortFIFO": model.BestEffortFIFO, "StrictFIFO": model.StrictFIFO}
	stopPolicies   = map[string]model.StopPolicy{"None": model.StopNone, "Hold": model.StopHold, "HoldAndDrain": model.StopDrain}
	whenCanBorrow  = map[string]model.FlavorSearch{"MayStopSearch": model.StopSearch, "Borrow": model.StopSearch, "TryNextFlavor": model.TryNextFlavor}
	whenCanPreempt = map[string]model.FlavorSearch{"MayStopSearch": model.StopSearch, "Preempt": model.StopSearch, "TryNextFlavor": model.TryNextFlavor}
	preferences    = map[string]model.FlavorPreference{"BorrowingOverPreemption": model.PreferBorrowing, "PreemptionOverBorrowing": model.PreferPreemption}
	admissionModes = map[string]bool{"UsageBasedAdmissionFairSharing": true, "NoAdmissionFairSharing": false}
	selectors      = map[string]string{"In": model.SelectIn, "NotIn": model.SelectNotIn, "Exists": model.SelectExists, "DoesNotExist": model.SelectNotExists}
	preemptions    = map[string]model.PreemptionPolicy{
		"Never": model.PreemptNever, "LowerPriority": model.PreemptLowerPriority,
		"LowerOrNewerEqualPriority": model.PreemptLowerOrNewer, "Any": model.PreemptAny,
	}
)

func translate[T any](r *reader, field, word string, words map[string]T) T {
	value, ok := words[word]
	if !ok && word != "" {
		r.fail("%s must be one of %s, not %q", field, strings.Join(slices.Sorted(maps.Keys(words)), ", "), word)
	}
	return value
}

type fairSharing struct {
	Weight string `hcl:"weight,optional"`
}

func (r *reader) weight(f fairSharing) *float64 {
	if f.Weight == "" {
		return nil
	}
	exact, err := parseQuantity(f.Weight)
	if err != nil {
		r.fail("fairSharing.weight: %w", err)
		return nil
	}
	weight, _ := exact.Float64()
	return &weight
}

type resourceGroup struct {
	Covered []string `hcl:"coveredResources"`
	Flavors []struct {
		Name      string `hcl:"name"`
		Resources []struct {
			Name      string `hcl:"name"`
			Nominal   string `hcl:"nominalQuota"`
			Borrowing string `hcl:"borrowingLimit,optional"`
			Lending   string `hcl:"lendingLimit,optional"`
		} `hcl:"resources"`
	} `hcl:"flavors"`
}

func (r *reader) quotas(groups []resourceGroup) (quotas []*model.FlavorQuota) {
	covered := map[string]bool{}
	for _, group := range groups {
		for _, name := range group.Covered {
			if covered[name] {
				r.fail("coveredResources: %q is listed twice", name)
			}
			covered[name] = true
			if own := Resource(name); own == name && name != model.ResourceCPU && name != model.ResourceMemory {
				r.note("%q is charged only for devices of that name; DRA and resource transformations do not carry over", name)
			}
		}
		for _, flavor := range group.Flavors {
			quota := &model.FlavorQuota{Flavor: flavor.Name}
			var names []string
			for _, res := range flavor.Resources {
				amount := func(field, quantity string) *int64 {
					if quantity == "" && field != "nominalQuota" {
						return nil
					}
					n, err := r.units.Quota(res.Name, quantity)
					if err != nil {
						r.fail("%s of %s in flavor %q: %w", field, res.Name, flavor.Name, err)
					}
					return &n
				}
				names = append(names, res.Name)
				quota.Resources = append(quota.Resources, &model.ResourceQuota{
					Name: Resource(res.Name), Nominal: *amount("nominalQuota", res.Nominal),
					BorrowingLimit: amount("borrowingLimit", res.Borrowing), LendingLimit: amount("lendingLimit", res.Lending),
				})
			}
			slices.Sort(names)
			if !slices.Equal(names, slices.Sorted(slices.Values(group.Covered))) {
				r.fail("flavor %q has the resources %q, but coveredResources is %q", flavor.Name, names, group.Covered)
			}
			quotas = append(quotas, quota)
		}
	}
	return quotas
}

type clusterQueueSpec struct {
	Cohort      string          `hcl:"cohort,optional"`
	CohortName  string          `hcl:"cohortName,optional"`
	Groups      []resourceGroup `hcl:"resourceGroups,block"`
	Strategy    string          `hcl:"queueingStrategy,optional"`
	StopPolicy  string          `hcl:"stopPolicy,optional"`
	FairSharing fairSharing     `hcl:"fairSharing,block"`
	Selector    *struct {
		Labels      map[string]string `hcl:"matchLabels,block"`
		Expressions []struct {
			Key      string   `hcl:"key"`
			Operator string   `hcl:"operator"`
			Values   []string `hcl:"values,optional"`
		} `hcl:"matchExpressions,block"`
	} `hcl:"namespaceSelector,block"`
	Fungibility struct {
		WhenCanBorrow  string `hcl:"whenCanBorrow,optional"`
		WhenCanPreempt string `hcl:"whenCanPreempt,optional"`
		Preference     string `hcl:"preference,optional"`
	} `hcl:"flavorFungibility,block"`
	Preemption struct {
		Within  string `hcl:"withinClusterQueue,optional"`
		Reclaim string `hcl:"reclaimWithinCohort,optional"`
		Borrow  struct {
			Policy    string `hcl:"policy,optional"`
			Threshold *int   `hcl:"maxPriorityThreshold,optional"`
		} `hcl:"borrowWithinCohort,block"`
	} `hcl:"preemption,block"`
	Checks        []string `hcl:"admissionChecks,optional"`
	CheckStrategy struct {
		Checks []struct {
			Name      string   `hcl:"name"`
			OnFlavors []string `hcl:"onFlavors,optional"`
		} `hcl:"admissionChecks,block"`
	} `hcl:"admissionChecksStrategy,block"`
	Scope struct {
		Mode string `hcl:"admissionMode,optional"`
	} `hcl:"admissionScope,block"`
	Concurrent hclfile.Body `hcl:"concurrentAdmissionPolicy,block"`
}

func (r *reader) clusterQueue(m *manifest) {
	var spec clusterQueueSpec
	if !r.decode(m.Spec, &spec) {
		return
	}
	if spec.Concurrent != nil {
		r.fail("concurrentAdmissionPolicy does not carry over: concurrent admission is not supported")
	}
	if spec.Cohort != "" && spec.CohortName != "" {
		r.fail("set either cohort or cohortName")
	}
	q := &model.Queue{
		Name:         m.Metadata.Name,
		Cohort:       cmp.Or(spec.CohortName, spec.Cohort),
		Quotas:       r.quotas(spec.Groups),
		Strategy:     translate(r, "queueingStrategy", spec.Strategy, strategies),
		StopPolicy:   translate(r, "stopPolicy", spec.StopPolicy, stopPolicies),
		Weight:       r.weight(spec.FairSharing),
		OrderByUsage: translate(r, "admissionMode", spec.Scope.Mode, admissionModes),
		Fungibility: model.FlavorFungibility{
			WhenCanBorrow:  translate(r, "whenCanBorrow", spec.Fungibility.WhenCanBorrow, whenCanBorrow),
			WhenCanPreempt: translate(r, "whenCanPreempt", spec.Fungibility.WhenCanPreempt, whenCanPreempt),
			Prefer:         translate(r, "preference", spec.Fungibility.Preference, preferences),
		},
		Preemption: model.QueuePreemption{
			WithinQueue:          translate(r, "withinClusterQueue", spec.Preemption.Within, preemptions),
			ReclaimWithinCohort:  translate(r, "reclaimWithinCohort", spec.Preemption.Reclaim, preemptions),
			BorrowWithinCohort:   translate(r, "borrowWithinCohort.policy", spec.Preemption.Borrow.Policy, preemptions),
			MaxPriorityThreshold: spec.Preemption.Borrow.Threshold,
		},
	}
	if s := spec.Selector; s != nil {
		q.NamespaceSelector = &model.NamespaceSelector{Meta: s.Labels}
		for _, e := range s.Expressions {
			rule := &model.SelectorRule{Key: e.Key, Operator: translate(r, "operator", e.Operator, selectors), Values: e.Values}
			q.NamespaceSelector.Rules = append(q.NamespaceSelector.Rules, rule)
		}
	}
	for _, name := range spec.Checks {
		q.Checks = append(q.Checks, &model.QueueCheck{Name: name})
	}
	for _, check := range spec.CheckStrategy.Checks {
		q.Checks = append(q.Checks, &model.QueueCheck{Name: check.Name, Flavors: check.OnFlavors})
	}
	r.set.Queues = append(r.set.Queues, q)
}

func (r *reader) localQueue(m *manifest) {
	var spec struct {
		Queue       string      `hcl:"clusterQueue"`
		StopPolicy  string      `hcl:"stopPolicy,optional"`
		FairSharing fairSharing `hcl:"fairSharing,block"`
	}
	if r.decode(m.Spec, &spec) {
		r.set.LocalQueues = append(r.set.LocalQueues, &model.LocalQueue{
			Name: m.Metadata.Name, Namespace: m.Metadata.Namespace, Queue: spec.Queue,
			Weight: r.weight(spec.FairSharing), StopPolicy: translate(r, "stopPolicy", spec.StopPolicy, stopPolicies),
		})
	}
}

func (r *reader) cohort(m *manifest) {
	var spec struct {
		Parent      string          `hcl:"parentName,optional"`
		Groups      []resourceGroup `hcl:"resourceGroups,block"`
		FairSharing fairSharing     `hcl:"fairSharing,block"`
	}
	if r.decode(m.Spec, &spec) {
		r.set.Cohorts = append(r.set.Cohorts, &model.Cohort{
			Name: m.Metadata.Name, Parent: spec.Parent, Quotas: r.quotas(spec.Groups), Weight: r.weight(spec.FairSharing),
		})
	}
}
