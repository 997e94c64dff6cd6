package queue

import (
	"os"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/kueue"
)

// ReadFile reads a file as "queue apply" does, with variables from the environment only.
func ReadFile(c *cli.Call, path string, units kueue.Units) (*model.QueueSet, error) {
	text, err := c.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return read(c, jobspec.Source{Path: path, Text: text, Env: os.Environ(), Strict: true, AllowFiles: true}, units)
}
