package view

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// DeploymentHeader is the header of a table of [DeploymentRow].
const DeploymentHeader = "ID|Job ID|Job Version|Status|Description"

// DeploymentRow is a deployment in a table.
func DeploymentRow(c *cli.Call, d *model.Deployment) cli.Row {
	return cli.Row{c.ID(d.ID), d.JobID, d.JobVersion, cli.Status(d.Status), d.StatusDescription}
}

// Deployment prints a deployment and the progress of its groups.
func Deployment(c *cli.Call, d *model.Deployment) {
	c.Fields("ID", c.ID(d.ID), "Job ID", d.JobID, "Job Version", d.JobVersion,
		"Status", cli.Status(d.Status), "Description", d.StatusDescription)
	c.Section("Deployed")
	cli.MapTable(c, d.TaskGroups, "Task Group|Auto Revert|Promoted|Desired|Canaries|Placed|Healthy|Unhealthy|Progress Deadline",
		func(name string, g model.DeploymentState) cli.Row {
			var promoted any = "N/A"
			if g.DesiredCanaries > 0 {
				promoted = g.Promoted
			}
			return cli.Row{name, g.AutoRevert, promoted, g.DesiredTotal, g.DesiredCanaries,
				g.PlacedAllocs, g.HealthyAllocs, g.UnhealthyAllocs, g.RequireProgressBy}
		})
}
