package queue

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var treeCommand = cli.Command{
	Name:    "queue tree",
	Summary: "Draw the cohorts and their queues, with what each uses",
	Help:    "In a bar, # is quota in use, + is use beyond the quota, and . is quota that is idle or lent.",
	Example: "nomad queue tree",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			roots, err := c.API.QueueTree().Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(roots, func() error {
				var tops []branch
				for _, root := range roots {
					if b := cohortBranch(root); root.Name == "" {
						tops = append(tops, b.children...)
					} else {
						tops = append(tops, b)
					}
				}
				if len(tops) == 0 {
					c.Printf("No queues")
				}
				for _, top := range tops {
					top.print(c, "", "")
				}
				return nil
			})
		}
	},
}

// branch is a cohort or a queue as it is drawn.
type branch struct {
	name      string
	notes     []string
	resources []model.ResourceStatus
	children  []branch
}

func cohortBranch(cohort *model.CohortStatus) branch {
	b := branch{name: cohort.Name, notes: []string{"cohort", share(cohort.Share)}, resources: cohort.Resources}
	for _, child := range cohort.Cohorts {
		b.children = append(b.children, cohortBranch(child))
	}
	for _, q := range cohort.Queues {
		notes := []string{fmt.Sprintf("%d admitted, %d pending", q.Admitted, q.Pending), share(q.Share), q.Message}
		b.children = append(b.children, branch{name: q.Name, notes: notes, resources: q.Resources})
	}
	return b
}

// print draws the branch. first starts its first line, and rest every other.
func (b branch) print(c *cli.Call, first, rest string) {
	notes := slices.DeleteFunc(b.notes, func(note string) bool { return note == "" })
	c.Printf("%s%s (%s)", first, cli.Bold(b.name), strings.Join(notes, "; "))
	stem := "    "
	if len(b.children) > 0 {
		stem = "│   "
	}
	for _, r := range b.resources {
		c.Printf("%s%s[%s] %d/%d%s %s on %s", rest, stem, bar(r.Used, r.Nominal), r.Used, r.Nominal, unit(r.Resource), r.Resource, r.Flavor)
	}
	for i, child := range b.children {
		if i < len(b.children)-1 {
			child.print(c, rest+"├── ", rest+"│   ")
		} else {
			child.print(c, rest+"└── ", rest+"    ")
		}
	}
}

// bar draws use against quota. Any use, and any borrowing, gets at least one cell.
func bar(used, nominal int64) string {
	const width = 20
	cells := func(amount int64) int {
		return int(math.Ceil(width * float64(amount) / float64(max(used, nominal, 1))))
	}
	borrowed := cells(max(0, used-nominal))
	own := min(cells(min(used, nominal)), width-borrowed)
	return strings.Repeat("#", own) + strings.Repeat("+", borrowed) + strings.Repeat(".", width-own-borrowed)
}
