package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// This file writes the bash that runs on a job's nodes. Its files are in the task's secrets folder,
// which is the owner's alone: "script.pid", a "step.*.pid" for each task of a step, and "lease".

// bash starts a script that is its next argument. With -p it reads no file of the user's, and passes
// on their exported functions untouched, such as those of environment modules.
var bash = []string{"bash", "--norc", "-p", "-c"}

func inBash(script string, args ...string) []string {
	return slices.Concat(bash, []string{script, "slurm"}, args)
}

// quote makes one word of any text.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// runInBash has a host task run a script. With around, the task's own command is that script's arguments.
func runInBash(task *model.Task, script string, around bool) {
	var args []any
	for _, word := range inBash(submit.Literal(script))[1:] {
		args = append(args, word)
	}
	if around {
		own, _ := task.Config["args"].([]any)
		args = slices.Concat(args, []any{task.Config["command"]}, own)
	}
	task.KillSignal = stopSignal
	task.Config = map[string]any{"command": bash[0], "args": args, "work_dir": task.Config["work_dir"]}
}

// signalFunction sends a signal to the processes of the pid files that match a pattern, and succeeds if
// there were any. As in Slurm their children get it too, as when a wrapper starts python, unless the pattern is "script".
// A file outlasts its process, whose number another may have by now. That one is in another cgroup.
const signalFunction = `signal() {
  local file pid ours=$(</proc/$$/cgroup) none=1 group=-
  [[ $2 != script ]] || group=
  for file in "$NOMAD_SECRETS_DIR"/$2.pid; do
    { read -r pid <"$file" && [[ $(</proc/$pid/cgroup) == "$ours" ]] && kill -s "$1" -- "$group$pid" && none=0; } 2>/dev/null
  done
  return $none
}
`

// stopGently passes SIGTERM on to the steps and to the script's process group, as Slurm sends it to
// every process. It waits for them, since the node kills what is left once the task has exited.
const stopGently = `stop() {
  [[ -z $caravan_script ]] || printf 'slurmstepd: error: *** JOB %s ON %s CANCELLED AT %(%FT%T)T ***\n' "$SLURM_JOB_ID" "$SLURMD_NODENAME" -1 >&9
  signal TERM "step.*"
  [[ -z $caravan_script ]] || { kill -TERM -- -$caravan_script; while kill -0 -- -$caravan_script; do sleep 0.05; done; }
  while signal 0 "step.*"; do sleep 0.05; done
  trap - TERM
  kill -TERM $$
} 2>/dev/null
trap stop TERM
`

// The node sends these to a task's first process. That passes the warning on as the signal which the
// user asked for, so SIGTERM can be a warning too.
const stopSignal, warningSignal = "SIGTERM", "SIGUSR1"

// relay sets the traps of a task's first process: for a stop, and for the job's warning.
func (s *submission) relay() string {
	if s.warning.signal == "" {
		return signalFunction + stopGently
	}
	return signalFunction + stopGently + fmt.Sprintf("trap 'signal %s \"%s\"' %s\n", s.warning.signal, s.warning.pidFiles, warningSignal)
}

// holdForScript keeps a node until the gang stops it.
const holdForScript = "while :; do sleep 86400 & until wait $!; do :; done; done\n"

// holdForClient keeps the first node for as long as salloc or srun holds the lease, and exits with
// the code that they send. A client that has died frees the nodes: at once, or in two minutes if it never came.
// Traps run only between reads.
const holdForClient = `lease=$NOMAD_SECRETS_DIR/lease
mkfifo "$lease" && exec 3<>"$lease" && read -r -t 120 -u 3 || exit 1
exec 4<"$lease" 3<&-
until read -r -t 1 -u 4 code; do (($? > 128)) || exit 1; done
exit "$code"
`

// takeLease is the other end of holdForClient.
const takeLease = `lease=$NOMAD_SECRETS_DIR/lease
until [[ -p $lease ]]; do sleep 0.01; done
while read -r line; do echo "$line"; done >"$lease"
`

