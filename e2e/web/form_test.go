//go:build linux

package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// filledForm is a form of a page, with what a browser would send if nothing were typed.
type filledForm struct {
	action string
	url.Values
}

func attributeOf(node *html.Node, name string) (value string, present bool) {
	at := slices.IndexFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name })
	if at < 0 {
		return "", false
	}
	return node.Attr[at].Val, true
}

func elementOf(t *testing.T, page, id string) *html.Node {
	t.Helper()
	for node := range harness.Must(html.Parse(strings.NewReader(page)))(t).Descendants() {
		if value, _ := attributeOf(node, "id"); value == id {
			return node
		}
	}
	t.Fatalf("the page has no element %q:\n%s", id, page)
	return nil
}

// addressIn returns the address in an attribute of an element, as a visitor takes it.
func addressIn(t *testing.T, page, id, attribute string) string {
	t.Helper()
	address, _ := attributeOf(elementOf(t, page, id), attribute)
	return strings.TrimPrefix(address, "./")
}

func readForm(t *testing.T, page, id string) filledForm {
	t.Helper()
	form := filledForm{addressIn(t, page, id, "action"), url.Values{}}
	for field := range elementOf(t, page, id).Descendants() {
		name, _ := attributeOf(field, "name")
		value, _ := attributeOf(field, "value")
		kind, _ := attributeOf(field, "type")
		_, ticked := attributeOf(field, "checked")
		switch {
		case name == "":
		case field.Data == "textarea":
			form.Add(name, strings.ReplaceAll(model.Value(field.FirstChild).Data, "\n", "\r\n"))
		case field.Data == "select":
			form.Add(name, chosenOption(field))
		case kind == "checkbox" && ticked:
			form.Add(name, cmp.Or(value, "on"))
		case field.Data == "input" && kind != "checkbox":
			form.Add(name, value)
		}
	}
	return form
}

func chosenOption(choice *html.Node) (chosen string) {
	for option := range choice.ChildNodes() {
		if _, selected := attributeOf(option, "selected"); selected || option == choice.FirstChild {
			var given bool
			if chosen, given = attributeOf(option, "value"); !given {
				chosen = option.FirstChild.Data
			}
		}
	}
	return chosen
}

// with returns the form with fields, given as names and values, set.
func (f filledForm) with(pairs ...string) filledForm {
	changed := filledForm{f.action, url.Values{}}
	for name, values := range f.Values {
		changed.Values[name] = slices.Clone(values)
	}
	for pair := range slices.Chunk(pairs, 2) {
		changed.Set(pair[0], pair[1])
	}
	return changed
}

func (f filledForm) send(v *harness.Visitor, status int) (page, at string) {
	return v.Ask(status, f.action, f.Values)
}

// startGuarded starts an agent with ACLs, and returns it with a visitor who has its management token.
func startGuarded(t *testing.T, config harness.Config) (*harness.Agent, *harness.Visitor) {
	config.Server, config.HCL = true, config.HCL+"\nacl { enabled = true }"
	a := harness.Start(t, config)
	secret := harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID
	a.UseToken(secret)
	if config.Client {
		a.NodeID()
	}
	return a, visitWith(t, a, secret)
}

func visitWith(t *testing.T, a *harness.Agent, secret string) *harness.Visitor {
	v := harness.NewVisitor(t, a)
	v.Post("sign-in", "token", secret)
	return v
}

// tokenFor makes a token for a user, with a policy of the same name.
func tokenFor(t *testing.T, a *harness.Agent, user, account, rules string) string {
	harness.Must(0, a.API.ApplyPolicy(t.Context(), &model.ACLPolicy{Name: user, Rules: rules}))(t)
	token := &model.ACLToken{Type: model.ClientToken, Policies: []string{user}, User: user, Account: account}
	return harness.Must(a.API.ApplyToken(t.Context(), token))(t).SecretID
}

func leadsTo(t *testing.T, v *harness.Visitor, from, to string) {
	t.Helper()
	if _, at := v.Ask(http.StatusOK, from, nil); at != to {
		t.Errorf("%q leads to %q, want %q", from, at, to)
	}
}
