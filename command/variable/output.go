package variable

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// output is the -out and -template flags, which variables have beside -json and -t.
type output struct {
	form, template *string
	onTerminal     string
}

// outputFlags offers json, go-template and forms. The first form is a terminal's default.
func outputFlags(f *cli.Flags, forms ...string) output {
	f.Format()
	return output{
		form:       f.Choice("out", "What to print, by default "+forms[0]+" on a terminal and else json", append(forms, "json", "go-template")...),
		template:   f.String("template", "", "The `template` of -out=go-template."),
		onTerminal: forms[0],
	}
}

// print shows value, and leaves the forms that are the command's own to other.
func (o output) print(c *cli.Call, value any, other func(form string)) error {
	form := *o.form
	if form == "" && cli.IsTerminal(c.Stdout) {
		form = o.onTerminal
	}
	switch {
	case *o.template != "":
		return c.Template(*o.template, value)
	case form == "go-template":
		return errors.New("-out=go-template needs -template")
	case form == "" || form == "json" || c.Formatted():
		return c.Format(value)
	}
	other(form)
	return nil
}

func (o output) variable(c *cli.Call, v *model.Variable) error {
	return o.print(c, v, func(form string) {
		switch form {
		case "table":
			c.Fields("Namespace", v.Namespace, "Path", v.Path, "Create Time", time.Unix(0, v.CreateTime),
				"Modify Time", time.Unix(0, v.ModifyTime), "Check Index", v.ModifyIndex)
			cli.MapSection(c, "Items", v.Items)
		case "hcl":
			c.Printf("namespace    = %q\npath         = %q\nmodify_index = %d\n\nitems {", v.Namespace, v.Path, v.ModifyIndex)
			for _, key := range slices.Sorted(maps.Keys(v.Items)) {
				c.Printf("  %q = %q", key, v.Items[key])
			}
			c.Printf("}")
		}
	})
}
