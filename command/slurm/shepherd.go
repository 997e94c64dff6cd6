package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// A node cannot tell the death of srun from the restart of an agent on the way: either closes the connection.
// So srun and salloc start a shepherd, a process that outlives them and then ends what they had running.

// shepherdArgument makes this binary, under any name, do a shepherd's work.
const shepherdArgument = "--slurm-shepherd"

// awaitDeath is the shepherd until its input closes. It is a shell, which costs far less to start than this binary.
// The orders come through the pipe because they hold the sessions' IDs, and anyone can read a command line.
const awaitDeath = `IFS= read -r orders || exit; read -r nothing; printf '%s\n' "$orders" | "$0" ` + shepherdArgument

// orders say what a shepherd ends.
type orders struct {
	Namespace, JobID string
	// AsJob is set if the job's own identity started the commands. Nobody else can reach them.
	AsJob bool
	// Sessions has the allocation of each session, by its ID.
	Sessions map[string]string
	// Step, unless it is nil, is recorded on the allocation First.
	Step  *int
	First string
}

// startShepherd guards some sessions, and the step that they make up if there is one. Call dismiss once they have ended.
func (a *allocation) startShepherd(sessions map[string]string, step *int) (dismiss func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", "-c", awaitDeath, self)
	cmd.SysProcAttr = detached()
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the process that cleans up if this one is killed: %w", err)
	}
	dismiss = func() {
		if a.strays.Load() { // it goes on trying to reach the nodes that this program could not
			pipe.Close()
			return
		}
		_ = cmd.Process.Kill() // fails only if it is dead
		_ = cmd.Wait()         // reports the kill
	}
	given := orders{Namespace: a.client.CurrentNamespace(), JobID: a.jobID, AsJob: a.asJob, Sessions: sessions, Step: step, First: a.first}
	if err := json.NewEncoder(pipe).Encode(given); err != nil {
		dismiss()
		return nil, err
	}
	return dismiss, nil
}

// isShepherd reports whether a command line is that of a shepherd.
func isShepherd(args []string) bool { return len(args) == 2 && args[1] == shepherdArgument }

// runShepherd carries out the orders on its input, and returns its exit code. It has the environment
// of the program that started it, and so finds the same agent and login.
func runShepherd(ctx context.Context, streams cli.Streams) int {
	command := cli.Command{Name: "shepherd", Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error { return obey(ctx, c.API, c.Stdin) }
	}}
	return cli.Main(ctx, []cli.Command{command}, []string{command.Name}, streams)
}

func obey(ctx context.Context, client *api.Client, input io.Reader) error {
	var given orders
	if err := json.NewDecoder(input).Decode(&given); err != nil {
		return err
	}
	// After this long, the nodes and the servers give up by themselves.
	ctx, cancel := context.WithTimeout(ctx, model.ResumeWindow)
	defer cancel()
	job := &allocation{client: client.InNamespace(given.Namespace), jobID: given.JobID}
	if given.AsJob {
		job.client, _ = withJobIdentity(job.client)
	}
	// There is no limit on these, or the sessions of a node that is down would keep the others waiting.
	var ending errgroup.Group
	for id, allocID := range given.Sessions {
		// The route wants a command, which a request to end a session never runs.
		e := api.Exec{AllocID: allocID, Task: submit.TaskName, Command: []string{"true"}}
		ending.Go(func() error { return remote{job: job, id: id}.caller(e).End(ctx) })
	}
	if err := ending.Wait(); err != nil || given.Step == nil {
		return err
	}
	for retry := new(pace.Backoff); ; {
		err := job.client.EndStep(ctx, given.First, *given.Step, model.StepEnd{Outcome: model.RunLost})
		if err == nil || errors.Is(err, api.ErrNotFound) || !retry.Wait(ctx) {
			return err
		}
	}
}
