package model

import "testing"

func TestAQueueServesTheNamespacesThatItsSelectorPicks(t *testing.T) {
	rule := func(key, operator string, values ...string) *NamespaceSelector {
		return &NamespaceSelector{Rules: []*SelectorRule{{key, operator, values}}}
	}
	for selector, want := range map[*NamespaceSelector]bool{
		nil:                                     false,
		{}:                                      true,
		{Meta: map[string]string{"tier": "a"}}:  true,
		{Meta: map[string]string{"tier": "b"}}:  false,
		rule("tier", SelectIn, "a", "b"):        true,
		rule("tier", SelectIn, "b"):             false,
		rule("tier", SelectNotIn, "a"):          false,
		rule("cost", SelectNotIn, "a"):          true,
		rule("tier", SelectExists):              true,
		rule("tier", SelectNotExists):           false,
		rule(NamespaceNameLabel, SelectIn, "n"): true,
	} {
		if got := (&Queue{NamespaceSelector: selector}).Serves(&Namespace{Name: "n", Meta: map[string]string{"tier": "a"}}); got != want {
			t.Errorf("%+v: got %t", selector, got)
		}
	}
}

func TestEachTypeOfJobHasItsOwnSwitchForPreemption(t *testing.T) {
	configs := map[JobType]PreemptionConfig{
		JobSystem: {SystemSchedulerEnabled: true}, JobSysBatch: {SysBatchSchedulerEnabled: true},
		JobBatch: {BatchSchedulerEnabled: true}, JobService: {ServiceSchedulerEnabled: true},
	}
	for allowed, config := range configs {
		for kind := range configs {
			if config.Allows(kind) != (kind == allowed) {
				t.Errorf("%+v is wrong about %s jobs", config, kind)
			}
		}
	}
}
