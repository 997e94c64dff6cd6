package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api"
)

var squeueOptions = []option{
	{"account", 'A', list, "ACCOUNT"},
	{"all", 'a', none, ""}, // no partition is hidden
	{"array", 'r', none, "ARRAY"},
	{"format", 'o', required, "FORMAT"},
	{"Format", 'O', required, "FORMAT2"},
	{"jobs", 'j', list, ""},
	{"long", 'l', none, ""},
	{"me", 0, none, ""},
	{"name", 'n', list, "NAMES"},
	{"noconvert", 0, none, ""},
	{"nodelist", 'w', required, ""},
	{"noheader", 'h', none, ""},
	{"partition", 'p', list, "PARTITION"},
	{"qos", 'q', list, "QOS"},
	{"reservation", 'R', list, ""},
	{"sort", 'S', list, "SORT"},
	{"start", 0, none, ""},
	{"states", 't', list, "STATES"},
	{"steps", 's', optional, ""},
	{"user", 'u', list, "USERS"},
}

var squeue = program{usage: "[options]", options: squeueOptions, run: listQueue}

const (
	usualQueueFormat = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
	longQueueFormat  = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	startQueueFormat = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
	// recentlyEnded is how long --states shows a job after its end.
	recentlyEnded = 5 * time.Minute
)

func meta(key string) func(row) string { return func(r row) string { return orNull(r.job.Meta[key]) } }

func number(of func(row) int) func(row) string {
	return func(r row) string { return strconv.Itoa(of(r)) }
}

var queueFields = []field[row]{
	{'i', "JobArrayID", "JOBID", row.id},
	{'A', "JobID", "JOBID", func(r row) string { return strconv.FormatUint(r.number(), 10) }},
	{'F', "ArrayJobID", "ARRAY_JOB_ID", func(r row) string { return strconv.FormatUint(r.job.Number, 10) }},
	{'K', "ArrayTaskID", "ARRAY_TASK_ID", func(r row) string { return cmp.Or(r.indexText(), "N/A") }},
	{'j', "Name", "NAME", func(r row) string { return r.job.Name }},
	{'u', "UserName", "USER", row.user},
	{'a', "Account", "ACCOUNT", func(r row) string { return r.job.Namespace }},
	{'P', "Partition", "PARTITION", func(r row) string { return partitionName(r.job.Queue) }},
	{'q', "QOS", "QOS", row.qos},
	{'Q', "PriorityLong", "PRIORITY", number(func(r row) int { return r.job.Priority })},
	{'p', "Priority", "PRIORITY", number(func(r row) int { return r.job.Priority })},
	{'t', "StateCompact", "ST", func(r row) string { return stateCodes[r.state] }},
	{'T', "State", "STATE", func(r row) string { return string(r.state) }},
	{'r', "Reason", "REASON", row.reason},
	{'R', "ReasonList", "NODELIST(REASON)", func(r row) string {
		if r.state == pending || r.state == failed || r.state == timedOut {
			return "(" + r.reason() + ")"
		}
		return compressHosts(r.nodeNames())
	}},
	{'N', "NodeList", "NODELIST", func(r row) string { return compressHosts(r.nodeNames()) }},
	{'Y', "SchedNodes", "SCHEDNODES", func(r row) string { return orNull(compressHosts(r.nodeNames())) }},
	{'B', "BatchHost", "EXEC_HOST", func(r row) string { return cmp.Or(r.first().NodeName, "n/a") }},
	{'D', "NumNodes", "NODES", number(row.nodes)},
	{'C', "NumCPUs", "CPUS", number(row.cpus)},
	{'c', "MinCpus", "MIN_CPUS", number(func(r row) int { return r.cpus() / max(r.members(), 1) })},
	{0, "NumTasks", "TASKS", func(r row) string { return cmp.Or(r.job.Meta[metaTasks], strconv.Itoa(r.members())) }},
	{'m', "MinMemory", "MIN_MEMORY", func(r row) string { return r.memoryText(r.job.MemoryMB) }},
	{'b', "tres-per-node", "TRES_PER_NODE", row.gres},
	{0, "tres-alloc", "TRES_ALLOC", row.tres},
	{'M', "TimeUsed", "TIME", func(r row) string { return shortClock(r.elapsed()) }},
	{'l', "TimeLimit", "TIME_LIMIT", func(r row) string { return limitText(r.job.TimeLimit, shortClock) }},
	{'L', "TimeLeft", "TIME_LEFT", func(r row) string {
		return limitText(r.job.TimeLimit, func(limit time.Duration) string { return shortClock(max(0, limit-r.elapsed())) })
	}},
	{'V', "SubmitTime", "SUBMIT_TIME", func(r row) string { return timeText(r.job.SubmittedAt, "N/A") }},
	{'S', "StartTime", "START_TIME", func(r row) string { return timeText(r.start(), "N/A") }},
	{'e', "EndTime", "END_TIME", func(r row) string { return timeText(r.expectedEnd(), "N/A") }},
	{'E', "Dependency", "DEPENDENCY", row.dependencies},
	{0, "RestartCnt", "RESTART_COUNT", number(func(r row) int { return r.restarts })},
	{'f', "Feature", "FEATURES", meta(metaFeatures)},
	{'k', "Comment", "COMMENT", meta(metaComment)},
	{'w', "WCKey", "WCKEY", meta(metaWCKey)},
	{'o', "Command", "COMMAND", meta(metaCommand)},
	{'Z', "WorkDir", "WORK_DIR", meta(metaWorkDir)},
	{'n', "ReqNodes", "REQ_NODES", func(r row) string { return r.job.Meta[metaNodelist] }},
	{'x', "ExcNodes", "EXC_NODES", func(r row) string { return r.job.Meta[metaExclude] }},
	{'v', "Reservation", "RESERVATION", meta(metaReservation)},
	{'y', "Nice", "NICE", func(r row) string { return cmp.Or(r.job.Meta[metaNice], "0") }},
	{'h', "OverSubscribe", "OVER_SUBSCRIBE", row.oversubscribe},
	{'U', "UserID", "UID", func(r row) string { return r.account().uid }},
	{'g', "GroupName", "GROUP", func(r row) string { return r.account().group }},
	{'G', "GroupID", "GROUP", func(r row) string { return r.account().gid }},
	{0, "EligibleTime", "ELIGIBLE_TIME", func(r row) string { return timeText(r.eligible(), "N/A") }},
	// The options behind these six are refused, so every job has left them open.
	{'z', "sct", "S:C:T", always[row]("*:*:*")},
	{'H', "Sockets", "SOCKETS_PER_NODE", always[row]("*")},
	{'I', "Cores", "CORES_PER_SOCKET", always[row]("*")},
	{'O', "Contiguous", "CONTIGUOUS", always[row]("0")},
	{'W', "Licenses", "LICENSES", always[row]("(null)")},
	{'X', "CoreSpec", "CORE_SPEC", always[row]("N/A")},
	{0, "Gres", "TRES_PER_NODE", row.gres},
	{0, "cpus-per-task", "CPUS_PER_TASK", func(r row) string { return cmp.Or(r.job.Meta[metaCPUsPerTask], "1") }},
	{0, "Requeue", "REQUEUE", row.requeue},
	{0, "StdIn", "STDIN", func(r row) string { return r.file(metaStdin) }},
	{0, "StdOut", "STDOUT", func(r row) string { return r.file(metaStdout) }},
	{0, "StdErr", "STDERR", func(r row) string { return r.file(metaStderr) }},
}

