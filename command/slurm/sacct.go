package slurm

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

var sacct = program{usage: "[options]", run: listAccounting, options: []option{
	{"accounts", 'A', list, ""},
	{"allocations", 'X', none, ""},
	{"allusers", 'a', none, ""},
	{"array", 0, none, ""},
	{"brief", 'b', none, ""},
	{"clusters", 'M', required, ""},
	{"delimiter", 0, required, ""},
	{"endtime", 'E', required, ""},
	{"fields", 0, list, ""},
	{"format", 'o', list, ""},
	{"helpformat", 'e', none, ""},
	{"jobs", 'j', list, ""},
	{"name", 0, list, ""},
	{"noconvert", 0, none, ""},
	{"nodelist", 'N', required, ""},
	{"noheader", 'n', none, ""},
	{"parsable", 'p', none, ""},
	{"parsable2", 'P', none, ""},
	{"partition", 'r', list, ""},
	{"qos", 'q', list, ""},
	{"starttime", 'S', required, ""},
	{"state", 's', list, ""},
	{"units", 0, required, ""},
	{"user", 'u', list, ""},
}}

const (
	usualAccountingFormat = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
	briefAccountingFormat = "JobID,State,ExitCode"
)

// accountingField has a negative width if it is aligned to the left.
type accountingField struct {
	name  string
	width int
	value func(row) string
}

// ifStarted leaves out what a job holds only once it has nodes.
func ifStarted(value func(row) string, otherwise string) func(row) string {
	return func(r row) string {
		if len(r.runs) == 0 {
			return otherwise
		}
		return value(r)
	}
}

func (r row) cpuTime() time.Duration {
	return r.elapsed().Truncate(time.Second) * time.Duration(r.cpus())
}

// derivedExitCode is the highest among the job's steps.
func (r row) derivedExitCode() string {
	highest := stepRow{Step: model.Step{Outcome: model.RunSucceeded}}
	for _, step := range r.first().Steps {
		if step.ExitCode > highest.ExitCode {
			highest.Step = *step
		}
	}
	return highest.exitCode()
}

// eligible is zero while a job is held or awaits others. How long it did so is not kept.
func (r row) eligible() time.Time {
	if r.job.Held || len(r.job.Awaiting) > 0 {
		return time.Time{}
	}
	return cmp.Or(r.job.StartAt, r.job.SubmittedAt)
}

// accountingFields is in the order in which a name that is cut short is looked for.
var accountingFields = []accountingField{
	{"Account", 10, func(r row) string { return r.job.Namespace }},
	{"AllocCPUS", 10, number(row.cpus)},
	{"AllocNodes", 10, ifStarted(number(row.nodes), "0")},
	{"AllocTRES", 10, ifStarted(row.tres, "")},
	{"Comment", 14, func(r row) string { return r.job.Meta[metaComment] }},
	{"Constraints", 19, func(r row) string { return r.job.Meta[metaFeatures] }},
	{"CPUTime", 10, func(r row) string { return clock(r.cpuTime()) }},
	{"CPUTimeRAW", 10, number(func(r row) int { return int(r.cpuTime().Seconds()) })},
	{"DerivedExitCode", 15, row.derivedExitCode},
	{"Elapsed", 10, func(r row) string { return clock(r.elapsed()) }},
	{"ElapsedRaw", 10, number(func(r row) int { return int(r.elapsed().Seconds()) })},
	{"Eligible", 19, func(r row) string { return timeText(r.eligible(), "Unknown") }},
	{"End", 19, func(r row) string { return timeText(r.end(), "Unknown") }},
	{"ExitCode", 8, row.exitCode},
	{"GID", 6, func(r row) string { return r.account().gid }},
	{"Group", 9, func(r row) string { return r.account().group }},
	{"JobID", -12, row.id},
	{"JobIDRaw", -12, func(r row) string { return strconv.FormatUint(r.number(), 10) }},
	{"JobName", 10, func(r row) string { return r.job.Name }},
	{"NCPUS", 10, number(row.cpus)},
	{"NNodes", 8, number(row.nodes)},
	{"NodeList", 15, ifStarted(func(r row) string { return compressHosts(r.nodeNames()) }, "None assigned")},
	{"NTasks", 8, func(r row) string { return r.job.Meta[metaTasks] }},
	{"Partition", 10, func(r row) string { return partitionName(r.job.Queue) }},
	{"Priority", 10, number(func(r row) int { return r.job.Priority })},
	{"QOS", 10, row.qos},
	{"Reason", 22, row.reason},
	{"ReqCPUS", 8, number(row.cpus)},
	{"ReqMem", 10, func(r row) string { return r.memoryText(r.job.MemoryMB * r.members()) }},
	{"ReqNodes", 8, number(row.members)},
	{"ReqTRES", 10, row.tres},
	{"Reservation", 20, func(r row) string { return r.job.Meta[metaReservation] }},
	{"Start", 19, func(r row) string {
		if r.state.active() {
			return timeText(r.first().Start, "Unknown")
		}
		return timeText(r.first().Start, "None")
	}},
	{"State", 10, func(r row) string {
		if r.state == completing {
			return string(running)
		}
		return string(r.state)
	}},
	{"Submit", 19, func(r row) string { return timeText(r.job.SubmittedAt, "Unknown") }},
	{"Timelimit", 10, func(r row) string { return limitText(r.job.TimeLimit, clock) }},
	{"TimelimitRaw", 10, func(r row) string {
		return limitText(r.job.TimeLimit, func(limit time.Duration) string { return strconv.Itoa(divideUp(int(limit.Seconds()), 60)) })
	}},
	{"UID", 6, func(r row) string { return r.account().uid }},
	{"User", 9, row.user},
	{"WCKey", 10, func(r row) string { return r.job.Meta[metaWCKey] }},
	{"WorkDir", 20, func(r row) string { return r.job.Meta[metaWorkDir] }},
}

