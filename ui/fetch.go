package ui

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// optional forgives the absence of a part of a page, and a token that may not see it.
func optional[T any](value T, err error) (T, error) {
	if errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrPermission) {
		err = nil
	}
	return value, err
}

// fetches runs the reads of one page side by side.
type fetches struct {
	errgroup.Group
	visit *visit
}

// fetch starts a read whose result, if there is one for this visitor, lands in into.
func fetch[T any](f *fetches, into *T, query api.Query[T]) {
	f.Go(func() (err error) {
		*into, err = optional(query.Get(f.visit.ctx))
		return err
	})
}

// everywhere is a client for all the namespaces that the visitor may see.
func (v *visit) everywhere() *api.Client { return v.api.InNamespace(model.AllNamespaces) }

// briefly keeps a silent node or region from holding up a page that is mostly about other things.
func (v *visit) briefly() (context.Context, context.CancelFunc) {
	return context.WithTimeout(v.ctx, 2*time.Second)
}