// jobVariables sets those of Slurm's that only the node knows.
const jobVariables = `export SLURM_JOB_ID=${NOMAD_MEMBER_NUMBER:-$NOMAD_JOB_NUMBER} SLURM_JOB_NODELIST=$SLURMD_NODENAME
[[ -z $NOMAD_NODES_FILE ]] || SLURM_JOB_NODELIST=$(paste -sd, "$NOMAD_NODES_FILE")
export SLURM_JOBID=$SLURM_JOB_ID SLURM_NODELIST=$SLURM_JOB_NODELIST SLURM_JOB_USER=$USER ENVIRONMENT=BATCH HOSTNAME
export SLURM_NODEID=0 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_GTIDS=0 SLURM_JOB_ACCOUNT=$NOMAD_NAMESPACE
caravan_restarts=$((${NOMAD_GANG_RUN:-$((NOMAD_ALLOC_PREDECESSORS + 1))} - 1))
((caravan_restarts == 0)) || export SLURM_RESTART_COUNT=$caravan_restarts
`

// taskVariables sets those of a process that is about to become a script, or a task of a step.
const taskVariables = `export SLURM_TASK_PID=$BASHPID SLURM_JOB_UID=$UID SLURM_JOB_GID=$GROUPS SLURM_CLUSTER_NAME=$NOMAD_REGION TMPDIR=${TMPDIR:-/tmp}
`

// runOnce comes ahead of the redirections, which would truncate the output of the run that was interrupted.
const runOnce = `((caravan_restarts == 0)) || { echo "The job was interrupted, and has --no-requeue." >&2; exit 1; }
`

// superviseScript starts the script in a process group of its own, and exits as it does. A trap cuts a wait short.
// Only the script keeps standard error, on which bash would report the end of its background job.
const superviseScript = `exec 9>&2 2>/dev/null
set -m
(exec 2>&9 9>&-; echo $BASHPID >"$NOMAD_SECRETS_DIR/script.pid"
` + taskVariables + `exec "$@") &
caravan_script=$!
set +m
while kill -0 $caravan_script; do wait $caravan_script; done
wait $caravan_script
`

// prologue returns what runs ahead of a batch script, and then starts it.
func (s *submission) prologue(job *model.Job) (string, error) {
	var b strings.Builder
	b.WriteString(exports(s.variables()))
	b.WriteString(jobVariables)
	if s.given.has("no-requeue") {
		b.WriteString(runOnce)
	}
	if text := job.TaskGroups[0].Indexes; text != "" {
		indexes, err := indexset.Parse(text)
		if err != nil {
			return "", err
		}
		b.WriteString("export SLURM_ARRAY_JOB_ID=$NOMAD_JOB_NUMBER SLURM_ARRAY_TASK_ID=$NOMAD_ALLOC_INDEX\n")
		b.WriteString(exports(arrayVariables(indexes)))
	}
	redirections, err := s.redirections()
	if err != nil {
		return "", err
	}
	b.WriteString(redirections)
	b.WriteString(propagatedLimits(s.given))
	return b.String() + s.relay() + superviseScript, nil
}

func arrayVariables(indexes indexset.Set) map[string]string {
	first, last, step := indexes[0].First, indexes[len(indexes)-1].Last, 1
	if count := indexes.Len(); count > 1 && len(indexes) == count && (indexes[1].First-first)*(count-1) == last-first {
		step = indexes[1].First - first
	}
	return map[string]string{
		"SLURM_ARRAY_TASK_COUNT": strconv.Itoa(indexes.Len()), "SLURM_ARRAY_TASK_STEP": strconv.Itoa(step),
		"SLURM_ARRAY_TASK_MIN": strconv.Itoa(first), "SLURM_ARRAY_TASK_MAX": strconv.Itoa(last),
	}
}

// outputs returns the patterns of a batch job's files.
func (s *submission) outputs() (stdout, stderr string) {
	stdout = "slurm-%j.out"
	if s.given.has("array") {
		stdout = "slurm-%A_%a.out"
	}
	stdout = cmp.Or(s.given["output"], stdout)
	return noneIsNull(stdout), noneIsNull(cmp.Or(s.given["error"], stdout))
}

// input returns the pattern of the file that a batch job reads.
func (s *submission) input() string { return noneIsNull(cmp.Or(s.given["input"], "none")) }

