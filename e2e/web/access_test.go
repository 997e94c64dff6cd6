//go:build linux

package web

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestPoliciesRolesAndTokensAreMadeChangedAndDeleted(t *testing.T) {
	t.Parallel()
	a, v := startGuarded(t, harness.Config{})
	rules := "# " + harness.Markup + "\nnamespace \"default\" { policy = \"read\" }\n"

	policy := readForm(t, v.Page("administration/policies/new"), "policy-form").
		with("name", "new", "description", harness.Markup, "rules", rules, "namespace", "default", "job", "web")
	page, _ := policy.with("rules", "namespace {").send(v, http.StatusBadRequest)
	harness.Contains(t, harness.TextOf(t, page, "main"), "rules are invalid", "namespace {")
	policy.send(v, http.StatusOK)
	page, _ = policy.with("rules", "").send(v, http.StatusBadRequest)
	harness.Contains(t, harness.TextOf(t, page, "problem-name"), "already")
	v.SeeMarkupAsText("administration/policies")
	v.SeeMarkupAsText("administration/policies/new?stored=true")
	policy = readForm(t, v.Page("administration/policies/new?stored=true"), "policy-form")
	policy.with("description", "Readers").send(v, http.StatusOK)
	policy.with("description", "Stale").send(v, http.StatusConflict)
	if got := harness.Get(t, a.API.Policy("new")); got.Description != "Readers" || got.Rules != rules || got.JobACL.JobID != "web" {
		t.Errorf("the policy is %+v", got)
	}

	role := readForm(t, v.Page("administration/roles/new"), "role-form").with("name", "lab", "description", harness.Markup)
	role.send(v, http.StatusBadRequest)
	role.with("policy", "new").send(v, http.StatusOK)
	roleID := harness.Get(t, a.API.RoleNamed("lab")).ID
	v.SeeMarkupAsText("administration/roles")
	page = v.Page("administration/roles/" + roleID)
	mustLack(t, page, "<img src=x")
	role = readForm(t, page, "role-form")
	role.with("name", "team").send(v, http.StatusOK)
	role.send(v, http.StatusConflict)
	if got := harness.Get(t, a.API.Role(roleID)); got.Name != "team" || got.Description != harness.Markup || len(got.Policies) != 1 {
		t.Errorf("the role is %+v", got)
	}

	token := readForm(t, v.Page("administration/tokens/new"), "token-form").
		with("name", harness.Markup, "role", roleID, "user", "ada", "account", "daemon", "groups", "lab\r\n staff ", "global", "on")
	page, _ = token.with("ttl", "0").send(v, http.StatusBadRequest)
	if again := readForm(t, page, "token-form"); again.Get("role") != roleID || again.Get("name") != harness.Markup || again.Get("global") != "on" {
		t.Errorf("the refused form came back as %v", again.Values)
	}
	page, _ = token.with("ttl", "1h").send(v, http.StatusOK)
	secret, accessor := harness.TextOf(t, page, "secret"), harness.TextOf(t, page, "accessor")
	for _, path := range []string{"administration/tokens", "administration/tokens?q=ADA", "administration/tokens/" + accessor} {
		v.SeeMarkupAsText(path)
		mustLack(t, v.Page(path), secret)
	}
	mustLack(t, v.Text("administration/tokens?q="+url.QueryEscape(`"'><img`), "tokens"), "Bootstrap")
	token = readForm(t, v.Page("administration/tokens/"+accessor), "token-form")
	token.with("policy", "new").send(v, http.StatusOK)
	token.send(v, http.StatusConflict)
	got := harness.Get(t, a.API.WithToken(secret).OwnToken())
	if got.Account != "daemon" || !slices.Equal(got.Groups, []string{"lab", "staff"}) || len(got.Roles) != 1 || len(got.Policies) != 1 ||
		!got.Global || got.ExpirationTime.Sub(got.CreateTime) != time.Hour {
		t.Errorf("the token is %+v", got)
	}

	// Its holder reads what they hold, and changes nothing.
	ada := visitWith(t, a, secret)
	ada.SeeMarkupAsText("administration/policies/new?stored=true")
	harness.Contains(t, ada.Text("administration/roles", "roles"), "team")
	ada.Ask(http.StatusForbidden, "administration/tokens", nil)
	for _, path := range []string{"tokens/new", "tokens/" + accessor + "/delete", "roles/new", "roles/" + roleID + "/delete", "policies/new", "policies/new/delete"} {
		ada.Ask(http.StatusForbidden, "administration/"+path, url.Values{"name": {"mine"}, "type": {"management"}})
	}

	leadsTo(t, v, "access-control/roles/"+roleID, "administration/roles/"+roleID)
	leadsTo(t, v, "policies", "administration/policies")
	readForm(t, v.Page("administration/tokens/"+accessor), "revoke-form").send(v, http.StatusOK)
	readForm(t, v.Page("administration/roles/"+roleID), "delete-form").send(v, http.StatusOK)
	readForm(t, v.Page("administration/policies/new?stored=true"), "delete-form").send(v, http.StatusOK)
	if left := fmt.Sprint(len(harness.Get(t, a.API.Tokens())), len(harness.Get(t, a.API.Roles())), len(harness.Get(t, a.API.Policies()))); left != "1 0 0" {
		t.Errorf("the numbers of tokens, roles and policies are %s, want only the first token", left)
	}
}

