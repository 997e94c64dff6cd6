package follow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// progress shows one line for each group. On a terminal the lines are rewritten
// in place; anywhere else, those that changed are added.
type progress struct {
	c     *cli.Call
	shown []string
}

func (p *progress) show(lines []string) {
	live := cli.IsTerminal(p.c.Stdout)
	if live && len(p.shown) > 0 {
		fmt.Fprintf(p.c.Stdout, "\x1b[%dA\x1b[J", len(p.shown))
	}
	for _, line := range lines {
		if live {
			// Wrapping is off meanwhile, since going back up counts rows.
			p.c.Printf("\x1b[?7l    %s\x1b[?7h", line)
		} else if !slices.Contains(p.shown, line) {
			p.c.Printf("    %s", line)
		}
	}
	p.shown = lines
}

// counted renders those of the counts that are not zero, as in "2 running, 1 failed".
func counted(names string, counts ...int) string {
	var parts []string
	for i, name := range strings.Fields(names) {
		if counts[i] > 0 {
			parts = append(parts, fmt.Sprint(counts[i], " ", name))
		}
	}
	return strings.Join(parts, ", ")
}
