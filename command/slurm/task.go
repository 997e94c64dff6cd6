package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/alloc"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// task is one process of a step.
type task struct {
	rank int
	node stepNode
	// remote runs it there.
	remote remote
	// gpus are places in the job's list of them on that node. They are empty for a task that sees all.
	gpus           []int
	env            map[string]string
	stdin          io.ReadCloser
	stdout, stderr io.WriteCloser
}

// ranksOf returns the ranks on each node: in blocks, or dealt in turn if cyclic.
func ranksOf(nodes []stepNode, cyclic bool) [][]int {
	ranks, next := make([][]int, len(nodes)), 0
	for round := range nodes[0].tasks {
		for i, node := range nodes {
			for len(ranks[i]) < node.tasks && (!cyclic || len(ranks[i]) == round) {
				ranks[i] = append(ranks[i], next)
				next++
			}
		}
	}
	return ranks
}

// layTasks returns the tasks in order of rank.
func (st *step) layTasks(nodes []stepNode) []*task {
	shared, tasks := st.variables(nodes), make([]*task, st.asked.tasks)
	for i, ranks := range ranksOf(nodes, strings.HasPrefix(st.given["distribution"], "cyclic")) {
		node, onNode := nodes[i], joinNumbers(ranks)
		for local, rank := range ranks {
			t := &task{rank: rank, node: node, remote: st.newRemote(), gpus: node.claim.Devices, env: maps.Clone(shared)}
			if st.given.has("gpus-per-task") {
				each := len(t.gpus) / node.tasks
				t.gpus = t.gpus[local*each:][:each]
			}
			maps.Copy(t.env, map[string]string{
				"SLURM_PROCID": strconv.Itoa(rank), "SLURM_LOCALID": strconv.Itoa(local), "SLURM_NODEID": strconv.Itoa(i),
				"SLURMD_NODENAME": node.NodeName, "SLURM_GTIDS": onNode,
			})
			if st.exact && node.claim.CPUs > 0 {
				t.env["SLURM_CPUS_ON_NODE"] = strconv.Itoa(node.claim.CPUs)
			}
			if gpus := node.claim.Devices; len(gpus) > 0 {
				t.env["SLURM_STEP_GPUS"], t.env["SLURM_GPUS_ON_NODE"] = joinNumbers(gpus), strconv.Itoa(len(gpus))
			}
			tasks[rank] = t
		}
	}
	return tasks
}

// variables returns those that all the step's tasks have.
func (st *step) variables(nodes []stepNode) map[string]string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.NodeName)
	}
	tasks, count, here := strconv.Itoa(st.asked.tasks), strconv.Itoa(len(nodes)), launchAddress()
	env := maps.Clone(st.exported)
	maps.Copy(env, st.env)
	maps.Copy(env, map[string]string{
		"SLURM_STEP_ID": st.id, "SLURM_STEPID": st.id, "SLURM_STEP_NODELIST": compressHosts(names),
		"SLURM_NTASKS": tasks, "SLURM_NPROCS": tasks, "SLURM_STEP_NUM_TASKS": tasks, "SLURM_NNODES": count, "SLURM_STEP_NUM_NODES": count,
		"SLURM_TASKS_PER_NODE": st.asked.String(), "SLURM_STEP_TASKS_PER_NODE": st.asked.String(),
		"SLURM_LAUNCH_NODE_IPADDR": here, "SLURM_SRUN_COMM_HOST": here,
	})
	if st.withoutGPUs() {
		delete(env, "SLURM_GPUS_ON_NODE")
		delete(env, "SLURM_STEP_GPUS")
	} else if st.held.gpus > 0 {
		env["SLURM_STEP_GPUS"] = firstNumbers(st.held.gpus)
	}
	for name, variable := range map[string]string{"cpus-per-task": "SLURM_CPUS_PER_TASK", "ntasks-per-node": "SLURM_NTASKS_PER_NODE", "job-name": "SLURM_JOB_NAME"} {
		if st.given.has(name) {
			env[variable] = st.given[name]
		}
	}
	return env
}

