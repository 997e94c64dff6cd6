package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

var sbatchOptions = slices.Concat(jobOptions, streamOptions, []option{
	{"array", 'a', required, "ARRAY_INX"},
	{"ignore-pbs", 0, none, "IGNORE_PBS"},
	{"kill-on-invalid-dep", 0, required, ""},
	{"no-requeue", 0, none, "NO_REQUEUE"},
	{"parsable", 0, none, ""},
	{"requeue", 0, none, "REQUEUE"},
	{"wait", 'W', none, "WAIT"},
	{"wait-all-nodes", 0, required, "WAIT_ALL_NODES"}, // nodes are never booted for a job
	{"wrap", 0, required, ""},
})

var sbatch = program{usage: "[options] [script [arguments]]", options: sbatchOptions, verbatim: true, run: runBatch}

func runBatch(ctx context.Context, s *session) error {
	sub := &submission{session: s}
	if err := sub.readScript(); err != nil {
		return err
	}
	directives, err := readDirectives(sub.request.Script.Clean(), sbatchOptions)
	if err != nil {
		return err
	}
	sub.given = layered(directives, fromEnvironment(sbatchOptions, "SBATCH_"), s.flags)
	if err := cmp.Or(refuseVariables("SBATCH_", unsupportedVariables), refuseOtherDirectives(sub.request.Script.Clean(), sub.given)); err != nil {
		return err
	}
	sub.request.SecretEnv, err = exported(sub.given["export"])
	if err != nil {
		return err
	}
	maps.DeleteFunc(sub.request.SecretEnv, ofAnotherJob)
	id, number, err := sub.submit(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("Batch job submission failed: %w", err) //nolint:staticcheck // tools look for Slurm's words
	case sub.given.has("parsable"):
		s.Printf("%d", number)
	case !sub.given.has("quiet"):
		s.Printf("Submitted batch job %d", number)
	}
	if sub.given.has("wait") {
		return awaitExit(ctx, sub.client, id)
	}
	return nil
}

// unsupportedVariables stand for options that sbatch lacks.
var unsupportedVariables = strings.Fields(`ACCTG_FREQ BATCH BURST_BUFFER CLUSTERS CONTAINER CORE_SPEC DELAY_BOOT GET_USER_ENV GPU_FREQ
	GRES_FLAGS MEM_BIND NETWORK NO_KILL POWER PROFILE REQ_SWITCH SPREAD_JOB THREAD_SPEC WAIT4SWITCH`)

// readScript takes the script from --wrap, a file or standard input.
func (s *submission) readScript() error {
	if s.flags.has("wrap") {
		if len(s.Args) > 0 {
			return errors.New("--wrap takes the whole command in quotes, and no script")
		}
		s.request.Name, s.request.Script = "wrap", &submit.Script{Text: "#!/bin/sh\n" + s.flags["wrap"] + "\n"}
		return nil
	}
	from, name := s.Stdin, "sbatch"
	if len(s.Args) > 0 {
		path := findScript(s.Args[0])
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		from, name, s.request.Args = file, filepath.Base(s.Args[0]), s.Args[1:]
		s.command, err = filepath.Abs(path)
		if err != nil {
			return err
		}
	}
	text, err := io.ReadAll(io.LimitReader(from, 2*submit.MaxScriptBytes)) // more than can be taken, so that it is refused
	s.request.Name, s.request.Script = name, &submit.Script{Name: name, Text: string(text)}
	if err == nil && !strings.HasPrefix(s.request.Script.Clean(), "#!") {
		return errors.New("this is not a batch script: its first line must name an interpreter, as #!/bin/sh does")
	}
	return err
}

// findScript looks along PATH for a script that is not in the current folder.
func findScript(name string) string {
	if _, err := os.Stat(name); err == nil {
		return name
	}
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return name
}

// awaitProgress returns a job's progress once done accepts it, or the job has ended. It outlasts a restart of the agent.
func awaitProgress(ctx context.Context, client *api.Client, id string, done func(*model.JobProgress) bool) (*model.JobProgress, error) {
	for retry := new(pace.Backoff); ; {
		found, err := client.JobProgress(api.ProgressFilter{JobID: id}).Until(ctx, func(found []*model.JobProgress) bool {
			return len(found) == 0 || found[0].Result != "" || done(found[0])
		})
		switch {
		case err == nil && len(found) == 0:
			return nil, fmt.Errorf("job %s has been purged", id)
		case err == nil:
			return found[0], nil
		case !isPassing(err) || !retry.Wait(ctx):
			return nil, err
		}
	}
}

// awaitExit exits as the job does. For an array that is with the highest code.
func awaitExit(ctx context.Context, client *api.Client, id string) error {
	job, err := awaitProgress(ctx, client, id, func(*model.JobProgress) bool { return false })
	if err != nil || job.Result == model.JobSucceeded {
		return err
	}
	highest := 0
	for _, run := range job.Runs {
		if run.Outcome == model.RunFailed && run.Signal == 0 {
			highest = max(highest, run.ExitCode&0xff)
		}
	}
	return cli.Exit(cmp.Or(highest, 1))
}