func listQueue(ctx context.Context, s *session) error {
	variables := fromEnvironment(squeueOptions, "SQUEUE_")
	if slices.ContainsFunc([]string{"format", "long", "start"}, s.flags.has) {
		delete(variables, "format")
		delete(variables, "Format")
	}
	given := layered(variables, s.flags)
	named := s.Args
	if given.has("jobs") {
		named = append(named, given["jobs"])
	}
	if given.has("steps") {
		return s.listSteps(ctx, given, append(named, given["steps"]))
	}
	format, filter := usualQueueFormat, api.ProgressFilter{Unfinished: true}
	if given.has("long") {
		format = longQueueFormat
	}
	if given.has("start") {
		format, given["state"] = startQueueFormat, string(pending)
	}
	if given.has("states") {
		given["state"], filter = given["states"], api.ProgressFilter{Since: time.Now().Add(-recentlyEnded)}
	}
	columns, err := columnsOf(given, format, queueFields)
	if err != nil {
		return err
	}
	rows, err := s.selectRows(ctx, named, given, filter)
	if err != nil {
		return err
	}
	jobs, _ := splitSteps(named)
	if len(rows) == 0 && len(jobs) == 1 { // as in Slurm, unknown jobs in a list are no error
		if known, err := s.rowsOf(ctx, named); err != nil || len(known) == 0 {
			return cmp.Or(err, errInvalidJob)
		}
	}
	rows = slices.DeleteFunc(rows, func(r row) bool { return !given.has("states") && !r.state.active() })
	if given.has("array") {
		rows = splitRows(rows)
	}
	if given.has("start") {
		s.expectStarts(ctx, rows)
		given["sort"] = cmp.Or(given["sort"], "S")
	}
	if given.has("noconvert") {
		showMemoryIn(rows, "M")
	}
	given["sort"] = cmp.Or(given["sort"], "P,t,-p")
	if err := sortRows(rows, given.list("sort"), queueFields); err != nil {
		return err
	}
	if given.has("long") && !given.has("noheader") {
		fmt.Fprintln(s.Stdout, time.Now().Format(time.ANSIC))
	}
	return printColumns(s.Stdout, columns, rows, !given.has("noheader"))
}

func splitRows(rows []row) (each []row) {
	for _, r := range rows {
		each = append(each, r.split()...)
	}
	return each
}

// expectStarts asks about the oldest job that waits for room in each partition. Only the first in line has an expected start.
func (s *session) expectStarts(ctx context.Context, rows []row) {
	asked := map[string]bool{}
	for i, r := range rows {
		if r.reason() != "Resources" || asked[r.job.Queue] {
			continue
		}
		asked[r.job.Queue] = true
		if why, err := s.API.InNamespace(r.job.Namespace).Why(r.job.ID).Get(ctx); err == nil { // another user's stays unknown
			rows[i].expectedStart = why.Start()
		}
	}
}
