package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

// reference is a job as a user names it: by its number or a member's, or as 7_3 or 7_[1-4].
type reference struct {
	number  uint64
	indexes indexset.Set
}

var (
	referenceText    = regexp.MustCompile(`(?:[^\s,\[]|\[[^\]]*\]?)+`)
	referencePattern = lazyregexp.New(`^([1-9]\d{0,17})(?:_(?:\*|(\d+)|\[([^\]%]+)(?:%\d+)?\]))?$`)
	errInvalidJob    = errors.New("Invalid job id specified") //nolint:staticcheck // tools look for Slurm's words
)

func parseReferences(words []string) (all []reference, _ error) {
	for _, word := range referenceText.FindAllString(strings.Join(words, ","), -1) {
		parts := referencePattern.FindStringSubmatch(word)
		if parts == nil {
			return nil, fmt.Errorf("%w: %q is not a number such as 7, 7_3 or 7_[1-4]", errInvalidJob, word)
		}
		var ref reference
		ref.number, _ = strconv.ParseUint(parts[1], 10, 64)
		if text := parts[2] + parts[3]; text != "" {
			var err error
			ref.indexes, err = indexset.Parse(text)
			if err != nil {
				return nil, fmt.Errorf("%w: %s: %w", errInvalidJob, word, err)
			}
		}
		all = append(all, ref)
	}
	return all, nil
}

// narrow returns what some references leave of a job's rows.
func narrow(rows []row, references []reference) []row {
	var wanted indexset.Set
	job := rows[0].job
	for _, ref := range references {
		switch {
		case ref.number == job.Number && ref.indexes == nil:
			return rows
		case ref.number == job.Number:
			wanted = wanted.Union(ref.indexes)
		case ref.number > job.Number && ref.number <= job.Number+uint64(job.MemberNumbers):
			if index, found := nth(rows[0].all, int(ref.number-job.Number-1)); found {
				wanted = wanted.Union(only(index))
			}
		}
	}
	var kept []row
	for _, r := range rows {
		r.indexes = r.indexes.Minus(r.indexes.Minus(wanted))
		if len(r.indexes) > 0 {
			kept = append(kept, r)
		}
	}
	return kept
}

func nth(indexes indexset.Set, position int) (index int, found bool) {
	for _, r := range indexes {
		if position <= r.Last-r.First {
			return r.First + position, true
		}
		position -= r.Last - r.First + 1
	}
	return 0, false
}

// rowsOf returns the rows of the jobs that the words name.
func (s *session) rowsOf(ctx context.Context, words []string) ([]row, error) {
	return s.listRows(ctx, words, api.ProgressFilter{})
}

// numbersPerRequest keeps a URL within what proxies take.
const numbersPerRequest = 500

// listRows returns the rows that pass a filter, of the jobs that the words name, or of all if there are no words.
func (s *session) listRows(ctx context.Context, words []string, filter api.ProgressFilter) (rows []row, _ error) {
	references, err := parseReferences(words)
	if err != nil {
		return nil, err
	}
	var numbers []uint64
	for _, ref := range references {
		numbers = append(numbers, ref.number)
	}
	slices.Sort(numbers)
	requests := slices.Collect(slices.Chunk(slices.Compact(numbers), numbersPerRequest))
	if len(words) == 0 {
		requests = [][]uint64{nil}
	}
	seen := map[uint64]bool{0: true} // a job from before there were numbers cannot be named
	for _, numbers := range requests {
		filter.Numbers = numbers
		jobs, err := s.everywhere().JobProgress(filter).Get(ctx)
		if err != nil {
			return nil, err
		}
		for _, job := range jobs {
			if seen[job.Number] {
				continue
			}
			seen[job.Number] = true
			found := rowsOfJob(job)
			if len(references) > 0 && len(found) > 0 {
				found = narrow(found, references)
			}
			rows = append(rows, found...)
		}
	}
	return rows, nil
}

// me returns the caller's name in the cluster.
func (s *session) me(ctx context.Context) (string, error) {
	me, err := s.API.WhoAmI().Get(ctx)
	return model.Value(me).User, err
}

// selection returns the test for the filters that squeue, sacct and scancel share.
func selection(given settings) (func(row) bool, error) {
	states, statesErr := parseStates(given.list("state"))
	nodes, nodesErr := expandHosts(given["nodelist"])
	return func(r row) bool {
		onNodes := len(nodes) == 0 || slices.ContainsFunc(r.nodeNames(), func(name string) bool { return slices.Contains(nodes, name) })
		return onNodes && (len(states) == 0 || slices.Contains(states, r.state)) &&
			(given.admits("user", r.user()) || given.admits("user", r.job.Owner)) &&
			given.admits("name", r.job.Name) && given.admits("account", r.job.Namespace) &&
			given.admits("partition", partitionName(r.job.Queue)) && given.admits("qos", r.qos()) &&
			given.admits("reservation", r.job.Meta[metaReservation])
	}, cmp.Or(statesErr, nodesErr)
}

// usualQOS is shown for a job without a priority class.
const usualQOS = "normal"

func (r row) qos() string { return cmp.Or(r.job.PriorityClass, usualQOS) }

// selectRows returns the rows that the words name and the filters pass. The server is told of those that it can apply.
func (s *session) selectRows(ctx context.Context, words []string, given settings, filter api.ProgressFilter) ([]row, error) {
	if given.has("user") {
		given = layered(given, settings{"user": strings.Join(userNames(given.list("user")), ",")})
	}
	passes, err := selection(given)
	if err != nil {
		return nil, err
	}
	if given.has("me") {
		filter.User, err = s.me(ctx)
		if err != nil {
			return nil, err
		}
	} else if users := given.list("user"); len(users) == 1 {
		filter.User = users[0]
	}
	rows, err := s.listRows(ctx, words, filter)
	return slices.DeleteFunc(rows, func(r row) bool {
		return !passes(r) || given.has("me") && r.job.Owner != filter.User
	}), err
}
