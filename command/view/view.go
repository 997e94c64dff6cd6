// Package view prints the objects that more than one family of commands shows.
package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// AllocHeader is the header of a table of [AllocRow].
const AllocHeader = "ID|Node|Name|Version|Desired|Status|Created|Modified"

// AllocRow is an allocation in a table.
func AllocRow(c *cli.Call, a *model.AllocListStub) cli.Row {
	return cli.Row{c.ID(a.ID), cmp.Or(a.NodeName, c.ID(a.NodeID)), a.Name, a.JobVersion, a.DesiredStatus,
		AllocStatus(a), c.Ago(a.CreateTime), c.Ago(a.ModifyTime)}
}

// AllocStatus is an allocation's client status, unless that would mislead.
func AllocStatus(a *model.AllocListStub) cli.Styled {
	switch {
	case a.Hold != nil && !a.ClientStatus.Ended():
		return cli.Status("reserved")
	case a.Interrupted && a.ClientStatus == model.ClientComplete && a.JobType.RunsOnce():
		return cli.Yellow("interrupted")
	}
	return cli.Status(a.ClientStatus)
}

// Allocs prints a section of allocations, newest first.
func Allocs(c *cli.Call, allocs []*model.AllocListStub) {
	c.Section("Allocations")
	if len(allocs) == 0 {
		c.Printf("No allocations placed")
		return
	}
	newestFirst := slices.SortedFunc(slices.Values(allocs), func(a, b *model.AllocListStub) int {
		return cmp.Or(cmp.Compare(b.CreateIndex, a.CreateIndex), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	cli.Table(c, newestFirst, AllocHeader, func(a *model.AllocListStub) cli.Row { return AllocRow(c, a) })
}

// EvalHeader is the header of a table of [EvalRow].
const EvalHeader = "ID|Priority|Triggered By|Job ID|Namespace|Status|Placement Failures|Created"

// EvalRow is an evaluation in a table.
func EvalRow(c *cli.Call, e *model.Evaluation) cli.Row {
	return cli.Row{c.ID(e.ID), e.Priority, e.TriggeredBy, e.JobID, e.Namespace, cli.Status(e.Status), len(e.FailedTGAllocs) > 0, c.Ago(e.CreateTime)}
}

// Jobs prints a list of jobs.
func Jobs(ctx context.Context, c *cli.Call, jobs api.Query[[]*model.JobListStub]) error {
	header, row := "ID|Type|Priority|Status|Submit Date", func(j *model.JobListStub) cli.Row {
		return cli.Row{j.ID, JobType(j.Type, j.Periodic, j.ParameterizedJob && j.ParentID == ""), j.Priority,
			JobStatus(j.Status, j.Result, j.Stop, j.Suspended), time.Unix(0, j.SubmitTime)}
	}
	if c.API.CurrentNamespace() != model.AllNamespaces {
		return cli.List(ctx, c, jobs, "No jobs", header+"|Owner", func(j *model.JobListStub) cli.Row { return append(row(j), j.Owner) })
	}
	return cli.List(ctx, c, jobs, "No jobs", header+"|Namespace|Owner", func(j *model.JobListStub) cli.Row { return append(row(j), j.Namespace, j.Owner) })
}

// JobType is a job's type, and how it launches children if it does.
func JobType(t model.JobType, periodic, parameterized bool) string {
	text := string(t)
	if periodic {
		text += "/periodic"
	}
	if parameterized {
		text += "/parameterized"
	}
	return text
}

// JobStatus is a job's status, with its result once it has one, or else whether it is suspended.
func JobStatus(status model.JobStatus, result model.JobResult, stop, suspended bool) cli.Styled {
	if suspended && status != model.JobDead {
		return cli.Status(dashboard.StandingSuspended).As(fmt.Sprintf("%s (suspended)", status))
	}
	if result == "" && stop {
		result = model.JobStopped
	}
	if result == "" {
		return cli.Status(status)
	}
	return cli.Status(result).As(fmt.Sprintf("%s (%s)", status, result))
}

// NodeHeader is the header of a table of [NodeRow].
const NodeHeader = "ID|Node Pool|DC|Name|Class|Drain|Eligibility|Status"

// NodeRow is a node in a table.
func NodeRow(c *cli.Call, n *model.NodeListStub) cli.Row {
	return cli.Row{c.ID(n.ID), n.NodePool, n.Datacenter, n.Name, n.NodeClass, n.Drain, n.SchedulingEligibility, cli.Status(n.Status)}
}

// MiB renders an amount of memory or disk that is counted in MB.
func MiB(mb int) string { return humanize.IBytes(uint64(max(mb, 0)) << 20) }

// Count renders a number with its noun, as in "1 node" and "2 nodes".
func Count(n int, noun string) string { return english.Plural(n, noun, "") }
