package ui

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// formPage is a form that has a page to itself. When it is refused it is shown again as it was
// typed, with the reason.
type formPage struct {
	*visit
	Values url.Values
	// Problem is about the whole form, and problems are about single fields, by name.
	Problem  string
	problems map[string]string
}

// newFormPage starts from what was posted, if anything was.
func newFormPage(v *visit) *formPage {
	v.Still = true
	page := &formPage{visit: v, Values: url.Values{}, problems: map[string]string{}}
	maps.Copy(page.Values, v.r.PostForm)
	return page
}

// formInput is one labelled field.
type formInput struct{ Name, Label, Value, Placeholder, Hint, Problem string }

func (f *formPage) Input(name, label, placeholder, hint string) formInput {
	return formInput{name, label, f.Values.Get(name), placeholder, hint, f.problems[name]}
}

// Ticked reports whether a box of this name and value is.
func (f *formPage) Ticked(name, value string) bool { return slices.Contains(f.Values[name], value) }

// trimmed returns a field without the spaces around it.
func (f *formPage) trimmed(name string) string { return strings.TrimSpace(f.field(name)) }

// lines returns those of a field that are not blank.
func (f *formPage) lines(name string) []string {
	return slices.DeleteFunc(strings.Split(f.field(name), "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

// mark puts an error beside a field.
func (f *formPage) mark(name string, err error) { f.problems[name] = err.Error() }

// marked returns a refusal if any field has an error beside it.
func (f *formPage) marked() error {
	if len(f.problems) == 0 {
		return nil
	}
	return refusal(http.StatusBadRequest, "Nothing was done. Please correct %s below.", count(len(f.problems), "field"))
}

// parseInput reads a field that may be left empty, and marks it if it cannot be read.
func parseInput[T any](f *formPage, name string, parse func(string) (T, error)) (value T) {
	text := f.trimmed(name)
	if text == "" {
		return value
	}
	value, err := parse(text)
	if err != nil {
		f.mark(name, err)
	}
	return value
}

// showAgain renders the form's page with the reason for which it was refused.
func (f *formPage) showAgain(template string, page any, err error) error {
	status := http.StatusInternalServerError
	if reply, ok := errors.AsType[*api.Error](err); ok {
		status = reply.StatusCode
	}
	f.Problem = err.Error()
	return f.render(status, template, page)
}

// changedMeanwhile refuses to overwrite what the visitor has not seen.
func changedMeanwhile(what string) error {
	return refusal(http.StatusConflict, "Someone has changed this %s since you opened it, so nothing was saved. "+
		"Open it again in another tab to see their change, and make yours there.", what)
}

// namespacesAllowing names the namespaces in which the visitor has one of the capabilities.
func (v *visit) namespacesAllowing(need acl.Capability) (names []string, err error) {
	namespaces, err := optional(v.api.Namespaces().Get(v.ctx))
	for _, n := range namespaces {
		if v.rights.Allows(n.Name, need) {
			names = append(names, n.Name)
		}
	}
	return names, err
}
