package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// diffPrinter prints a diff as a tree, with a mark before each line that changed.
type diffPrinter struct {
	c *cli.Call
	// all also shows what did not change, and the insides of what is new or gone.
	all bool
}

func printDiff(c *cli.Call, diff *model.JobDiff, all bool) {
	p := diffPrinter{c, all}
	p.line(0, diff.Type, "Job: %q", diff.ID)
	p.body(1, diff.Type, diff.Fields, diff.Objects)
	for _, group := range diff.TaskGroups {
		if group.Type == model.DiffNone && len(group.Updates) == 0 && !all {
			continue
		}
		var updates []string
		for _, kind := range slices.Sorted(maps.Keys(group.Updates)) {
			updates = append(updates, fmt.Sprint(group.Updates[kind], " ", kind))
		}
		p.line(1, group.Type, "Task Group: %q%s", group.Name, notes(updates))
		p.body(2, group.Type, group.Fields, group.Objects)
		for _, task := range group.Tasks {
			if task.Type != model.DiffNone || all {
				p.line(2, task.Type, "Task: %q%s", task.Name, notes(task.Annotations))
				p.body(3, task.Type, task.Fields, task.Objects)
			}
		}
	}
}

var marks = map[model.DiffType]cli.Styled{
	model.DiffAdded:   cli.Green("+"),
	model.DiffDeleted: cli.Red("-"),
	model.DiffEdited:  cli.Yellow("~"),
	model.DiffNone:    cli.Status(" "),
}

func (p diffPrinter) line(depth int, change model.DiffType, format string, args ...any) {
	p.c.Printf(strings.Repeat("  ", depth)+"%s "+format, append([]any{marks[change]}, args...)...)
}

func notes(texts []string) cli.Styled {
	if len(texts) == 0 {
		return cli.Status("")
	}
	return cli.Yellow(" (" + strings.Join(texts, ", ") + ")")
}

// body prints the insides of a job, group or task.
func (p diffPrinter) body(depth int, change model.DiffType, fields []*model.FieldDiff, objects []*model.ObjectDiff) {
	if change == model.DiffEdited || p.all {
		p.members(depth, fields, objects)
	}
}

func (p diffPrinter) members(depth int, fields []*model.FieldDiff, objects []*model.ObjectDiff) {
	for _, field := range fields {
		if field.Type != model.DiffNone || p.all {
			p.field(depth, field)
		}
	}
	for _, object := range objects {
		if object.Type != model.DiffNone || p.all {
			p.line(depth, object.Type, "%s {", object.Name)
			p.members(depth+1, object.Fields, object.Objects)
			p.line(depth, model.DiffNone, "}")
		}
	}
}

func (p diffPrinter) field(depth int, f *model.FieldDiff) {
	switch {
	case f.Type != model.DiffNone && f.Old != f.New && strings.Contains(f.Old+f.New, "\n"):
		p.line(depth, f.Type, "%s:%s", f.Name, notes(f.Annotations))
		p.text(depth+1, strings.Split(f.Old, "\n"), strings.Split(f.New, "\n"))
	case f.Type == model.DiffEdited:
		p.line(depth, f.Type, "%s: %q => %q%s", f.Name, f.Old, f.New, notes(f.Annotations))
	default:
		p.line(depth, f.Type, "%s: %q%s", f.Name, cmp.Or(f.New, f.Old), notes(f.Annotations))
	}
}

// contextLines is how much of a template is shown around the lines that changed.
const contextLines = 2

func (p diffPrinter) text(depth int, old, next []string) {
	show := func(change model.DiffType, lines []string) {
		for _, line := range lines {
			p.line(depth, change, "| %s", line)
		}
	}
	for i, hunk := range difflib.NewMatcher(old, next).GetGroupedOpCodes(contextLines) {
		if i > 0 {
			p.line(depth, model.DiffNone, "...")
		}
		for _, op := range hunk {
			if op.Tag == 'e' {
				show(model.DiffNone, old[op.I1:op.I2])
				continue
			}
			show(model.DiffDeleted, old[op.I1:op.I2])
			show(model.DiffAdded, next[op.J1:op.J2])
		}
	}
}
