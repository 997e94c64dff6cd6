// Package queue is the "nomad queue" family: quota, and the jobs that wait for it.
package queue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands is the family.
var Commands = []cli.Command{
	{Name: "queue", Summary: "Share the cluster between teams, under quota"},
	initCommand, applyCommand, listCommand, statusCommand, inspectCommand, treeCommand, pendingCommand,
	holdCommand, drainCommand, resumeCommand, deleteCommand,
}

var kinds = []model.QueueKind{
	model.KindQueue, model.KindLocalQueue, model.KindCohort, model.KindFlavor,
	model.KindTopology, model.KindPriorityClass, model.KindAdmissionCheck,
}

// kindFlag adds -kind, which selects another kind of object than a queue.
func kindFlag(f *cli.Flags) *model.QueueKind {
	kind := model.KindQueue
	names := strings.ReplaceAll(cli.Text(kinds), ",", ", ")
	f.Func("kind", "The `kind` of object, one of: "+names+". The default is queue.", func(text string) error {
		if kind = model.QueueKind(strings.ReplaceAll(text, "-", "_")); !slices.Contains(kinds, kind) {
			return fmt.Errorf("must be one of: %s", names)
		}
		return nil
	})
	return &kind
}

func printChanges(c *cli.Call, reply model.QueueResponse) {
	for _, change := range reply.Changes {
		name, outcome := strings.TrimPrefix(change.Namespace+"/"+change.Name, "/"), change.Outcome
		if outcome == model.ObjectDeleting {
			outcome = "admits nothing more, and goes once its jobs have ended"
		}
		if change.Kind == model.KindSettings {
			c.Printf("%s %s", change.Kind, outcome)
		} else {
			c.Printf("%s %q %s", change.Kind, name, outcome)
		}
	}
	for _, warning := range reply.Warnings {
		c.Warn(warning)
	}
}

// state says in a word or two whether a queue admits.
func state(q *model.QueueStatus) cli.Styled {
	if q.Active {
		return cli.Green("active")
	}
	return cli.Yellow("inactive:" + q.Reason)
}

// unit returns what follows an amount of the resource.
func unit(resource string) string {
	return map[string]string{model.ResourceCPU: " MHz", model.ResourceMemory: " MB", model.ResourceDisk: " MB"}[resource]
}
