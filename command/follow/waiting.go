package follow

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	// firstExplanation leaves a job that starts at once unexplained.
	firstExplanation = time.Second
	explanationPace  = 5 * time.Second
	// reminderPace is how often a wait whose cause has not changed is mentioned again.
	reminderPace = time.Minute
)

// Waiting says on standard error why a job has not started and for how long it has waited, until it
// starts or ctx ends.
func Waiting(ctx context.Context, c *cli.Call, jobID string) {
	client, began := c.API, time.Now()
	var said string
	var saidAt time.Time
	for pause := firstExplanation; pace.Sleep(ctx, pause); pause = explanationPace {
		why, err := client.Why(jobID).Get(ctx)
		if err != nil {
			continue // whoever waits for the job reports what is wrong
		}
		if !why.Waiting {
			return
		}
		if text := describeWait(why); text != said || time.Since(saidAt) > reminderPace {
			c.Notef("Waiting for %s. %s", cli.Span(time.Since(began)), text)
			said, saidAt = text, time.Now()
		}
	}
}

func describeWait(why *model.Why) string {
	parts := []string{describe.Wait(why)}
	if why.Position > 0 {
		parts = append(parts, fmt.Sprintf("It is number %d of %d in line.", why.Position, why.InLine))
	}
	if start := why.Start(); !start.IsZero() {
		parts = append(parts, "It is expected to start by "+cli.Text(start)+".")
	}
	return strings.Join(parts, " ")
}
