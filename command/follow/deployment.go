package follow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// Deployment follows a deployment to its end, and fails unless it succeeds.
// It redraws at most once in each pace.
func Deployment(ctx context.Context, c *cli.Call, id string, pace time.Duration) error {
	step(c, "Monitoring deployment %s", c.ID(id))
	p := progress{c: c}
	d, err := c.API.Deployment(id).Until(ctx, func(d *model.Deployment) bool {
		p.show(deploymentLines(c, d))
		if d.Active() {
			time.Sleep(pace)
		}
		return !d.Active()
	})
	if err != nil {
		return err
	}
	step(c, "Deployment %s %s: %s", c.ID(id), cli.Status(d.Status), d.StatusDescription)
	if d.Status != model.DeploymentSuccessful {
		allocs, err := c.API.DeploymentAllocs(id).Get(ctx)
		if err != nil {
			return err
		}
		explainFailures(c, allocs)
		return cli.Exit(1)
	}
	return nil
}

func deploymentLines(c *cli.Call, d *model.Deployment) (lines []string) {
	promotable := false
	for _, name := range slices.Sorted(maps.Keys(d.TaskGroups)) {
		g := d.TaskGroups[name]
		line := fmt.Sprintf("%s: %d of %d placed, %d healthy", name, g.PlacedAllocs, g.DesiredTotal, g.HealthyAllocs)
		if g.AwaitsPromotion() {
			line = fmt.Sprintf("%s: %d of %d canaries placed, %d healthy", name, g.PlacedAllocs, g.DesiredCanaries, g.HealthyAllocs)
			promotable = promotable || !g.AutoPromote && g.HealthyAllocs >= g.DesiredCanaries
		}
		if g.UnhealthyAllocs > 0 {
			line += fmt.Sprintf(", %d unhealthy", g.UnhealthyAllocs)
		}
		lines = append(lines, line)
	}
	if d.Status == model.DeploymentPaused {
		lines = append(lines, "Paused. To go on: nomad deployment resume "+c.ID(d.ID))
	} else if promotable && d.Active() {
		lines = append(lines, "To go on: nomad deployment promote "+c.ID(d.ID))
	}
	return lines
}
