package system

import (
	"cmp"
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// setting is one of the scheduler's switches.
type setting struct {
	flag, title, help string
	value             *bool
}

func switches(s *model.SchedulerConfig) []setting {
	p := &s.PreemptionConfig
	return []setting{
		{"memory-oversubscription", "Memory Oversubscription", "Honour memory_max.", &s.MemoryOversubscriptionEnabled},
		{"reject-job-registration", "Reject Job Registration", "Refuse jobs, except from management tokens.", &s.RejectJobRegistration},
		{"pause-eval-broker", "Pause Eval Broker", "Schedule nothing.", &s.PauseEvalBroker},
		{"preempt-system-scheduler", "Preemption System Scheduler", "Let system jobs evict work of lower priority.", &p.SystemSchedulerEnabled},
		{"preempt-service-scheduler", "Preemption Service Scheduler", "Let services do so.", &p.ServiceSchedulerEnabled},
		{"preempt-batch-scheduler", "Preemption Batch Scheduler", "Let batch jobs do so.", &p.BatchSchedulerEnabled},
		{"preempt-sysbatch-scheduler", "Preemption SysBatch Scheduler", "Let sysbatch jobs do so.", &p.SysBatchSchedulerEnabled},
	}
}

var getConfig = cli.Command{
	Name:    "operator scheduler get-config",
	Summary: "Show the scheduler's settings",
	Example: "nomad operator scheduler get-config",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			reply, err := c.API.SchedulerConfig().Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(reply, func() error {
				fields := []any{"Scheduler Algorithm", reply.SchedulerConfig.SchedulerAlgorithm}
				for _, s := range switches(reply.SchedulerConfig) {
					fields = append(fields, s.title, s.value)
				}
				c.Fields(append(fields, "Modify Index", reply.SchedulerConfig.ModifyIndex)...)
				return nil
			})
		}
	},
}

var setConfig = cli.Command{
	Name:    "operator scheduler set-config",
	Summary: "Change the scheduler's settings",
	Help:    "Only those that are given change. Turn a switch off with =false.",
	Example: "nomad operator scheduler set-config -scheduler-algorithm=spread -preempt-batch-scheduler=true",
	Setup: func(f *cli.Flags) cli.Run {
		var given model.SchedulerConfig
		var checkIndex *uint64
		f.Index(&checkIndex, "check-index", "Change them only if their modify `index` is this.")
		f.StringVar(&given.SchedulerAlgorithm, "scheduler-algorithm", "", "How to choose among nodes that fit: `binpack|spread`.")
		wanted := switches(&given)
		for _, s := range wanted {
			f.BoolVar(s.value, s.flag, false, s.help)
		}
		return func(ctx context.Context, c *cli.Call) error {
			reply, err := c.API.SchedulerConfig().Get(ctx)
			if err != nil {
				return err
			}
			config := reply.SchedulerConfig
			config.SchedulerAlgorithm = cmp.Or(given.SchedulerAlgorithm, config.SchedulerAlgorithm)
			for i, s := range switches(config) {
				if c.Given(s.flag) {
					*s.value = *wanted[i].value
				}
			}
			// The index that was just read keeps this from undoing another operator's change.
			updated, err := c.API.SetSchedulerConfig(ctx, config, cmp.Or(checkIndex, &config.ModifyIndex))
			if err == nil && !updated {
				return errors.New("the settings have been changed since that index; nothing was written")
			}
			return c.Done(err, "Scheduler configuration updated")
		}
	},
}
