package httpapi

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

const defaultSurveyRows, maxSearchWords = 50, 16

// Surveyed gives a route the parameters of [Survey].
func Surveyed() Option { return Params("q", "standing", "sort", "reverse", "offset", "limit") }

// Surveying says how rows of one type are searched, sorted and shown.
type Surveying[T, Row any] struct {
	// Namespace is nil for rows that belong to none.
	Namespace func(T) string
	// Job is as in [Listing].
	Job      func(T) *model.Job
	Standing func(T) dashboard.Standing
	// Text returns what ?q is looked for in.
	Text func(T) string
	// Orders are the values of ?sort. The one called "name" is the default, and breaks ties.
	Orders map[string]func(a, b T) int
	View   func(T) Row
	// Found, if set, is told of every row that counts towards the total.
	Found func(T)
}

// Survey returns those rows that the caller may see and has asked for with
// ?namespace, ?q, ?standing, ?sort, ?reverse, ?offset and ?limit.
func Survey[T, Row any](r *Request, s Surveying[T, Row], rows iter.Seq[T]) (*dashboard.Survey[Row], error) {
	offset, offsetErr := r.Uint("offset")
	limit, limitErr := r.Uint("limit")
	order, byName := s.Orders[cmp.Or(r.Param("sort"), "name")], s.Orders["name"]
	words := strings.Fields(strings.ToLower(r.Param("q")))
	switch err := cmp.Or(offsetErr, limitErr); {
	case err != nil:
		return nil, err
	case limit > dashboard.MaxSurveyRows:
		return nil, BadRequest("limit is at most %d", dashboard.MaxSurveyRows)
	case order == nil:
		return nil, BadRequest("sort is one of %s", strings.Join(slices.Sorted(maps.Keys(s.Orders)), ", "))
	case len(words) > maxSearchWords:
		return nil, BadRequest("a search has at most %d words", maxSearchWords)
	}
	wanted := map[dashboard.Standing]bool{}
	for standing := range strings.FieldsFuncSeq(r.Param("standing"), func(c rune) bool { return c == ',' }) {
		wanted[dashboard.Standing(standing)] = true
	}

	r.unchecked = false
	survey := &dashboard.Survey[Row]{Standings: map[dashboard.Standing]int{}, Rows: []Row{}}
	var found []T
	for row := range rows {
		if s.Namespace != nil && !(Listing[T]{Job: s.Job}).visible(r, row, Key{Namespace: s.Namespace(row)}) ||
			len(words) > 0 && !containsAll(strings.ToLower(s.Text(row)), words) {
			continue
		}
		standing := s.Standing(row)
		survey.Standings[standing]++
		if len(wanted) > 0 && !wanted[standing] {
			continue
		}
		found = append(found, row)
		if s.Found != nil {
			s.Found(row)
		}
	}
	slices.SortFunc(found, func(a, b T) int {
		if c := order(a, b); c != 0 {
			return c
		}
		return byName(a, b)
	})
	if r.Flag("reverse") {
		slices.Reverse(found)
	}
	survey.Total = len(found)
	found = found[min(offset, uint64(len(found))):]
	for _, row := range found[:min(cmp.Or(int(limit), defaultSurveyRows), len(found))] {
		survey.Rows = append(survey.Rows, s.View(row))
	}
	return survey, nil
}

func containsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// By orders rows by one of their values.
func By[T any, V cmp.Ordered](value func(T) V) func(a, b T) int {
	return func(a, b T) int { return cmp.Compare(value(a), value(b)) }
}
