package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"github.com/caravan-scheduler/nomad/api"
)

// Formatted reports whether -json or -t was given.
func (c *Call) Formatted() bool { return c.flags.json || c.flags.template != "" }

// Show prints value as -json or -t asks, and with neither calls human.
func (c *Call) Show(value any, human func() error) error {
	if !c.Formatted() {
		return human()
	}
	return c.Format(value)
}

// Format prints value with the template of -t if there is one, and else as JSON.
func (c *Call) Format(value any) error {
	if c.flags.template != "" {
		return c.Template(c.flags.template, value)
	}
	encoder := json.NewEncoder(c.Stdout)
	encoder.SetIndent("", "    ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Template prints value with a Go template, which may use sprig's functions.
func (c *Call) Template(text string, value any) error {
	t, err := template.New("format").Funcs(sprig.TxtFuncMap()).Parse(text)
	if err != nil {
		return err
	}
	var out strings.Builder
	if err := t.Execute(&out, value); err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.Stdout, strings.TrimSuffix(out.String(), "\n"))
	return err
}

// Page fetches a list under the flags of [Flags.Paging], and says how to get the next page.
func Page[T any](ctx context.Context, c *Call, query api.Query[[]T]) ([]T, error) {
	c.flags.paged = true
	items, meta, err := query.Filter(c.flags.filter).Page(c.flags.perPage, c.flags.pageToken).Fetch(ctx)
	if meta.NextToken != "" {
		c.Notef("There are more results. For the next page, add -page-token=%q", meta.NextToken)
	}
	return append([]T{}, items...), err // an empty list is [] in JSON, not null
}

// List is a whole listing command: it fetches a [Page] and prints it as JSON, by
// a template or as a [Table]. In place of an empty table it prints none.
func List[T any](ctx context.Context, c *Call, query api.Query[[]T], none, header string, row func(T) Row) error {
	items, err := Page(ctx, c, query)
	if err != nil {
		return err
	}
	return c.Show(items, func() error {
		if len(items) == 0 {
			c.Printf("%s", none)
		} else {
			Table(c, items, header, row)
		}
		return nil
	})
}