func TestVariablesKeepTheirBytesAndTheirReaders(t *testing.T) {
	t.Parallel()
	a, v := startGuarded(t, harness.Config{})
	const address = "variables/var/team/db@default"
	wantItems := func(want map[string]string) {
		t.Helper()
		if got := harness.Get(t, a.API.Variable("team/db")).Items; !maps.Equal(got, want) {
			t.Errorf("the items are %q, want %q", got, want)
		}
	}

	form := readForm(t, v.Page("variables/new"), "variable-form").with("path", " /team/db ")
	form.Values["key"], form.Values["value"] = []string{"a", "a ", ""}, []string{"1", "2", ""}
	page, _ := form.send(v, http.StatusBadRequest)
	harness.Contains(t, harness.TextOf(t, page, "problem"), "twice")
	form.Values["key"], form.Values["value"] = []string{harness.Markup, "pem", ""}, []string{harness.Markup, "a\r\nb", ""}
	if _, at := form.send(v, http.StatusOK); at != address {
		t.Errorf("a new variable leads to %s", at)
	}
	wantItems(map[string]string{harness.Markup: harness.Markup, "pem": "a\nb"})
	v.SeeMarkupAsText(address)
	v.SeeMarkupAsText(address + "/edit")
	form.send(v, http.StatusConflict)

	// A browser changes line ends, which must not reach the items that were left alone.
	stale := readForm(t, v.Page(address+"/edit"), "variable-form")
	items := map[string]string{"a": "old", "b": "\nfirst\r\nsecond\rhunter2 ", "c\n": ""}
	harness.Must(a.API.PutVariable(t.Context(), &model.Variable{Path: "team/db", Items: items}, nil))(t)
	page, _ = stale.send(v, http.StatusConflict)
	harness.Contains(t, page, "Someone has changed this variable")
	mustLack(t, page, "hunter2")
	form = readForm(t, v.Page(address+"/edit"), "variable-form")
	form.Values["value"][0], form.Values["key"][2] = "new", "c"
	form.send(v, http.StatusOK)
	items["a"] = "new"
	wantItems(items)

	lister := visitWith(t, a, tokenFor(t, a, "bob", "", "namespace \"default\" {\n variables {\n path \"team/*\" { capabilities = [\"list\"] }\n}\n}"))
	harness.Contains(t, lister.Text("variables", "variables"), "team/db")
	mustLack(t, lister.Page("variables"), address, "hunter2", "New variable")
	lister.Ask(http.StatusForbidden, address, nil)
	page, _ = form.send(lister, http.StatusForbidden)
	harness.Contains(t, page, ">\nnew</textarea>")

	for i := range 50 {
		harness.Must(a.API.PutVariable(t.Context(), &model.Variable{Path: fmt.Sprint("many/", i), Items: items}, nil))(t)
	}
	mustLack(t, v.Text("variables", "variables"), "team/db")
	harness.Contains(t, v.Text(addressIn(t, v.Page("variables"), "rest-of-list", "href"), "variables"), "team/db")
	mustLack(t, v.Text("variables/path/team", "variables"), "many/")

	remove := readForm(t, v.Page(address), "delete-form")
	page, _ = remove.with("index", "1").send(v, http.StatusConflict)
	mustLack(t, page, "hunter2")
	remove.send(lister, http.StatusForbidden)
	remove.send(v, http.StatusOK)
	v.Ask(http.StatusNotFound, address, nil)
}
