package httpapi

import (
	"cmp"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-bexpr"

	"github.com/caravan-scheduler/nomad/api/model"
)

// The limits of a filter. The parser backtracks, so its steps are counted too.
const (
	MaxFilterBytes = 4 << 10
	maxFilterSteps = 1 << 20
)

// Key is a row's place in a list, which is sorted by these fields in turn.
type Key struct {
	// Order is the row's CreateIndex in lists that go by age, and otherwise zero.
	Order uint64
	// Namespace is empty for rows that belong to none.
	Namespace string
	ID        string
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Order, other.Order), strings.Compare(k.Namespace, other.Namespace), strings.Compare(k.ID, other.ID))
}

func (k Key) token() string {
	return strconv.FormatUint(k.Order, 10) + "." + k.Namespace + "." + url.PathEscape(k.ID)
}

func parseToken(token string) (k Key, err error) {
	order, rest, _ := strings.Cut(token, ".")
	k.Namespace, k.ID, _ = strings.Cut(rest, ".")
	if k.Order, err = strconv.ParseUint(order, 10, 64); err == nil {
		k.ID, err = url.PathUnescape(k.ID)
	}
	return k, err
}

// Listing says how rows of one type are listed. Only Key is required.
type Listing[T any] struct {
	Key func(T) Key
	// Scope returns the scope in which a caller needs the route's capability to
	// see the row. The default is the row's namespace, if it has one.
	Scope func(T) string
	// Job returns the job that a row belongs to, whose owner may see the row under
	// the policy "own". It is asked only about rows that the caller would not see otherwise.
	Job func(T) *model.Job
	// View returns what is sent of a row. The default is all of it.
	View func(T) any
	// Subject returns what ?filter is asked about, if that is more than the view.
	// A filter can spell out any field, so a subject holds no secrets.
	Subject func(T) any
	// AnyNamespace ignores ?namespace, for rows that were chosen through their parent.
	AnyNamespace bool
}

// Page is a list that is ready to be streamed.
type Page struct {
	Len  int
	item func(int) any
	next string
}

// PageOf returns a page of rows that the handler has chosen itself. next is the token of the page after it, if any.
func PageOf[T any](rows []T, next string) *Page {
	return &Page{Len: len(rows), item: func(i int) any { return rows[i] }, next: next}
}

// List returns those rows that the caller may see and has asked for with
// ?namespace, ?prefix, ?filter, ?reverse, ?per_page and ?next_token.
func List[T any](r *Request, l Listing[T], rows iter.Seq[T]) (*Page, error) {
	perPage, err := r.Uint("per_page")
	if err != nil {
		return nil, err
	}
	from, err := param(r, "next_token", Key{}, "the X-Nomad-NextToken of an earlier page", parseToken)
	if err != nil {
		return nil, err
	}
	matches, err := Filter(r.Param("filter"))
	if err != nil {
		return nil, err
	}
	if l.View == nil {
		l.View = func(row T) any { return row }
	}
	if l.Subject == nil {
		l.Subject = l.View
	}
	direction := 1
	if r.Flag("reverse") {
		direction = -1
	}

	var found []T
	r.unchecked = false
	prefix := r.Param("prefix")
	for row := range rows {
		key := l.Key(row)
		if strings.HasPrefix(key.ID, prefix) && (from == Key{} || key.compare(from)*direction >= 0) && l.visible(r, row, key) {
			found = append(found, row)
		}
	}
	slices.SortFunc(found, func(a, b T) int { return l.Key(a).compare(l.Key(b)) * direction })

	page := &Page{item: func(i int) any { return l.View(found[i]) }}
	for _, row := range found {
		if matches != nil {
			if ok, err := matches(l.Subject(row)); err != nil {
				return nil, err
			} else if !ok {
				continue
			}
		}
		if perPage > 0 && uint64(page.Len) == perPage {
			page.next = l.Key(row).token()
			break
		}
		found[page.Len] = row
		page.Len++
	}
	return page, nil
}

func (l Listing[T]) visible(r *Request, row T, key Key) bool {
	switch {
	case key.Namespace != "" && key.Namespace != r.Namespace && !r.AllNamespaces() && !l.AnyNamespace:
		return false
	case l.Scope != nil:
		return r.ACL.Management || r.Permits(l.Scope(row))
	}
	return key.Namespace == "" || r.Permits(key.Namespace) || l.Job != nil && r.ACL.User != "" && r.PermitsJob(l.Job(row))
}

// Filter compiles a filter expression. It returns nil for an empty one.
func Filter(expression string) (func(subject any) (bool, error), error) {
	if expression == "" {
		return nil, nil
	}
	if len(expression) > MaxFilterBytes {
		return nil, BadRequest("the filter is longer than %d bytes", MaxFilterBytes)
	}
	evaluator, err := bexpr.CreateEvaluator(expression, bexpr.WithMaxExpressions(maxFilterSteps))
	if err != nil {
		return nil, BadRequest("invalid filter: %w", err)
	}
	return func(subject any) (bool, error) {
		ok, err := evaluator.Evaluate(subject)
		if err != nil {
			return false, BadRequest("invalid filter: %w", err)
		}
		return ok, nil
	}, nil
}
