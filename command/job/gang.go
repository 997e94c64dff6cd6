package job

import (
	"fmt"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// gangEventsShown is how many of the latest events are printed without -verbose.
const gangEventsShown = 10

var deadlineNames = map[model.GangPhase]string{
	model.GangStarting: "Warm-up Ends", model.GangUnhealthy: "Grace Ends", model.GangResetting: "Pause Ends",
	model.GangHeld: "Hold Ends", model.GangSucceeded: "Kept Until",
}

func printGang(c *cli.Call, spec *model.Gang, status *model.GangStatus) {
	leader := ""
	if roster := model.Value(status.Roster); len(roster.Hosts()) > 0 && !status.Phase.Final() && status.Phase != model.GangWaiting {
		leader = fmt.Sprintf("%s, port %d", roster.Hosts()[0], roster.LeaderPort)
	}
	deadline := time.Time{}
	if deadlineNames[status.Phase] != "" {
		deadline = status.Deadline
	}
	c.Section("Gang")
	c.Fields(
		"Phase", cli.Status(status.Phase),
		"Run", status.Run,
		"Retries", fmt.Sprintf("%d of %d", status.Retries, *spec.RetryLimit),
		"Leader", cli.Optional(leader),
		deadlineNames[status.Phase], cli.Optional(deadline),
	)
	events := status.Events
	if !c.Verbose {
		events = events[max(0, len(events)-gangEventsShown):]
	}
	if len(events) > 0 {
		c.Section("Gang Events")
		cli.Table(c, events, "Time|Run|Phase|Description", func(e model.GangEvent) cli.Row {
			return cli.Row{e.Time, e.Run, cli.Status(e.Phase), e.Message}
		})
	}
}
