package queue

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var (
	holdCommand   = stopCommand("hold", model.StopHold, "Admit nothing more, and let what runs go on", "is on hold: it admits nothing more")
	drainCommand  = stopCommand("drain", model.StopDrain, "Admit nothing more, and put what runs back in line", "is draining: its jobs stop and go back in line")
	resumeCommand = stopCommand("resume", model.StopNone, "Admit again, after a hold or a drain", "is resumed")
)

func stopCommand(verb string, policy model.StopPolicy, summary, outcome string) cli.Command {
	return cli.Command{
		Name:    "queue " + verb,
		Args:    "<queue>",
		Summary: summary,
		Example: "nomad queue " + verb + " research\nnomad queue " + verb + " -local -namespace=vision research",
		Setup: func(f *cli.Flags) cli.Run {
			local := f.Bool("local", false, "Act on the local queue of that name, which concerns one namespace only.")
			return func(ctx context.Context, c *cli.Call) error {
				kind := model.KindQueue
				if *local {
					kind = model.KindLocalQueue
				}
				if _, err := c.API.StopQueue(ctx, kind, c.Arg(0), policy); err != nil {
					return err
				}
				c.Printf("%s %q %s", kind, c.Arg(0), outcome)
				return nil
			}
		},
	}
}
