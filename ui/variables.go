package ui

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// A variable's address is variables/var/PATH@NAMESPACE, as in Nomad. Its pages and actions follow
// that, which is unambiguous since a path has no "@" and a namespace no "/".

// VariableLink leads to a variable, or to one of its pages or actions.
func (v *visit) VariableLink(variable *model.Variable, rest ...string) string {
	var segments []string
	for part := range strings.SplitSeq(variable.Path+"@"+variable.Namespace, "/") {
		segments = append(segments, segment(part))
	}
	return v.links.to("variables/var/" + strings.Join(append(segments, rest...), "/"))
}

// variableInURL returns the variable that the URL names, without items, and turns the visit to its namespace.
func (v *visit) variableInURL() (named *model.Variable, verb string) {
	path, rest, _ := strings.Cut(v.arg("rest"), "@")
	namespace, verb, _ := strings.Cut(rest, "/")
	named = &model.Variable{Path: path, Namespace: cmp.Or(namespace, v.Param("namespace"), model.DefaultNamespace)}
	v.api = v.api.InNamespace(named.Namespace)
	return named, verb
}

// MayVariable reports whether the visitor may "read", "write" or "destroy" a variable.
func (v *visit) MayVariable(verb string, variable *model.Variable) bool {
	need := map[string]acl.Capability{"read": acl.ReadVariable, "write": acl.WriteVariable, "destroy": acl.DestroyVariable}[verb]
	return need != 0 && v.rights.Allows(acl.VariableScope(variable.Namespace, variable.Path), need)
}

func listVariables(v *visit) (any, error) {
	return loadListing(v, rowsPerPage, v.inChosenNamespace().Variables().Prefix(strings.TrimLeft(strings.TrimSpace(v.Param("q")), "/")))
}

type variablePage struct {
	*visit
	Variable *model.Variable
}

func showVariable(v *visit) error {
	named, verb := v.variableInURL()
	if verb != "" && verb != "edit" {
		return refusal(http.StatusNotFound, "There is no page at this address.")
	}
	variable, err := v.api.Variable(named.Path).Get(v.ctx)
	if err != nil {
		return err
	}
	if verb == "" {
		v.Still = true // secrets are sent when they are asked for, and not every second
		return v.render(http.StatusOK, "variable", variablePage{v, variable})
	}
	page := &variableForm{formPage: newFormPage(v), Stored: variable}
	page.Values.Set("index", strconv.FormatUint(variable.ModifyIndex, 10))
	for _, key := range slices.Sorted(maps.Keys(variable.Items)) {
		page.Values.Add("key", key)
		page.Values.Add("value", variable.Items[key])
	}
	return v.render(http.StatusOK, "variable-form", page)
}

// variableForm makes a variable, or edits the Stored one. The fields "key" and "value" repeat.
type variableForm struct {
	*formPage
	Stored     *model.Variable
	Namespaces []string
}

type variableItem struct{ Key, Value string }

// Items are the form's rows. A blank one follows them.
func (f *variableForm) Items() (items []variableItem) {
	keys, values := f.Values["key"], f.Values["value"]
	for i := range min(len(keys), len(values)) {
		if keys[i] != "" || values[i] != "" {
			items = append(items, variableItem{keys[i], values[i]})
		}
	}
	return items
}

func newVariableForm(v *visit) (*variableForm, error) {
	page := &variableForm{formPage: newFormPage(v)}
	namespaces, err := optional(v.api.Namespaces().Get(v.ctx))
	for _, namespace := range namespaces {
		page.Namespaces = append(page.Namespaces, namespace.Name)
	}
	if v.r.Method == http.MethodGet {
		page.Values.Set("path", v.Param("path"))
		page.Values.Set("namespace", cmp.Or(v.Param("namespace"), model.DefaultNamespace))
	}
	return page, err
}

func showNewVariable(v *visit) (any, error) {
	if !v.rights.AllowsSomewhere(acl.WriteVariable) {
		return nil, refusal(http.StatusForbidden, "This token may not write variables.")
	}
	return newVariableForm(v)
}

func createVariable(v *visit) error {
	page, err := newVariableForm(v)
	if err != nil {
		return page.showAgain("variable-form", page, err)
	}
	variable := &model.Variable{Path: strings.Trim(page.trimmed("path"), "/"), Namespace: cmp.Or(page.trimmed("namespace"), model.DefaultNamespace)}
	if variable.Path == "" {
		page.mark("path", errors.New("a variable needs a path"))
	}
	return page.save(variable, 0)
}

func changeVariable(v *visit) error {
	named, verb := v.variableInURL()
	index, err := v.number("index")
	if err != nil {
		return err
	}
	switch verb {
	case "edit":
		page := &variableForm{formPage: newFormPage(v), Stored: named}
		stored, err := v.api.Variable(named.Path).Get(v.ctx)
		if err != nil {
			return page.showAgain("variable-form", page, err)
		}
		page.Stored = stored
		return page.save(named, uint64(index))
	case "delete":
		err := v.api.DeleteVariable(v.ctx, named.Path, new(uint64(index)))
		if errors.Is(err, api.ErrConflict) { // the reply is the variable itself
			return refusal(http.StatusConflict, "The variable is locked, or has changed since you opened it, so it was not deleted.")
		} else if err != nil {
			return err
		}
		v.redirect(v.links.to("variables"))
		return nil
	}
	return refusal(http.StatusNotFound, "There is no action %q.", verb)
}

// save writes the form's items, if the variable is still at that index.
func (f *variableForm) save(variable *model.Variable, index uint64) (err error) {
	if variable.Items, err = f.items(); err == nil {
		err = f.marked()
	}
	if err == nil {
		_, err = f.api.PutVariable(f.ctx, variable, &index)
	}
	switch {
	case err == nil && f.MayVariable("read", variable):
		f.redirect(f.VariableLink(variable))
		return nil
	case err == nil:
		f.redirect(f.links.to("variables"))
		return nil
	// The API's reply to a conflict is the stored variable, with its secrets.
	case errors.Is(err, api.ErrConflict) && f.Stored == nil:
		err = refusal(http.StatusConflict, "There is a variable at %s already.", variable.Path)
	case errors.Is(err, api.ErrConflict) && f.Stored.Lock != nil:
		err = refusal(http.StatusConflict, "The variable is locked, so only the lock's holder can change it.")
	case errors.Is(err, api.ErrConflict):
		err = changedMeanwhile("variable")
	}
	return f.showAgain("variable-form", f, err)
}

// A browser sends back each kind of line end as CRLF, and none at all in a field of one line.
var (
	asSentInArea = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\uFFFD")
	asSentInLine = strings.NewReplacer("\r", "", "\n", "", "\x00", "\uFFFD")
)

// items reads the rows. A key or value that was left as it was shown keeps its stored bytes.
func (f *variableForm) items() (map[string]string, error) {
	stored, storedKeys := model.Value(f.Stored).Items, map[string]string{}
	for key := range stored {
		storedKeys[asSentInLine.Replace(key)] = key
	}
	items := map[string]string{}
	for i, item := range f.Items() {
		key, value := cmp.Or(storedKeys[item.Key], strings.TrimSpace(item.Key)), asSentInArea.Replace(item.Value)
		if asSentInArea.Replace(stored[key]) == value {
			value = stored[key]
		}
		if _, twice := items[key]; twice {
			return nil, refusal(http.StatusBadRequest, "The key %q is there twice.", key)
		}
		if key == "" {
			return nil, refusal(http.StatusBadRequest, "Item %d has a value and no key. Empty both to remove it.", i+1)
		}
		items[key] = value
	}
	return items, nil
}
