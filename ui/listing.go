package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// listing is one page of a list of the API that is no survey. Such a list has no total, and each
// page only knows where the next begins.
type listing[Row any] struct {
	*visit
	Rows []Row
	// Start and Next are links, or empty on the first and on the last page.
	Start, Next string
}

// loadListing fetches the page that the URL's parameter "from" asks for.
func loadListing[Row any](v *visit, size int, query api.Query[[]Row]) (listing[Row], error) {
	rows, meta, err := query.Page(size, v.Param("from")).Fetch(v.ctx)
	l := listing[Row]{visit: v, Rows: rows}
	if v.Param("from") != "" {
		l.Start = v.With("from", "")
	}
	if meta.NextToken != "" {
		l.Next = v.With("from", meta.NextToken)
	}
	return l, err
}

// tableOfAll searches and pages through rows that came in one reply. text is what is searched.
func tableOfAll[Row any](v *visit, rows []Row, text func(Row) string) table[Row] {
	words := strings.Fields(strings.ToLower(v.Param("q")))
	rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(strings.ToLower(text(row)), word) })
	})
	t := newTable[Row](v, "")
	t.Total = len(rows)
	rows = rows[min(t.offset(), len(rows)):]
	t.Rows = rows[:min(t.perPage, len(rows))]
	return t
}

// filterString quotes a text for a filter expression, whose grammar ends a string at any double
// quote and takes one that starts with a slash for a path. Only \xNN is safe for both.
func filterString(text string) string {
	var quoted strings.Builder
	for _, b := range []byte(text) {
		fmt.Fprintf(&quoted, `\x%02x`, b)
	}
	return `"` + quoted.String() + `"`
}

// inChosenNamespace is a client for the URL's parameter "namespace", or without one for all.
func (v *visit) inChosenNamespace() *api.Client {
	return v.api.InNamespace(cmp.Or(v.Param("namespace"), model.AllNamespaces))
}

// Named leads to an object that belongs to a namespace, as in "volumes/data@default".
func (v *visit) Named(kind, namespace, name string) string {
	return v.links.under(kind, name+"@"+namespace, nil)
}
