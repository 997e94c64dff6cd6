// Package submit is "nomad submit" and "nomad shell", which run work without a job file.
package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// Commands are the two commands.
var Commands = []cli.Command{submitCommand, shellCommand}

// request is what the flags of both commands fill in.
type request struct {
	submit.Request
	// env has the variables of -env.
	env map[string]string
	// passedOn has the names that -env gave without a value.
	passedOn []string
}

// parsed adds a flag whose value is read into target.
func parsed[T any](f *cli.Flags, target *T, name string, parse func(string) (T, error), usage string) {
	f.Func(name, usage, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

func atLeast(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least {
			return 0, fmt.Errorf("write a whole number, at least %d", least)
		}
		return n, nil
	}
}

func requestFlags(f *cli.Flags) *request {
	r := &request{env: map[string]string{}}
	f.StringVar(&r.Name, "name", "", "The job's `name`, with which its ID starts.")
	f.StringVar(&r.Image, "image", "", "Run in this Docker `image`, with only this folder mounted and only the variables of -env.")
	f.StringVar(&r.Queue, "queue", "", "The `queue` to wait in.")
	parsed(f, &r.GPUs, "gpus", submit.ParseGPUs, "The `number` of GPUs on each node, or a model and a number as in h100:2.")
	parsed(f, &r.CPUs, "cpus", atLeast(1), "The `number` of cores to have alone. Without it, the job shares the node's.")
	parsed(f, &r.MemoryMB, "memory", submit.ParseMemory, "The `size` of memory on each node, such as 16G. The default is 2G.")
	parsed(f, &r.TimeLimit, "time", parseLimit, "The time `limit`, such as 90m, 4h or 2d.")
	f.Func("env", "Set a variable, as `name=value`, or pass one of yours on by its name. May be repeated.", func(pair string) error {
		name, value, given := strings.Cut(pair, "=")
		if !given {
			value, given = os.LookupEnv(name)
			r.passedOn = append(r.passedOn, name)
		}
		if !given || name == "" {
			return errors.New("write name=value, or the name of a variable that is set")
		}
		r.env[name] = value
		return nil
	})
	f.Func("notify", "Send a message at these `events`: start, end, failure, eviction. CHANNEL: before them names a channel. May be repeated.", func(text string) error {
		notify, err := submit.ParseNotify(text)
		r.Notify = append(r.Notify, notify)
		return err
	})
	return r
}

// adoptSurroundings has the job run in the caller's folder and, unless it has an image, with their variables.
func (r *request) adoptSurroundings(c *cli.Call) (err error) {
	r.Namespace = c.API.CurrentNamespace()
	if r.Namespace == model.AllNamespaces {
		return errors.New("a job is in one namespace; name it with -namespace")
	}
	if r.Dir, err = os.Getwd(); err != nil {
		return fmt.Errorf("finding the current folder: %w", err)
	}
	r.SecretEnv = map[string]string{}
	if r.Image == "" { // an image has its own PATH and libraries
		r.SecretEnv = submit.Inherit(os.Environ())
		r.Umask = cmp.Or(r.env["NOMAD_UMASK"], cli.Umask())
	}
	maps.Copy(r.SecretEnv, r.env)
	return nil
}

// register submits the job, unless it could never run, and returns its ID.
func (r *request) register(ctx context.Context, c *cli.Call) (string, error) {
	job, err := r.Job()
	if err != nil {
		return "", err
	}
	if r.Image == "" && !strings.HasPrefix(c.Config().Address, api.SocketScheme) {
		job.TaskGroups[0].Tasks[0].User = accountToName(ctx, c)
	}
	reply, err := c.API.RegisterJob(ctx, model.JobRegisterRequest{Job: job, EnforceIndex: true, MustFit: true})
	c.Warn(reply.Warnings)
	return job.ID, err
}

// accountToName returns the local account for an administrator whom the cluster knows by none, as on
// a -dev agent. For everybody else the cluster decides.
func accountToName(ctx context.Context, c *cli.Call) string {
	me, err := c.API.WhoAmI().Get(ctx)
	if err != nil || !me.Administrator || me.Account != "" {
		return "" // the submission meets the same error
	}
	local, _ := user.Current() // without one, the server says that an account is missing
	return model.Value(local).Username
}
