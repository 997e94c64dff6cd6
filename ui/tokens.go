package ui

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
)

type tokensPage struct {
	listing[*model.ACLToken]
	Now time.Time
}

func listTokens(v *visit) (_ any, err error) {
	if err := v.needManagement(); err != nil {
		return nil, err
	}
	query := v.api.Tokens().With("reverse", true)
	if text := strings.TrimSpace(v.Param("q")); text != "" {
		pattern := filterString("(?i)" + regexp.QuoteMeta(text))
		query = query.Filter("Name matches " + pattern + " or User matches " + pattern + " or AccessorID matches " + pattern)
	}
	page := tokensPage{Now: time.Now()}
	page.listing, err = loadListing(v, rowsPerPage, query)
	return page, err
}

// tokenPage is the form of the Stored token, or of a new one.
type tokenPage struct {
	*formPage
	Accessor string
	Stored   *model.ACLToken
	Policies []string
	Roles    []*model.ACLRole
	// Created has its secret, which no other page shows.
	Created *model.ACLToken
}

func newTokenPage(v *visit) (page *tokenPage, err error) {
	page = &tokenPage{formPage: newFormPage(v), Accessor: v.arg("accessor")}
	if page.Accessor == "new" {
		page.Accessor = ""
	}
	if err := v.needManagement(); err != nil {
		return page, err
	}
	if page.Accessor != "" {
		if page.Stored, err = v.api.Token(page.Accessor).Get(v.ctx); err != nil {
			return page, err
		}
	}
	if page.Stored != nil && v.r.Method == http.MethodGet {
		page.fillIn(page.Stored)
	}
	if page.Policies, err = page.policyChoices(); err != nil {
		return page, err
	}
	page.Roles, err = v.api.Roles().Get(v.ctx)
	slices.SortFunc(page.Roles, func(a, b *model.ACLRole) int { return strings.Compare(a.Name, b.Name) })
	return page, err
}

func (p *tokenPage) fillIn(token *model.ACLToken) {
	for name, value := range map[string]string{
		"name": token.Name, "type": string(token.Type), "user": token.User, "account": token.Account,
		"groups": strings.Join(token.Groups, "\n"), "index": strconv.FormatUint(token.ModifyIndex, 10),
	} {
		p.Values.Set(name, value)
	}
	p.Values["policy"] = token.Policies
	for _, role := range token.Roles {
		p.Values.Add("role", role.ID)
	}
}

// Own reports whether the visitor has signed in with this token.
func (p *tokenPage) Own() bool { return p.Accessor == p.rights.Accessor }

func showToken(v *visit) (any, error) { return newTokenPage(v) }

func saveToken(v *visit) error {
	page, err := newTokenPage(v)
	if err == nil {
		err = page.save()
	}
	switch {
	case err != nil:
		return page.showAgain("token", page, err)
	case page.Created != nil:
		return v.render(http.StatusOK, "token", page)
	}
	v.redirect(v.links.to("administration/tokens"))
	return nil
}

func (p *tokenPage) save() error {
	token := &model.ACLToken{
		AccessorID: p.Accessor, Name: p.trimmed("name"), Type: cmp.Or(model.TokenType(p.field("type")), model.ClientToken),
		Policies: p.Values["policy"], User: p.trimmed("user"), Account: p.trimmed("account"),
		Global: p.field("global") != "", ExpirationTTL: parseInput(p.formPage, "ttl", parseTTL),
	}
	for _, group := range p.lines("groups") {
		token.Groups = append(token.Groups, strings.TrimSpace(group))
	}
	for _, id := range p.Values["role"] {
		token.Roles = append(token.Roles, &model.ACLLink{ID: id})
	}
	if err := p.marked(); err != nil {
		return err
	}
	if p.Stored != nil {
		if p.field("index") != strconv.FormatUint(p.Stored.ModifyIndex, 10) {
			return changedMeanwhile("token")
		}
		token.Global = p.Stored.Global
	}
	saved, err := p.api.ApplyToken(p.ctx, token)
	if p.Stored == nil {
		p.Created = saved
	}
	return err
}

// parseTTL refuses zero, which the API takes for a token that never expires.
func parseTTL(text string) (model.TTL, error) {
	ttl, err := timespan.Parse(text)
	if err != nil || ttl == 0 {
		return 0, errors.New("write a time such as 90m or 8h, or nothing for a token that never expires")
	}
	return model.TTL(ttl), nil
}

func revokeToken(v *visit) (string, error) {
	// The request's own context is used, since the visit's ends with a session whose token this is.
	return v.links.to("administration/tokens"), v.api.DeleteToken(v.r.Context(), v.arg("accessor"))
}
