package ui

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// Manages reports whether the visitor may change tokens, roles and policies.
func (v *visit) Manages() bool { return v.HasACLs() && v.rights.Management }

// needManagement keeps a form from those whom the API would refuse once they had filled it in.
func (v *visit) needManagement() error {
	if !v.HasACLs() {
		return refusal(http.StatusBadRequest, "ACLs are off, so there are no tokens, roles or policies.")
	} else if !v.Manages() {
		return refusal(http.StatusForbidden, "Only a management token may do this.")
	}
	return nil
}

// PolicyLink leads to a policy. The address of one that is called "new" must differ from that of the empty form.
func (v *visit) PolicyLink(name string) string {
	if name == "new" {
		return v.links.to("administration/policies/new", "stored", "true")
	}
	return v.links.to("administration/policies/" + segment(name))
}

func listPolicies(v *visit) (any, error) {
	return loadListing(v, rowsPerPage, v.api.Policies().Prefix(v.Param("q")))
}

// policyPage is a form for those who may change the policy. Name is empty for a new one.
type policyPage struct {
	*formPage
	Name string
}

func newPolicyPage(v *visit) *policyPage {
	page := &policyPage{formPage: newFormPage(v), Name: v.arg("policy")}
	if page.Name == "new" && v.Param("stored") == "" {
		page.Name = ""
	}
	return page
}

func showPolicy(v *visit) (any, error) {
	page := newPolicyPage(v)
	if page.Name == "" {
		return page, v.needManagement()
	}
	policy, err := v.api.Policy(page.Name).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	tasks := model.Value(policy.JobACL)
	for name, value := range map[string]string{
		"description": policy.Description, "rules": policy.Rules, "index": strconv.FormatUint(policy.ModifyIndex, 10),
		"namespace": tasks.Namespace, "job": tasks.JobID, "group": tasks.Group, "task": tasks.Task, "owner": tasks.Owner,
	} {
		page.Values.Set(name, value)
	}
	return page, nil
}

func savePolicy(v *visit) error {
	page := newPolicyPage(v)
	if err := page.save(); err != nil {
		return page.showAgain("policy", page, err)
	}
	v.redirect(v.links.to("administration/policies"))
	return nil
}

func (p *policyPage) save() error {
	policy := &model.ACLPolicy{
		Name: p.Name, Description: p.trimmed("description"), Rules: p.field("rules"),
		JobACL: &model.JobACL{Namespace: p.trimmed("namespace"), JobID: p.trimmed("job"), Group: p.trimmed("group"), Task: p.trimmed("task"), Owner: p.trimmed("owner")},
	}
	if p.Name == "" {
		policy.Name = p.trimmed("name")
	}
	if policy.Name == "" {
		p.mark("name", errors.New("a policy needs a name"))
		return p.marked()
	}
	stored, err := p.api.Policy(policy.Name).Get(p.ctx)
	switch {
	case err != nil && (p.Name != "" || !errors.Is(err, api.ErrNotFound)):
		return err
	case err == nil && p.Name == "":
		p.mark("name", errors.New("there is a policy of this name already"))
		return p.marked()
	case err == nil && p.field("index") != strconv.FormatUint(stored.ModifyIndex, 10):
		return changedMeanwhile("policy")
	}
	return p.api.ApplyPolicy(p.ctx, policy)
}

func deletePolicy(v *visit) (string, error) {
	return v.links.to("administration/policies"), v.api.DeletePolicy(v.ctx, v.arg("policy"))
}