func noneIsNull(pattern string) string {
	if strings.EqualFold(pattern, "none") {
		return "/dev/null"
	}
	return pattern
}

// appends reads --open-mode, of which Slurm looks only at the first letter.
func appends(mode string) (bool, error) {
	switch strings.ToLower(mode[:min(len(mode), 1)]) {
	case "", "t":
		return false, nil
	case "a":
		return true, nil
	}
	return false, errors.New("--open-mode is append or truncate")
}

// redirections returns the bash that opens a batch job's files. Even after truncating one it appends, or
// the members of an array that share a file would write over each other's lines.
func (s *submission) redirections() (string, error) {
	appending, modeErr := appends(s.given["open-mode"])
	stdout, stderr := s.outputs()
	in, inErr := patternWord(s.input())
	out, outErr := patternWord(stdout)
	errs, errsErr := patternWord(stderr)
	script := fmt.Sprintf("exec >>%s 2>>%s <%s || exit\n", out, errs, in)
	if !appending {
		script = fmt.Sprintf("exec >%s 2>%s || exit\n", out, errs) + script
	}
	return script, cmp.Or(modeErr, inErr, outErr, errsErr)
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// readOnly are the variables that bash lets nobody set.
	readOnly = []string{"BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID"}
)

// exports returns the command that sets those variables whose names bash can spell.
func exports(env map[string]string) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if variableName.MatchString(name) && !slices.Contains(readOnly, name) {
			words = append(words, name+"="+quote(env[name]))
		}
	}
	if len(words) == 0 {
		return ""
	}
	return "export " + strings.Join(words, " ") + "\n"
}

// findProgram looks in the working folder for a program that is not on PATH, as in "srun a.out".
const findProgram = `type -P -- "$caravan_program" >/dev/null || [[ $caravan_program == /* || ! -f $caravan_program ]] || caravan_program=./$caravan_program
`

// execution returns the command that becomes a program. It brings along the variables that exports cannot set.
func execution(env map[string]string, command []string) string {
	carriers, words := carryOddVariables(env)
	words = append(words, `"$caravan_program"`)
	for _, word := range command[1:] {
		words = append(words, quote(word))
	}
	return exports(carriers) + "caravan_program=" + quote(command[0]) + "\n" + findProgram + "exec -- " + strings.Join(words, " ") + "\n"
}

// carryOddVariables returns the words of an env command that sets the variables whose names bash cannot spell, such as
// exported functions. Every account can read a command line, so env -S takes their values from the carrier variables.
func carryOddVariables(env map[string]string) (carriers map[string]string, words []string) {
	carriers = map[string]string{}
	escape := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	var removals, settings []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if variableName.MatchString(name) {
			continue
		}
		carrier := fmt.Sprint("caravan_value_", len(carriers))
		carriers[carrier] = env[name]
		removals = append(removals, "-u", carrier)
		settings = append(settings, fmt.Sprintf("'%s='${%s}", escape.Replace(name), carrier))
	}
	if len(carriers) == 0 {
		return nil, nil
	}
	return carriers, []string{"env", "-S", quote(strings.Join(slices.Concat(removals, []string{"--"}, settings), " "))}
}

// signalNumbers are those of Linux, on which the nodes run.
var signalNumbers = []string{
	1: "HUP", 2: "INT", 3: "QUIT", 6: "ABRT", 9: "KILL", 10: "USR1", 12: "USR2", 13: "PIPE", 14: "ALRM", 15: "TERM",
	18: "CONT", 19: "STOP", 20: "TSTP", 21: "TTIN", 22: "TTOU", 23: "URG", 24: "XCPU", 28: "WINCH",
}

// signalName reads "USR1", "sigusr1" or "10", and returns "USR1".
func signalName(text string) (string, error) {
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	if n, err := strconv.Atoi(text); err == nil && n > 0 && n < len(signalNumbers) {
		name = signalNumbers[n]
	}
	if name == "" || !slices.Contains(signalNumbers, name) {
		return "", fmt.Errorf("%q is not a signal such as USR1 or 10", text)
	}
	return name, nil
}
