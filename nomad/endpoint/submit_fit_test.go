package endpoint

import (
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func TestAJobWithoutAWorkingDriverIsToldWhatANodeLacks(t *testing.T) {
	cluster := simulate.New(1)
	join := func(id string, exec model.DriverInfo) {
		node := simulate.NewNode(id, 2000, 4096)
		node.Drivers = map[string]*model.DriverInfo{"exec": &exec}
		cluster.Do(state.RegisterNode{Node: node})
	}
	join("n1", model.DriverInfo{HealthDescription: "the agent must run as root"})
	if got := driverRemedy(cluster.Store.Read(), jobOfCPU(100)); !strings.Contains(got, `"exec" driver: the agent must run as root`) {
		t.Errorf("got the remedy %q", got)
	}
	join("n2", model.DriverInfo{Detected: true, Healthy: true, HealthDescription: "Healthy"})
	if got := driverRemedy(cluster.Store.Read(), jobOfCPU(100)); got != "" {
		t.Errorf("with a node whose driver works, got the remedy %q", got)
	}
}
