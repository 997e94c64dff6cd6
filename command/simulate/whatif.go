package simulate

import (
	"cmp"
	"fmt"
	"os"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/queue"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/kueue"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
)

// whatIf says what applying a queue file would do to the cluster in a snapshot.
func whatIf(c *cli.Call, snapshot string, units kueue.Units) error {
	set, err := queue.ReadFile(c, c.Args[0], units)
	if err != nil {
		return err
	}
	jobspec.SetQueueDefaults(set, cmp.Or(os.Getenv("NOMAD_NAMESPACE"), model.DefaultNamespace))
	jobspec.ClearServerFields(set)
	warnings, err := jobspec.ValidateQueues(set)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		c.Warn(warning)
	}
	file, err := os.Open(snapshot)
	if err != nil {
		return err
	}
	defer file.Close()
	_, store, err := cluster.ReadArchive(file)
	if err != nil {
		return fmt.Errorf("%s: %w", snapshot, err)
	}
	forecast, err := simulate.WhatIf(store, set)
	if err != nil {
		return err
	}
	return c.Show(forecast, func() error {
		if len(forecast.Effects) == 0 {
			c.Printf("No job would start or be evicted.")
		} else {
			cli.Table(c, forecast.Effects, "Job|Namespace|Queue|Would|Allocations|Reason", func(e simulate.Effect) cli.Row {
				return cli.Row{e.JobID, e.Namespace, e.Queue, e.Would, fmt.Sprintf("%d -> %d", e.Before, e.After), e.Reason}
			})
		}
		c.Printf("Workloads in line: %d -> %d", forecast.WaitingBefore, forecast.WaitingAfter)
		return nil
	})
}