// withoutGPUs reports whether the step asks for none, as with --gres=none. One that does not say sees all of the job's.
func (st *step) withoutGPUs() bool {
	return st.asked.gpus.Count == 0 && slices.ContainsFunc([]string{"gres", "gpus", "gpus-per-node", "gpus-per-task"}, st.given.has)
}

// launchAddress returns that of this machine. Scripts have their ranks meet there, since srun runs on the first node.
func launchAddress() string {
	if leader := os.Getenv("NOMAD_LEADER_ADDR"); leader != "" && os.Getenv("NOMAD_RANK") == "0" {
		return leader
	}
	addresses, _ := net.InterfaceAddrs() // without them, loopback is all that is known
	for _, address := range addresses {
		if network, isIP := address.(*net.IPNet); isIP && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	return "127.0.0.1"
}

// narrowGPUs leaves a task some of the job's GPUs, by their places in the list.
const narrowGPUs = `for name in $(compgen -e -X '!*_VISIBLE_DEVICES'); do
  IFS=, read -ra ids <<<"${!name}"
  kept=
  for place in {%s,}; do [[ -z $place ]] || kept+=,${ids[place]}; done
  export "$name=${kept#,}"
done
`

// script returns the bash that becomes a task.
func (st *step) script(t *task) string {
	var b strings.Builder
	fmt.Fprintf(&b, "echo $$ >\"$NOMAD_SECRETS_DIR\"/%s\n", quote(fmt.Sprintf("step.%s.%d.pid", st.id, t.rank)))
	// A signal to the step may have come before this task could be found by its file.
	fmt.Fprintf(&b, "[[ ! -e $NOMAD_SECRETS_DIR/step.%s.ending ]] || kill -TERM $$\n", st.id)
	if len(t.gpus) > 0 || st.withoutGPUs() {
		fmt.Fprintf(&b, narrowGPUs, joinNumbers(t.gpus))
	}
	fmt.Fprintf(&b, "umask %s\ncd -- %s || exit\n", cmp.Or(cli.Umask(), "022"), quote(st.dir))
	b.WriteString(propagatedLimits(st.given))
	b.WriteString(exports(t.env) + taskVariables + execution(t.env, st.Args))
	return b.String()
}

// execute sends the task's script ahead of its input. In a command line, the user's variables would be logged.
func (st *step) execute(ctx context.Context, t *task) (int, error) {
	e := api.Exec{AllocID: t.node.AllocID, Task: submit.TaskName, Stdout: t.stdout, Stderr: t.stderr}
	if t.rank > 0 || !st.hasTerminal() {
		// Without the script's length, bash would read a byte at a time so as not to take any input.
		script := st.script(t)
		e.Command = inBash(`LC_ALL=C IFS= read -r -N "$1" script && eval "$script"`, strconv.Itoa(len(script)))
		e.Stdin = io.MultiReader(strings.NewReader(script), t.stdin)
		return t.remote.Exec(ctx, e)
	}
	// A terminal would echo the script, so that goes by way of a file.
	file := "start." + rand.Text()
	if _, err := runScript(ctx, st.newRemote(), e.AllocID, st.script(t), `umask 077; cat >"$NOMAD_SECRETS_DIR/$1"`, file); err != nil {
		return 0, err
	}
	e.Command = inBash(`script=$(<"$NOMAD_SECRETS_DIR/$1") && rm "$NOMAD_SECRETS_DIR/$1" && eval "$script"`, file)
	e.TTY, e.Stdin = true, st.Stdin
	return alloc.ExecOnTerminal(ctx, t.remote, e, "none")
}

// hasTerminal reports whether the first task gets one. As in Slurm, --pty without a terminal to join it to does nothing.
func (st *step) hasTerminal() bool { return st.given.has("pty") && cli.IsTerminal(st.Stdin) }

func joinNumbers(numbers []int) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.Itoa(number)
	}
	return strings.Join(words, ",")
}

// firstNumbers returns "0,1,2" for 3.
func firstNumbers(count int) string {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return joinNumbers(numbers)
}
