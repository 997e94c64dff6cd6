package ui

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

const rowsPerPage = 50

// table is a survey that the page's URL searches, sorts and pages through. A second one on a page
// can only be paged through, by a parameter of its own.
type table[Row any] struct {
	*visit
	dashboard.Survey[Row]
	order     string // the default
	perPage   int
	pageParam string
}

func newTable[Row any](v *visit, order string) table[Row] {
	return table[Row]{visit: v, order: order, perPage: rowsPerPage, pageParam: "page"}
}

// loadTable fetches the rows that the URL asks for.
func loadTable[Row any](v *visit, order string, query api.Query[dashboard.Survey[Row]]) (t table[Row], err error) {
	t = newTable[Row](v, order)
	t.Survey, err = narrow(t, query).Get(v.ctx)
	return t, err
}

func narrow[Row, Reply any](t table[Row], query api.Query[Reply]) api.Query[Reply] {
	column, reverse := t.sorting()
	return query.With("q", cmp.Or(t.Param("q"), t.Param("search"))).With("standing", t.Param("status")).
		With("sort", column).With("reverse", reverse).With("offset", t.offset()).With("limit", t.perPage)
}

func (t table[Row]) sorting() (column string, reverse bool) {
	return strings.CutPrefix(cmp.Or(t.Param("order"), t.order), "-")
}

func (t table[Row]) offset() int {
	page, _ := strconv.ParseInt(t.Param(t.pageParam), 10, 24) // nonsense is the first page
	return int(max(page, 1)-1) * t.perPage
}

// AllocLink and ClientLink stay in the table's region, which for a dispatched job is not the page's.
func (t table[Row]) AllocLink(id string) string  { return t.links.alloc(id) }
func (t table[Row]) ClientLink(id string) string { return t.links.client(id) }

// filters names the parameters that can hide rows.
func (t table[Row]) filters() []string {
	names := []string{"q", "search", "status", "type", "user", "waiting", t.pageParam}
	if t.arg("job") == "" { // on a job's page it says which job is meant
		names = append(names, "namespace")
	}
	return names
}

// Narrowed reports whether rows may be missing because of the URL.
func (t table[Row]) Narrowed() bool {
	return slices.ContainsFunc(t.filters(), func(name string) bool { return t.Param(name) != "" })
}

// Unfiltered links to the page with all its rows.
func (t table[Row]) Unfiltered() string {
	var pairs []string
	for _, name := range t.filters() {
		pairs = append(pairs, name, "")
	}
	return t.With(pairs...)
}

// column is a heading that sorts. Sorted is the value of aria-sort.
type column struct{ Label, Link, Sorted, Class string }

func (t table[Row]) Column(name, label string, class ...string) column {
	c := column{label, t.With("order", name, "page", ""), "none", strings.Join(class, " ")}
	if current, reverse := t.sorting(); current == name && reverse {
		c.Sorted = "descending"
	} else if current == name {
		c.Sorted, c.Link = "ascending", t.With("order", "-"+name, "page", "")
	}
	return c
}

// chip filters by one standing, or by none.
type chip struct {
	Standing dashboard.Standing
	Count    int
	Link     string
	Chosen   bool
}

func (t table[Row]) Chips() []chip {
	chosen := strings.Split(t.Param("status"), ",")
	chips := []chip{{Link: t.With("status", "", "page", ""), Chosen: t.Param("status") == ""}}
	for _, standing := range slices.Sorted(maps.Keys(t.Standings)) {
		chips[0].Count += t.Standings[standing]
		chips = append(chips, chip{standing, t.Standings[standing], t.With("status", string(standing), "page", ""), slices.Contains(chosen, string(standing))})
	}
	return chips
}

type pager struct {
	First, Last, Total int
	Previous, Next     string
}

// Pager is nil if everything is on this page.
func (t table[Row]) Pager() *pager {
	offset := t.offset()
	if len(t.Rows) == t.Total || len(t.Rows) == 0 {
		return nil
	}
	p := &pager{First: offset + 1, Last: offset + len(t.Rows), Total: t.Total}
	if page := offset/t.perPage + 1; page > 1 {
		p.Previous = t.With(t.pageParam, strconv.Itoa(page-1))
	}
	if p.Last < p.Total {
		p.Next = t.With(t.pageParam, strconv.Itoa(offset/t.perPage+2))
	}
	return p
}
