// Package usage is "nomad usage": who has used the cluster, and how well.
package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/usagecsv"
)

// Command is "nomad usage".
var Command = cli.Command{
	Name:    "usage",
	Summary: "Show who has used the cluster, and how well",
	Help: `It adds up what has run and what is running, in every namespace unless one is
named. A user sees their own, and a queue's operator the queue's.

A time is a date, a date and a time, a month, or how long ago, such as 7d. Days
are those of UTC, and so are times that name no zone. Memory is in GiB-hours.
Evicted and Failed are the hours of batch work that ended so: GPU-hours if the
report has any.`,
	Example: "nomad usage -since 7d -by user,queue\nnomad usage -since 2030-01 -until 2030-02 -by user -csv\nnomad usage -idle\nnomad usage -runs -job train",
	Setup: func(f *cli.Flags) cli.Run {
		var o options
		f.Format()
		f.Verbose()
		f.Func("since", "Count from this `time`; by default the last 30 days and today.", timeFlag(&o.filter.Since))
		f.Func("until", "Count until before this `time`; by default until now.", timeFlag(&o.filter.Until))
		f.StringVar(&o.by, "by", "user", "Break down by these `keys`, with commas: user, queue, namespace, flavor, job, day.")
		f.StringVar(&o.filter.User, "user", "", "Count only this `user`.")
		f.StringVar(&o.filter.Queue, "queue", "", "Count only this `queue`.")
		f.StringVar(&o.filter.Flavor, "flavor", "", "Count only this `flavor`.")
		f.StringVar(&o.filter.JobID, "job", "", "Count only this `job`, by default since it first ran.")
		f.BoolVar(&o.csv, "csv", false, "Print CSV.")
		f.BoolVar(&o.idle, "idle", false, "List the GPUs that are held now and doing nothing.")
		f.BoolVar(&o.runs, "runs", false, "List each run in place of totals.")
		return o.run
	},
}

type options struct {
	filter          api.UsageFilter
	by              string
	csv, idle, runs bool
}

const (
	day         = 24 * time.Hour
	defaultDays = 30
)

func timeFlag(target *time.Time) func(string) error {
	return func(text string) error {
		if t, ok := cli.ParseTime(text, time.UTC); ok {
			*target = t
			return nil
		}
		ago, err := cli.ParseDuration(text)
		if err != nil {
			return errors.New("want a date such as 2030-01-31, a time such as 2030-01-31T09:00, or how long ago, such as 7d")
		}
		*target = time.Now().Add(-ago)
		return nil
	}
}

func (o *options) run(ctx context.Context, c *cli.Call) error {
	switch {
	case o.csv && c.Formatted():
		return errors.New("-csv cannot be used with -json or -t")
	case o.idle && (o.runs || c.Given("by") || c.Given("since") || c.Given("until")):
		return errors.New("-idle is about the present, and cannot be used with -runs, -by, -since or -until")
	case o.runs && c.Given("by"):
		return errors.New("-runs adds nothing up, so it cannot be used with -by")
	}
	if o.filter.JobID == "" {
		o.filter.Namespace = cmp.Or(c.API.CurrentNamespace(), model.AllNamespaces)
	}
	if o.idle {
		return o.showIdle(ctx, c)
	}
	if !c.Given("since") && o.filter.JobID == "" {
		o.filter.Since = cmp.Or(o.filter.Until, time.Now()).Truncate(day).Add(-defaultDays * day)
	}
	if o.runs {
		return o.showRuns(ctx, c)
	}
	return o.showReport(ctx, c)
}

func (o *options) showIdle(ctx context.Context, c *cli.Call) error {
	idle, err := c.API.IdleGPUs(o.filter).Get(ctx)
	if err != nil {
		return err
	}
	if o.csv {
		return usagecsv.Idle(c.Stdout, idle)
	}
	return c.Show(idle, func() error {
		if len(idle) == 0 {
			c.Printf("No GPU is held and idle")
			return nil
		}
		cli.Table(c, idle, "GPU|Node|User|Queue|Namespace|Job|Allocation|Idle For", func(g model.IdleGPU) cli.Row {
			return cli.Row{g.DeviceID, g.NodeName, g.User, g.Queue, g.Namespace, g.JobID, c.ID(g.AllocID), cli.Span(max(0, time.Since(g.Since)))}
		})
		return nil
	})
}

func (o *options) showRuns(ctx context.Context, c *cli.Call) error {
	records := c.API.AllUsageRecords(ctx, o.filter)
	if o.csv {
		return usagecsv.Runs(c.Stdout, records)
	}
	all := []*model.UsageRecord{}
	for record, err := range records {
		if err != nil {
			return err
		}
		if len(all) == maxListedRuns {
			return fmt.Errorf("there are more than %d runs; ask for fewer, or use -csv, which takes any number", maxListedRuns)
		}
		all = append(all, record)
	}
	return c.Show(all, func() error {
		if len(all) == 0 {
			c.Printf("Nothing ran")
			return nil
		}
		cli.Table(c, all, "Allocation|Namespace|Job|Member|User|Queue|Node|Devices|Start|Waited|Ran|Outcome|Exit Code", func(r *model.UsageRecord) cli.Row {
			id, member := c.ID(r.AllocID), fmt.Sprintf("%s[%d]", r.Group, r.Index)
			if r.Members > 0 {
				id, member = "", fmt.Sprintf("%s[all %d]", r.Group, r.Members)
			}
			return cli.Row{id, r.Namespace, r.JobID, member, r.User, r.Queue, r.NodeName, r.Devices, r.Start,
				cli.Span(r.Waited), cli.Span(r.End.Sub(r.Start)), cli.Status(r.Outcome), r.ExitCode}
		})
		return nil
	})
}

// maxListedRuns bounds what is held in memory to be aligned.
const maxListedRuns = 200_000

func (o *options) showReport(ctx context.Context, c *cli.Call) error {
	var by []model.UsageKey
	for word := range strings.SplitSeq(o.by, ",") {
		by = append(by, model.UsageKey(word))
	}
	report, err := c.API.Usage(o.filter, by...).Get(ctx)
	if err != nil {
		return err
	}
	if o.csv {
		return usagecsv.Report(c.Stdout, report)
	}
	return c.Show(report, func() error {
		printReport(c, report)
		return nil
	})
}
