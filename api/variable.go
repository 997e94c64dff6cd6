package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

func variableRoute(path string) Route {
	return V1(append([]string{"var"}, strings.Split(strings.Trim(path, "/"), "/")...)...)
}

// Variables lists variables, without their items.
func (c *Client) Variables() Query[[]*model.Variable] {
	return NewQuery[[]*model.Variable](c, V1("vars"))
}

// Variable reads a variable.
func (c *Client) Variable(path string) Query[*model.Variable] {
	return NewQuery[*model.Variable](c, variableRoute(path))
}

// PutVariable creates or replaces a variable. Given a checkIndex, it fails with
// [ErrConflict] unless that is the stored ModifyIndex, or zero for a new variable.
func (c *Client) PutVariable(ctx context.Context, v *model.Variable, checkIndex *uint64) (*model.Variable, error) {
	return Put[*model.Variable](ctx, c, variableRoute(v.Path).With("namespace", v.Namespace).With("cas", checkIndex), v)
}

// DeleteVariable deletes a variable. It takes checkIndex as [Client.PutVariable] does.
func (c *Client) DeleteVariable(ctx context.Context, path string, checkIndex *uint64) error {
	return c.Write(ctx, http.MethodDelete, variableRoute(path).With("cas", checkIndex), nil)
}
