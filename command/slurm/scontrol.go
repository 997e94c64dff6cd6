package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var scontrol = program{
	usage: "[options] show job|step|node|partition|reservation|config|hostnames|hostlist [name] | hold|release|requeue JOBS |\n" +
		"  update JobId=JOB KEY=VALUE... | write batch_script JOB [FILE] | ping | version",
	options: []option{
		{"all", 'a', none, ""}, // nothing is hidden
		{"oneliner", 'o', none, ""},
	},
	run: control,
}

func control(ctx context.Context, s *session) error {
	switch strings.ToLower(strings.Join(s.Args, " ")) {
	case "version":
		s.Printf("slurm %s", dialect)
		return nil
	case "ping":
		return s.ping(ctx)
	}
	if len(s.Args) < 2 {
		return errors.New("give a command and what it is about, as in: scontrol show job 7")
	}
	switch command, args := strings.ToLower(s.Args[0]), s.Args[1:]; command {
	case "show":
		return s.show(ctx, args)
	case "hold", "uhold":
		return s.changeJobs(ctx, withoutKeys(args), func(job *model.Job) error { job.Hold = true; return nil })
	case "release":
		return s.release(ctx, withoutKeys(args))
	case "requeue":
		return s.requeue(ctx, withoutKeys(args))
	case "update":
		return s.update(ctx, args)
	case "write":
		return s.writeScript(ctx, args)
	}
	return fmt.Errorf("the command %q is unknown, or not supported by Caravan; --help lists those that are", s.Args[0])
}

func (s *session) ping(ctx context.Context) error {
	leader, err := s.API.Leader().Get(ctx)
	if err != nil || leader == "" {
		s.Printf("Slurmctld(primary) at %s is DOWN", s.API.Address())
		return cmp.Or[error](err, cli.Exit(1))
	}
	s.Printf("Slurmctld(primary) at %s is UP", leader)
	return nil
}

// writeScript is "scontrol write batch_script JOB [FILE]". The file "-" is standard output.
func (s *session) writeScript(ctx context.Context, args []string) error {
	if len(args) < 2 || len(args) > 3 || args[0] != "batch_script" {
		return errors.New("only a script can be written, as in: scontrol write batch_script 7 -")
	}
	name := "slurm-" + args[1] + ".sh"
	if len(args) == 3 {
		name = args[2]
	}
	return s.eachJob(ctx, args[1:2], func(client *api.Client, rows []row) error {
		job, err := client.Job(rows[0].job.ID).Get(ctx)
		if err != nil {
			return err
		}
		templates := job.TaskGroups[0].Tasks[0].Templates
		if job.Meta[metaStdout] == "" || len(templates) == 0 {
			return errors.New("it was not submitted with sbatch")
		}
		if name != "-" {
			return os.WriteFile(name, []byte(templates[0].EmbeddedTmpl), 0o666)
		}
		_, err = io.WriteString(s.Stdout, templates[0].EmbeddedTmpl)
		return err
	})
}

// eachJob calls act with the rows of each job that the words name.
func (s *session) eachJob(ctx context.Context, words []string, act func(*api.Client, []row) error) error {
	rows, err := s.rowsOf(ctx, words)
	if err == nil && len(rows) == 0 {
		return errInvalidJob
	}
	if err == nil {
		err = checkAllFound(words, rows)
	}
	for _, ofJob := range byJob(rows) {
		if actErr := act(s.API.InNamespace(ofJob[0].job.Namespace), ofJob); actErr != nil {
			err = errors.Join(err, fmt.Errorf("job %d: %w", ofJob[0].job.Number, actErr))
		}
	}
	return err
}

// checkAllFound names the jobs of a list that have no row. The others are still acted on.
func checkAllFound(words []string, rows []row) error {
	references, err := parseReferences(words)
	for _, ref := range references {
		isNamed := func(r row) bool { return len(narrow([]row{r}, []reference{ref})) > 0 }
		if !slices.ContainsFunc(rows, isNamed) {
			err = errors.Join(err, fmt.Errorf("%w for job %d", errInvalidJob, ref.number))
		}
	}
	return err
}

// withoutKeys turns "JobId=7" into "7".
func withoutKeys(words []string) (jobs []string) {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		if strings.EqualFold(key, "jobid") || strings.EqualFold(key, "job") {
			word = value
		}
		jobs = append(jobs, word)
	}
	return jobs
}

var errPartOfArray = errors.New("this cannot be done to some tasks of an array; name the whole job")

// changeJobs submits a new version of each job.
func (s *session) changeJobs(ctx context.Context, words []string, change func(*model.Job) error) error {
	return s.eachJob(ctx, words, func(client *api.Client, rows []row) error { return changeJob(ctx, client, rows, change) })
}

func changeJob(ctx context.Context, client *api.Client, rows []row, change func(*model.Job) error) error {
	if !coverJob(rows) {
		return errPartOfArray
	}
	job, err := client.Job(rows[0].job.ID).Get(ctx)
	if err != nil {
		return err
	}
	if err := change(job); err != nil {
		return err
	}
	_, err = client.RegisterJob(ctx, model.JobRegisterRequest{Job: job, EnforceIndex: true, JobModifyIndex: job.JobModifyIndex, WhileLive: true})
	return err
}

// errUnchanged keeps changeJob from submitting anything.
var errUnchanged = errors.New("nothing to change")

// release also resumes a job that was suspended, which shows as held.
func (s *session) release(ctx context.Context, words []string) error {
	return s.eachJob(ctx, words, func(client *api.Client, rows []row) error {
		if !rows[0].job.Held {
			return nil
		}
		err := changeJob(ctx, client, rows, func(job *model.Job) error {
			if !job.Hold {
				return errUnchanged
			}
			job.Hold = false
			return nil
		})
		if errors.Is(err, errUnchanged) {
			_, err = client.ResumeJob(ctx, rows[0].job.ID)
		}
		return err
	})
}

// requeue puts what runs back in line, or runs a job that has ended again.
func (s *session) requeue(ctx context.Context, words []string) error {
	return s.eachJob(ctx, words, func(client *api.Client, rows []row) error {
		job := rows[0].job
		if job.Meta[metaNoRequeue] != "" {
			return errors.New("it was submitted with --no-requeue")
		}
		if job.Result != "" {
			if len(rows) != len(rowsOfJob(job)) {
				return errPartOfArray
			}
			_, err := client.RerunJob(ctx, model.JobRerunRequest{JobID: job.ID})
			return err
		}
		rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.state != running })
		if len(rows) == 0 {
			return errors.New("it is not running")
		}
		for _, r := range rows {
			if r.first().AllocID == "" {
				return notYours(r)
			}
			if _, err := client.StopAlloc(ctx, r.first().AllocID, false); err != nil { // a gang starts again whole
				return err
			}
		}
		return nil
	})
}
