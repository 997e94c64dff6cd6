package queue

import (
	"cmp"
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var listCommand = cli.Command{
	Name:    "queue list",
	Summary: "List queues, or the objects of another kind",
	Help:    "Only local queues belong to a namespace. Every other kind is the same in all.",
	Example: "nomad queue list\nnomad queue list -kind=flavor",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		f.Paging()
		kind := kindFlag(f)
		return func(ctx context.Context, c *cli.Call) error { return list(ctx, c, *kind) }
	},
}

func list(ctx context.Context, c *cli.Call, kind model.QueueKind) error {
	switch kind {
	case model.KindLocalQueue:
		return cli.List(ctx, c, c.API.LocalQueues(), "No local queues", "Name|Namespace|Queue|Weight|Stopped", func(l *model.LocalQueue) cli.Row {
			return cli.Row{l.Name, l.Namespace, l.Queue, weight(l.Weight), l.StopPolicy}
		})
	case model.KindCohort:
		return cli.List(ctx, c, c.API.Cohorts(), "No cohorts are defined", "Name|Parent|Weight|Flavors", func(o *model.Cohort) cli.Row {
			var flavors []string
			for _, quota := range o.Quotas {
				flavors = append(flavors, quota.Flavor)
			}
			return cli.Row{o.Name, o.Parent, weight(o.Weight), flavors}
		})
	case model.KindFlavor:
		return cli.List(ctx, c, c.API.Flavors(), "No flavors", "Name|Node Labels|Taints|Topology", func(f *model.Flavor) cli.Row {
			return cli.Row{f.Name, f.NodeLabels, f.Taints, f.Topology}
		})
	case model.KindTopology:
		return cli.List(ctx, c, c.API.Topologies(), "No topologies", "Name|Levels", func(t *model.Topology) cli.Row {
			return cli.Row{t.Name, t.Levels}
		})
	case model.KindPriorityClass:
		return cli.List(ctx, c, c.API.PriorityClasses(), "No priority classes", "Name|Value|Description", func(p *model.PriorityClass) cli.Row {
			return cli.Row{p.Name, p.Value, p.Description}
		})
	case model.KindAdmissionCheck:
		return cli.List(ctx, c, c.API.AdmissionChecks(), "No admission checks", "Name|Controller|Active|Message", func(a *model.AdmissionCheck) cli.Row {
			return cli.Row{a.Name, a.Controller, a.Active, a.Message}
		})
	}
	const none = `No queues; "nomad queue init" writes an example`
	return cli.List(ctx, c, c.API.QueueStatuses(), none, "Name|Cohort|Status|Pending|Reserved|Admitted|Evicting", func(q *model.QueueStatus) cli.Row {
		return cli.Row{q.Name, q.Cohort, state(q), q.Pending, q.Reserved, q.Admitted, q.Evicting}
	})
}

func weight(set *float64) float64 { return *cmp.Or(set, new(1.0)) }