// parseAccountingFormat reads a list such as "jobid,JobName%30,state%-10".
func parseAccountingFormat(format string) (columns []accountingField, _ error) {
	for item := range strings.FieldsFuncSeq(format, func(r rune) bool { return r == ',' || r == ' ' }) {
		name, width, sized := strings.Cut(strings.ToLower(item), "%")
		at := slices.IndexFunc(accountingFields, func(f accountingField) bool { return strings.HasPrefix(strings.ToLower(f.name), name) })
		if at < 0 || name == "" || name == "all" {
			return nil, fmt.Errorf("the field %q is unknown, or not supported by Caravan; --helpformat lists those that are", item)
		}
		column := accountingFields[at]
		if sized {
			n, err := strconv.ParseInt(width, 10, 16)
			if err != nil {
				return nil, fmt.Errorf("the field %q has no number after its %%", item)
			}
			column.width = int(n)
		}
		columns = append(columns, column)
	}
	return columns, nil
}

func listAccounting(ctx context.Context, s *session) error {
	given := s.flags
	if len(s.Args) > 0 {
		return fmt.Errorf("unexpected argument %q; name jobs with --jobs", s.Args[0])
	}
	if given.has("helpformat") {
		for _, f := range accountingFields {
			s.Printf("%s", f.name)
		}
		return nil
	}
	format := cmp.Or(os.Getenv("SACCT_FORMAT"), usualAccountingFormat)
	if given.has("brief") {
		format = briefAccountingFormat
	}
	columns, err := parseAccountingFormat(cmp.Or(given["format"], given["fields"], format))
	if err != nil {
		return err
	}
	unit := strings.ToUpper(given["units"])
	switch {
	case given.has("noconvert") && unit == "":
		unit = "M"
	case given.has("units") && memoryUnits[unit] == 0:
		return errors.New("--units is K, M, G, T or P")
	}
	if !given.admits("clusters", "all") {
		return errors.New("--clusters is not supported, but for all; NOMAD_REGION chooses a region")
	}
	jobs, steps := splitSteps([]string{given["jobs"]})
	named, err := s.namedSteps(ctx, steps, given)
	if err != nil {
		return err
	}
	var rows []row
	if len(jobs) > 0 || len(steps) == 0 {
		rows, err = s.accountedRows(ctx, jobs)
	}
	if err != nil {
		return err
	}
	showMemoryIn(rows, unit)
	return s.printAccounting(columns, rows, named)
}

// accountedRows returns the jobs that were named, or else the caller's since midnight.
func (s *session) accountedRows(ctx context.Context, named []string) (rows []row, err error) {
	given, now := s.flags, time.Now()
	if given.has("jobs") && len(named) == 0 {
		return nil, errInvalidJob
	}
	if !given.has("jobs") && !given.has("starttime") {
		given["starttime"] = "today"
	}
	if !given.has("jobs") && !given.has("user") && !given.has("allusers") && os.Geteuid() != 0 {
		given["me"] = ""
	}
	if given.has("accounts") {
		given["account"] = given["accounts"]
	}
	var since, until time.Time
	for name, at := range map[string]*time.Time{"starttime": &since, "endtime": &until} {
		if !given.has(name) {
			continue
		}
		*at, err = parseTime(given[name], now, false)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
	}
	rows, err = s.selectRows(ctx, named, given, api.ProgressFilter{Since: since, Steps: true})
	if given.has("array") {
		rows = splitRows(rows)
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !until.IsZero() && r.job.SubmittedAt.After(until) }), err
}

func (s *session) printAccounting(columns []accountingField, rows []row, namedSteps []stepRow) error {
	w := bufio.NewWriter(s.Stdout)
	parsable, delimiter := s.flags.has("parsable") || s.flags.has("parsable2"), cmp.Or(s.flags["delimiter"], "|")
	line := func(text func(accountingField) string) {
		for i, c := range columns {
			switch cell := printable(text(c)); {
			case !parsable:
				fmt.Fprint(w, accountingCell(cell, c.width), " ")
			case i == len(columns)-1 && s.flags.has("parsable2"):
				fmt.Fprint(w, cell)
			default:
				fmt.Fprint(w, cell, delimiter)
			}
		}
		fmt.Fprintln(w)
	}
	if !s.flags.has("noheader") {
		line(func(c accountingField) string { return c.name })
		if !parsable {
			line(func(c accountingField) string { return strings.Repeat("-", max(c.width, -c.width)) })
		}
	}
	stepLines := func(steps []stepRow) {
		for _, step := range steps {
			line(func(c accountingField) string {
				if value := stepAccounting[c.name]; value != nil {
					return value(step)
				}
				return ""
			})
		}
	}
	for _, r := range rows {
		line(func(c accountingField) string { return c.value(r) })
		if !s.flags.has("allocations") {
			stepLines(r.steps())
		}
	}
	stepLines(namedSteps)
	return w.Flush()
}

// accountingCell ends text that is too long with a plus sign.
func accountingCell(text string, width int) string {
	size := max(width, -width)
	if runes := []rune(text); size > 0 && len(runes) > size {
		return string(runes[:size-1]) + "+"
	}
	return fitted(text, size, width > 0)
}
