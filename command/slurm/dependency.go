package slurm

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

const singleton = "singleton"

var conditions = map[string]model.Condition{"afterok": model.AfterSuccess, "afternotok": model.AfterFailure, "afterany": model.AfterEnd}

// dependencies is what a job waits for.
type dependencies struct {
	after     []*model.Dependency
	singleton bool
}

// parseDependencies reads a list such as "afterok:7:8,afterany:9,singleton".
func parseDependencies(ctx context.Context, client *api.Client, text string) (d dependencies, _ error) {
	if strings.Contains(text, "?") {
		return d, errors.New(`"?" is not supported; a job waits for all of its dependencies`)
	}
	for item := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r == ',' }) {
		if item == singleton {
			d.singleton = true
			continue
		}
		kind, numbers, named := strings.Cut(item, ":")
		if !named {
			kind, numbers = "afterany", item
		}
		if conditions[kind] == "" {
			return d, fmt.Errorf("%q is not supported; use afterok, afternotok, afterany or singleton", kind)
		}
		for word := range strings.SplitSeq(numbers, ":") {
			id, err := findDependency(ctx, client, word)
			if err != nil {
				return d, err
			}
			d.await(id, conditions[kind])
		}
	}
	return d, nil
}

// await names each job once. Any other condition implies the job's end.
func (d *dependencies) await(id string, condition model.Condition) {
	for _, other := range d.after {
		if other.JobID == id && (condition == model.AfterEnd || condition == other.Condition) {
			return
		} else if other.JobID == id && other.Condition == model.AfterEnd {
			other.Condition = condition
			return
		}
	}
	d.after = append(d.after, &model.Dependency{JobID: id, Condition: condition})
}

func findDependency(ctx context.Context, client *api.Client, word string) (id string, _ error) {
	number, err := strconv.ParseUint(strings.TrimSuffix(word, "_*"), 10, 64)
	if err != nil {
		return "", fmt.Errorf("%q is not the number of a whole job", word)
	}
	found, err := client.JobProgress(api.ProgressFilter{Numbers: []uint64{number}}).Get(ctx)
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", fmt.Errorf("there is no job %d in this account", number)
	case found[0].Number != number:
		return "", fmt.Errorf("%d is one task of an array; wait for all of it, which is job %d", number, found[0].Number)
	}
	return found[0].ID, nil
}

func (s *submission) readDependencies(ctx context.Context) error {
	d, err := parseDependencies(ctx, s.client, s.given["dependency"])
	if err == nil && d.singleton {
		err = s.awaitNamesakes(ctx, &d)
	}
	s.request.After, s.singleton = d.after, d.singleton
	return err
}

// awaitNamesakes waits for the user's earlier jobs of the same name. The server sees to those that are singletons too.
func (s *submission) awaitNamesakes(ctx context.Context, d *dependencies) error {
	me, err := s.me(ctx)
	if err != nil {
		return err
	}
	earlier, err := s.client.JobProgress(api.ProgressFilter{User: me, Name: s.request.Name, Unfinished: true}).Get(ctx)
	for _, job := range earlier {
		if !job.Singleton {
			d.await(job.ID, model.AfterEnd)
		}
	}
	return err
}
