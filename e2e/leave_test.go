//go:build linux

package e2e

import (
	"slices"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestAServerLeavesOnItsSignalAndRejoinsIfAsked(t *testing.T) {
	for setting, signal := range map[string]syscall.Signal{"leave_on_interrupt": syscall.SIGINT, "leave_on_terminate": syscall.SIGTERM} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			stays := harness.Start(t, harness.Config{Server: true})
			goes := harness.Start(t, harness.Config{
				Server: true, Region: "other", Join: []*harness.Agent{stays}, HCL: setting + " = true", ServerHCL: "rejoin_after_leave = true",
			})
			await := func(status string) {
				harness.Await(t, "it to be "+status, stays.API.Members(), func(pool *model.Members) bool {
					return slices.ContainsFunc(pool.Members, func(m *model.Member) bool { return m.Name == goes.Name+".other" && m.Status == status })
				})
			}
			await("alive")
			// It can rejoin only a server that it has heard of.
			harness.Await(t, "it to know the other", goes.API.Members(), func(pool *model.Members) bool { return len(pool.Members) == 2 })
			goes.Stop(signal)
			await("left")
			goes.Join = nil
			goes.Launch()
			await("alive")
		})
	}
}
