package services

import (
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestCheckRestartCountsOnlyRealFailuresInARow(t *testing.T) {
	seen := map[rune]*api.AgentCheck{
		'p': {Status: api.HealthPassing},
		'w': {Status: api.HealthWarning, Output: "slow"},
		'c': {Status: api.HealthCritical, Output: "down"},
		'n': {Status: api.HealthCritical}, // it has not run yet
		'-': nil,                          // Consul is away
	}
	for _, test := range []struct {
		seconds, want  string
		ignoreWarnings bool
	}{
		{"pccc", "...R", false},
		{"ccpcc", ".....", false},
		{"cc--cc", "......", false},
		{"p-nnp", ".....", false},
		{"www", "..R", false},
		{"www", "...", true},
	} {
		c, got := &consulCheck{}, ""
		c.spec.Interval, c.spec.Timeout = time.Second, time.Second
		c.spec.CheckRestart = &model.CheckRestart{Limit: 3, IgnoreWarnings: test.ignoreWarnings}
		for second, status := range test.seconds {
			got += map[bool]string{false: ".", true: "R"}[c.observe(seen[status], time.Unix(int64(second), 0))]
		}
		if got != test.want {
			t.Errorf("%+v: the restarts are %s", test, got)
		}
	}
}
