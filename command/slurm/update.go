package slurm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// This file is "scontrol update".

// edit is a job that is being updated, where it stood before that, and a client in its namespace.
type edit struct {
	*model.Job
	progress *model.JobProgress
	client   *api.Client
}

// updatable has what can be changed, by its key in lower case.
var updatable = map[string]func(ctx context.Context, job edit, value string) error{
	"timelimit":  setTimeLimit,
	"dependency": setDependencies,
	"jobname":    setName,
	"name":       setName,
	"qos": func(ctx context.Context, job edit, value string) error {
		job.PriorityClass = priorityClassOf(ctx, job.client, value)
		return nil
	},
	"partition": func(_ context.Context, job edit, value string) error {
		if job.Status == model.JobRunning {
			return errors.New("the job has started")
		}
		job.Queue = value
		return nil
	},
	"comment": func(_ context.Context, job edit, value string) error {
		if job.Status == model.JobRunning || job.Meta == nil { // a change of its meta would restart it
			return errors.New("the job has started, or was not submitted with Slurm's commands")
		}
		job.Meta[metaComment] = value
		return nil
	},
	"starttime": func(_ context.Context, job edit, value string) error {
		at, err := parseTime(value, time.Now(), true)
		job.StartAt = at.UTC().Format(time.RFC3339)
		return err
	},
	"arraytaskthrottle": func(_ context.Context, job edit, value string) error {
		limit, err := parseCount(value)
		group := job.TaskGroups[0]
		if group.Indexes == "" {
			return errors.New("the job is not an array")
		}
		group.Parallelism = &limit
		if limit == 0 {
			group.Parallelism = group.Count
		}
		return err
	},
}

func setName(_ context.Context, job edit, value string) error {
	job.Name = value
	return nil
}

// setDependencies replaces what a job waits for. Nothing, or 0, clears that.
func setDependencies(ctx context.Context, job edit, value string) error {
	if value == "0" {
		value = ""
	}
	if job.Status != model.JobPending && value != "" {
		return errors.New("the job has started")
	}
	d, err := parseDependencies(ctx, job.client, value)
	if d.singleton {
		return errors.New("singleton can be given only when a job is submitted")
	}
	job.After, job.Singleton = d.after, false
	return err
}

// setTimeLimit reads a new limit, or a change such as +30.
func setTimeLimit(_ context.Context, job edit, value string) error {
	sign := map[string]time.Duration{"+": 1, "-": -1}[value[:min(len(value), 1)]]
	if sign != 0 {
		value = value[1:]
	}
	limit, err := parseLimit(value)
	if err != nil {
		return err
	}
	for _, group := range job.TaskGroups {
		switch {
		case sign != 0 && group.MaxRunDuration == nil:
			return errors.New("the job has no limit to add to or take from")
		case sign != 0:
			group.MaxRunDuration = new(*group.MaxRunDuration + sign*limit)
		case limit == 0:
			group.MaxRunDuration = nil
		default:
			group.MaxRunDuration = new(limit)
		}
	}
	return nil
}

func (s *session) update(ctx context.Context, words []string) error {
	if len(words) > 1 && strings.EqualFold(words[0], "job") {
		words = append([]string{"JobId=" + words[1]}, words[2:]...)
	}
	var jobs []string
	changes := map[string]string{}
	for _, word := range words {
		written, value, _ := strings.Cut(word, "=")
		switch key := strings.ToLower(written); {
		case key == "jobid" || key == "job":
			jobs = append(jobs, value)
		case key == "timelimit+" || key == "timelimit-":
			changes["timelimit"] = key[len(key)-1:] + value
		case updatable[key] == nil:
			return fmt.Errorf("updating %q is not supported; a job's TimeLimit, JobName, Partition, QOS, Comment, Dependency, StartTime and ArrayTaskThrottle can be", written)
		default:
			changes[key] = value
		}
	}
	if len(jobs) == 0 || len(changes) == 0 {
		return errors.New("name a job and a change, as in: scontrol update JobId=7 TimeLimit=2:00:00")
	}
	return s.eachJob(ctx, jobs, func(client *api.Client, rows []row) error {
		var longer time.Duration
		err := changeJob(ctx, client, rows, func(job *model.Job) error {
			for key, value := range changes {
				if err := updatable[key](ctx, edit{job, rows[0].job, client}, value); err != nil {
					return fmt.Errorf("%s: %w", key, err)
				}
			}
			was := rows[0].job.TimeLimit
			if was > 0 && len(changes) == 1 {
				longer = model.Value(job.TaskGroups[0].MaxRunDuration) - was
			}
			if longer > 0 {
				return errUnchanged
			}
			return nil
		})
		if longer > 0 { // an extension is refused where a new version would cost the job its place
			_, err = client.ExtendJob(ctx, rows[0].job.ID, longer)
		}
		return err
	})
}
