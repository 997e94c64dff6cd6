// Package command is the table of the CLI's commands. Each noun is a package
// below it, with a file for each verb; package cli is what they share.
package command

import (
	"slices"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// All returns every command.
func All() []cli.Command {
	return slices.Concat(
		[]cli.Command{versionCommand},
		[]cli.Command{{Name: "operator", Summary: "Look after the cluster itself"}},
	)
}
