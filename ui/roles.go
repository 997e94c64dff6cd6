package ui

import (
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

func listRoles(v *visit) (any, error) {
	roles, err := v.api.Roles().Get(v.ctx)
	slices.SortFunc(roles, func(a, b *model.ACLRole) int { return strings.Compare(a.Name, b.Name) })
	return tableOfAll(v, roles, func(role *model.ACLRole) string { return role.Name + " " + role.Description }), err
}

// rolePage is the form of a role. ID is empty for a new one.
type rolePage struct {
	*formPage
	ID       string
	Policies []string
}

func newRolePage(v *visit) *rolePage {
	page := &rolePage{formPage: newFormPage(v), ID: v.arg("role")}
	if page.ID == "new" {
		page.ID = ""
	}
	return page
}

// policyChoices names the policies to tick. A ticked one stays among them although it has been deleted.
func (f *formPage) policyChoices() ([]string, error) {
	policies, err := optional(f.api.Policies().Get(f.ctx))
	names := slices.Clone(f.Values["policy"])
	for _, policy := range policies {
		names = append(names, policy.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func showRole(v *visit) (_ any, err error) {
	if err := v.needManagement(); err != nil {
		return nil, err
	}
	page := newRolePage(v)
	if page.ID != "" {
		role, err := v.api.Role(page.ID).Get(v.ctx)
		if err != nil {
			return nil, err
		}
		page.Values.Set("name", role.Name)
		page.Values.Set("description", role.Description)
		page.Values.Set("index", strconv.FormatUint(role.ModifyIndex, 10))
		for _, policy := range role.Policies {
			page.Values.Add("policy", policy.Name)
		}
	}
	page.Policies, err = page.policyChoices()
	return page, err
}

func saveRole(v *visit) (err error) {
	page := newRolePage(v)
	if page.Policies, err = page.policyChoices(); err == nil {
		err = page.save()
	}
	if err != nil {
		return page.showAgain("role", page, err)
	}
	v.redirect(v.links.to("administration/roles"))
	return nil
}

func (p *rolePage) save() error {
	if p.ID != "" {
		stored, err := p.api.Role(p.ID).Get(p.ctx)
		if err != nil {
			return err
		}
		if p.field("index") != strconv.FormatUint(stored.ModifyIndex, 10) {
			return changedMeanwhile("role")
		}
	}
	role := &model.ACLRole{ID: p.ID, Name: p.trimmed("name"), Description: p.trimmed("description")}
	for _, name := range p.Values["policy"] {
		role.Policies = append(role.Policies, &model.ACLLink{Name: name})
	}
	_, err := p.api.ApplyRole(p.ctx, role)
	return err
}

func deleteRole(v *visit) (string, error) {
	return v.links.to("administration/roles"), v.api.DeleteRole(v.ctx, v.arg("role"))
}
