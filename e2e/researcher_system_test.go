//go:build linux && system

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// twoNodes turns the lab into a server and two nodes with four fake GPUs each. $4 is the plugin.
// Its torchrun only prints the variables from which the real one takes its flags.
const twoNodes = `
mkdir /run/plugins
cat <&5 >/run/plugins/fakegpu && chmod 755 /run/plugins/fakegpu
exec 5<&-
cat >/run/bin/torchrun <<'END'
#!/bin/sh
echo "$1 is $PET_NODE_RANK of $PET_NNODES with $PET_NPROC_PER_NODE on $FAKE_VISIBLE_DEVICES, led by $PET_MASTER_ADDR:$PET_MASTER_PORT"
END
chmod 755 /run/bin/torchrun
printf 'client { enabled = false }\nserver { standalone = false }\n' >/run/etc/test.hcl
# Without TLS, a node does not believe the server about who is on its socket.
(cd /run && bin/nomad tls ca create && bin/nomad tls cert create -server && bin/nomad tls cert create -client) >/dev/null
tls() {
cat <<END
tls {
  rpc       = true
  ca_file   = "/run/nomad-agent-ca.pem"
  cert_file = "/run/global-$1-nomad.pem"
  key_file  = "/run/global-$1-nomad-key.pem"

  verify_server_hostname = true
}
END
}
tls server >>/run/etc/test.hcl
for n in 1 2; do
cat >/run/node$n.hcl <<END
name       = "node$n"
data_dir   = "/var/lib/node$n"
plugin_dir = "/run/plugins"
bind_addr  = "127.0.0.1"
ports { http = 500$n }
acl { enabled = true }
$(tls client)
client {
  enabled           = true
  servers           = ["127.0.0.1:4647"]
  network_interface = "lo"
  cpu_total_compute = 8000
  memory_total_mb   = 65536
  cgroup_parent     = "$3-$n"
}
plugin "fakegpu" {
  config { model = "Fake H100" }
}
END
/run/bin/nomad agent -config /run/node$n.hcl >>/run/agent.log 2>&1 &
done
`

func startGPULab(t *testing.T) *lab {
	plugins := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", plugins+"/", "../plugins/fakegpu").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	machine, agent, _ := strings.Cut(labSetUp, "AGENT_SECRET=")
	agent = strings.Replace(agent, ">/run/agent.log", ">>/run/agent.log", 1)
	l := startMachine(t, `exec 5<"$4"`+machine+twoNodes+"AGENT_SECRET="+agent, plugins+"/fakegpu")
	l.eventually("root", `for n in 1 2; do nomad node status -json node$n | grep H100; done`)
	return l
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func TestAResearchersDay(t *testing.T) {
	l := startGPULab(t)
	for name, story := range map[string]func(*lab){
		"the manual's commands": followTheManual,
		"a secret environment":  keepTheEnvironmentSecret,
		"results and refusals":  endAndRefuse,
		"a time limit":          warnAndRequeue,
		"an exit on a warning":  exitOnTheWarning,
		"a umask":               keepTheUmask,
		"a printed job file":    printVariables,
		"an eviction":           warnAndEvict,
		"a forwarded port":      forwardAPort,
		"a queue":               waitInAQueue,
		"a gang's time limit":   warnAGang,
		"a shell":               useAShell,
	} {
		t.Run(name, func(t *testing.T) { story(&lab{t, l.init}) })
	}
}

func followTheManual(l *lab) {
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(string(harness.Must(os.ReadFile("../website/docs/researchers.md"))(l.t)), -1) {
		script.WriteString(block[1])
	}
	out := l.does("ada", script.String()+`nomad job logs "$sweep" | sort | uniq -c`)
	harness.Contains(l.t, out, "User = ada", "training with --epochs 3 as ada in /home/ada", "has 2h0m more",
		"1 [0] trial 0", "1 [1] trial 1", "2 [2] trial 2", "1 [3] trial 3",
		"[0] train.py is 0 of 2 with 4 on ", "[1] train.py is 1 of 2 with 4 on ", "led by 127.0.0.1:")
}

func keepTheEnvironmentSecret(l *lab) {
	const value = "hunter2-of-ada"
	l.does("ada", `mkdir secret; cd secret; printf '#!/bin/sh\r\necho "$KEY $1 [$NOMAD_RANK]" | rev; echo err >&2\r\n' >show.sh`)
	id := strings.TrimSpace(l.does("ada", `cd secret; KEY=`+value+` NOMAD_RANK=7 nomad submit -wait -output %j.%a.out show.sh '${HOME}'; rm show.sh`))
	const printed = "][ }EMOH{$ ada-fo-2retnuh"
	harness.Contains(l.t, l.does("ada", "cat secret/"+id+".0.out; stat -c owner=%U secret/"+id+".0.out"), printed, "err", "owner=ada")

	seen := l.does("root", strings.ReplaceAll(`nomad job inspect ID; nomad job status -json ID; nomad job history -p -json ID
		nomad alloc status -json $(nomad job allocs -t '{{(index . 0).ID}}' ID)
		timeout 2 nomad operator api '/v1/event/stream?index=1' || true
		nomad operator snapshot save /run/state.snap; nomad operator snapshot state /run/state.snap`, " ID", " "+id))
	if strings.Contains(seen, value) || strings.Contains(seen, `"Ciphertext": "`) || !strings.Contains(seen, "SecretEnvID") {
		l.t.Errorf("the job's environment shows, or its ID does not:\n%s", seen)
	}
	l.does("root", "! grep -rl "+value+" /var/lib /run/agent.log")

	l.does("ada", `printf '{"Job": {"ID": "quoter", "Type": "batch", "SecretEnv": {"KEY": "`+value+`"}, "TaskGroups": [{"Name": "g",
		"ReschedulePolicy": {"Attempts": 0}, "Tasks": [{"Name": "t", "Driver": "host", "Config": {"command": "${KEY}"}}]}]}}' >quoter.json`)
	l.isRefused("ada", "nomad job run -wait quoter.json", "running ${KEY}")

	l.t.Log("it runs again after its job has been collected, and only for its owner")
	l.eventually("root", "nomad system gc; ! nomad job inspect "+id)
	l.isRefused("bob", "nomad job rerun "+id, "belongs to ada")
	l.isRefused("root", "nomad job rerun "+id, "only its owner")
	harness.Contains(l.t, l.does("ada", "nomad job rerun -wait "+id+"; grep -cF '"+printed+"' secret/"+id+".0.out"), id+" 2")
}

func endAndRefuse(l *lab) {
	result := harness.Finish(l.t, l.command("ada", `nomad submit -follow -- sh -c 'echo out; echo err >&2; exit 7'`))
	if result.Code != 7 || result.Stdout != "out\n" || !strings.Contains(result.Stderr, "err\n") {
		l.t.Errorf("a failing command gave %+v", result)
	}
	id, _, _ := strings.Cut(result.Stderr, "\n")
	l.eventually("root", "nomad system gc; ! nomad job inspect "+id)
	if logs := l.does("ada", "nomad job logs "+id+" 2>/dev/null"); strings.TrimSpace(logs) != "out" {
		l.t.Errorf("the one run of a collected job printed %q", logs)
	}

	l.does("ada", `printf '#!/bin/sh\necho "${HOME}"\n' >home.sh; nomad submit -name home -dry-run home.sh >home.hcl; nomad job run -wait home.hcl`)
	harness.Contains(l.t, l.does("ada", "nomad job run -detach home.hcl 2>&1; nomad job logs home-"), "nothing was started", "nomad job rerun home-", "/home/ada")
	l.isRefused("ada", `nomad submit -array 0,4 -wait -- sh -c 'exit $NOMAD_ALLOC_INDEX'`, "failed in member 4")
	l.isRefused("ada", "nomad job run home.sh", "nomad submit home.sh")

	for flags, cause := range map[string]string{
		"-gpus 5": "the largest node has 4", "-gpus a100:1": "no node has a device", "-memory 1T": "the largest node has 65536 MB",
		"-nodes 3": "only 2 could", "-memory 16": "with a unit", "-typo": "-typo", "-requeue": "-time", "-after nothing": "no job",
		"-notify end": "notify_channel", "-output no/log": "does not exist", "-queue none": "has no queue",
		"-warn USR@1m": "can catch", "-warn KILL@1m": "can catch", "-output .": "is a folder", "-output %j/log": "must exist", "-output no/%a/log": "does not exist",
	} {
		result := harness.Finish(l.t, l.command("ada", "nomad submit "+flags+" -- true"))
		if result.Code != 1 || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, cause) {
			l.t.Errorf("%s gave %+v, want one line with %q", flags, result, cause)
		}
	}
}

// patient is a script that notes its starts and warnings in the file that is its argument.
const patient = `cat >patient.sh <<'END'
trap 'echo warned >>$1; $2' USR1
echo started >>$1
sleep 1000 &
until wait $!; do :; done
END
`

func warnAndRequeue(l *lab) {
	id := strings.TrimSpace(l.does("ada", patient+"nomad submit -time 6s -warn USR1@3s -requeue patient.sh limit"))
	l.eventually("ada", `test "$(head -3 limit | xargs)" = "started warned started"`)
	l.does("ada", "nomad job extend "+id+" 1h")
	l.eventually("ada", "nomad job status -mine | grep -E '^"+id+" +running .* (59m|1h0m)'")
	l.isRefused("bob", "nomad job extend "+id+" 1h", "belongs to ada")
	l.isRefused("ada", "nomad job rerun "+id, "has not finished")
	l.does("ada", "nomad job stop -detach "+id)
	l.isRefused("ada", "nomad job extend "+id+" 1h", "has ended")
}

// saver exits with its second argument on a warning. It succeeds once it has saved its work.
const saver = `cat >saver.sh <<'END'
file=$1.$NOMAD_ALLOC_INDEX
test -e $file && echo "resumed $NOMAD_ALLOC_ID" && exit
trap 'echo $NOMAD_ALLOC_ID >$file; exit $2' USR1
sleep 1000 & wait
END
`

func exitOnTheWarning(l *lab) {
	const submit = saver + "nomad submit -time 5s -warn USR1@2s -follow "
	harness.Contains(l.t, l.does("ada", submit+"-requeue saver.sh zero 0"), "resumed")
	harness.Contains(l.t, l.does("ada", submit+"-requeue -nodes 2 saver.sh ranks 3"), "[0] resumed", "[1] resumed")
	l.isRefused("ada", submit+"saver.sh once 3", "Exit Code: 3")

	l.t.Log("with more time, it goes on in the same allocation")
	id := strings.TrimSpace(l.does("ada", "nomad submit -time 1h -warn USR1@59m57s -requeue saver.sh extended 0"))
	l.eventually("ada", "test -s extended.0")
	l.does("ada", "nomad job extend "+id+" 1h; nomad job logs -f "+id+` | grep "resumed $(cat extended.0)"`)
}

func keepTheUmask(l *lab) {
	out := l.does("ada", "umask 077; nomad submit -wait -output private.log -- touch private; stat -c '%n %a' private private.log")
	harness.Contains(l.t, out, "private 600", "private.log 600")
}

func printVariables(l *lab) {
	out := l.does("ada", `KEY=hunter2 nomad submit -name vars -dry-run -env KEY -env 'TEXT=$two "words"' -- printenv TEXT >vars.hcl
		nomad job run -wait vars.hcl >/dev/null; echo "[$(nomad job logs vars-)] [$(grep hunter2 vars.hcl)]"`)
	harness.Contains(l.t, out, `[$two "words"] []`)
	out = l.does("ada", `! nomad submit -dry-run -env 'TEXT=${NOMAD_JOB_ID}' -- true 2>&1`)
	harness.Contains(l.t, out, "would expand the ${...} in TEXT")
}

func warnAndEvict(l *lab) {
	id := strings.TrimSpace(l.does("bob", patient+"nomad submit -warn USR1@2m patient.sh eviction exit"))
	l.eventually("bob", "grep started eviction")
	l.does("root", "nomad alloc stop -detach $(nomad job allocs -t '{{(index . 0).ID}}' "+id+")")
	l.eventually("bob", `test "$(xargs <eviction)" = "started warned started"`)
	l.does("bob", "nomad job stop -detach "+id)
}

func warnAGang(l *lab) {
	l.isRefused("bob", patient+"nomad submit -nodes 2 -time 8s -warn USR1@4s -wait patient.sh gang", "max_run_duration")
	harness.Contains(l.t, l.does("bob", "xargs <gang"), "started started warned warned")
}

func waitInAQueue(l *lab) {
	l.does("root", `nomad queue apply - <<'END'
flavor "any" {}
queue "lab" {
  namespaces   = ["default"]
  max_run_time = "5h"
  quota "any" {
    resource "cpu" { nominal = 16000 }
    resource "memory" { nominal = 65536 }
    resource "fake/gpu" { nominal = 3 }
  }
}
END`)
	defer l.does("root", "nomad queue delete lab") // the other stories ask for GPUs without a queue
	l.isRefused("ada", "nomad submit -gpus 1 -- true", "queues that have quota for it: lab")
	l.isRefused("ada", "nomad submit -queue lab -gpus 4 -time 1h -- true", "can have at most 3")
	l.isRefused("ada", "nomad submit -queue lab -warn USR1@6h -- true", "before a time limit of only 5h")
	first := strings.TrimSpace(l.does("ada", "nomad submit -queue lab -gpus 3 -time 2h -- sleep 1000"))
	l.eventually("ada", "nomad job status -mine | grep -E '^"+first+" +running +lab .* 1h59m'")
	second := strings.TrimSpace(l.does("ada", "nomad submit -queue lab -gpus 1 -time 1h -- true"))
	third := strings.TrimSpace(l.does("ada", "nomad submit -after "+second[:8]+" -- touch third"))
	l.eventually("ada", "nomad job status -mine | grep -E '^"+second+" +pending +lab +1 of 1 +within (2h0m|1h59m)'")
	l.isRefused("ada", "nomad job extend "+first+" 4h", "max_run_time")
	l.does("ada", "test ! -e third; nomad job stop -detach "+first+"; nomad job logs -f "+third+"; test -e third")
}

func forwardAPort(l *lab) {
	// The job's server is an agent of its own, since the lab has no other program that serves.
	id := strings.TrimSpace(l.does("ada", `printf 'ports {\nhttp = 8888\nrpc = 8889\nserf = 8890\n}\n' >own.hcl
		nomad submit -name notebook -- nomad agent -server -bootstrap-expect 1 -bind 127.0.0.1 -data-dir /home/ada/data -config own.hcl`))
	l.eventually("ada", "nomad job status -mine | grep -E '^"+id+" +running'")
	l.does("ada", "setsid -f nomad job port-forward notebook 9000:8888 >forward.log 2>&1")
	l.eventually("ada", "curl -sf 127.0.0.1:9000/v1/regions | grep global")
	l.isRefused("bob", "curl -sf 127.0.0.1:9000/v1/regions")
	harness.Contains(l.t, l.does("ada", "cat forward.log"), "the account numbered 1502 was refused")
	l.isRefused("bob", "nomad job port-forward notebook 9001:8888", "belongs to ada")
	l.isRefused("root", "nomad job port-forward notebook 9001:8888", "from an ordinary account")
	member := strings.TrimSpace(l.does("ada", "nomad job allocs -t '{{(index . 0).ID}}' "+id))
	l.isRefused("bob", "nomad operator api '/v1/client/allocation/"+member+"/port?port=8888'", "belongs to ada")
	l.isRefused("ada", "nomad operator api '/v1/client/allocation/"+member+"/port?port=4646'", "another account listens")
	l.does("ada", "nomad job stop -detach "+id)
}

// terminal is a command on a pseudo-terminal.
type terminal struct {
	t    *testing.T
	cmd  *exec.Cmd
	keys *os.File

	mu     sync.Mutex
	screen string
}

func (l *lab) openTerminal(account, script string) *terminal {
	cmd := l.command(account, script)
	term := &terminal{t: l.t, cmd: cmd, keys: harness.Must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100}))(l.t)}
	l.t.Cleanup(func() { _ = term.keys.Close() })
	go func() {
		buffer := make([]byte, 4096)
		for n, err := 0, error(nil); err == nil; {
			n, err = term.keys.Read(buffer)
			term.mu.Lock()
			term.screen += string(buffer[:n])
			term.mu.Unlock()
		}
	}()
	return term
}

func (term *terminal) press(keys string) { harness.Must(term.keys.WriteString(keys))(term.t) }

// await waits for a pattern, and clears the screen up to it.
func (term *terminal) await(pattern string) (found string) {
	term.t.Helper()
	harness.Eventually(term.t, pattern, func() error {
		term.mu.Lock()
		defer term.mu.Unlock()
		if found = regexp.MustCompile(pattern).FindString(term.screen); found == "" {
			return fmt.Errorf("the screen has %q", term.screen)
		}
		_, term.screen, _ = strings.Cut(term.screen, found)
		return nil
	})
	return found
}

func (term *terminal) exits(code int) {
	term.t.Helper()
	_ = term.cmd.Wait() // the code says it all
	if got := term.cmd.ProcessState.ExitCode(); got != code {
		term.t.Fatalf("the exit code is %d, want %d", got, code)
	}
}

func useAShell(l *lab) {
	const prompt = "TERM=vt220 PS1='ready> ' SHELL=/bin/sh exec "
	hog := strings.TrimSpace(l.does("bob", "nomad submit -nodes 2 -gpus 4 -- sleep 1000"))
	l.eventually("bob", "nomad job status -mine | grep -E '^"+hog+" +running'")
	term := l.openTerminal("ada", prompt+"nomad shell -gpus h100:1")
	id := term.await(`shell-[0-9a-f]{10}`)
	term.await(`Waiting for \d+s\. .*in line`)
	harness.Contains(l.t, l.does("ada", "nomad job status -mine"), "1 of 1")
	l.does("bob", "nomad job stop -detach "+hog)

	term.await("ready> ")
	term.press("kept=yes; echo $(id -un) $TERM $PWD gpu${FAKE_VISIBLE_DEVICES:+s} $(stty size)\n")
	term.await("ada vt220 /home/ada gpus 30 100")
	harness.Must(0, pty.Setsize(term.keys, &pty.Winsize{Rows: 40, Cols: 120}))(l.t)
	term.press("until stty size | grep '40 120'; do sleep 0.1; done; sh -c 'echo a$0; exec sleep 1000' sleep\n")
	term.await("asleep")
	term.press("\x03")
	term.await("ready> ")

	l.t.Log("it outlasts its connection")
	harness.Must(0, syscall.Kill(-term.cmd.Process.Pid, syscall.SIGKILL))(l.t)
	term.exits(-1)
	other := l.openTerminal("bob", "exec nomad shell -attach "+id)
	other.await("belongs to ada")
	other.exits(1)
	term = l.openTerminal("ada", "exec nomad shell -attach "+id)
	term.await("ready> ")
	term.press("echo kept is $kept; exit 3\n")
	term.await("kept is yes")
	term.exits(3)
	l.eventually("ada", "nomad job status -mine | grep -E '^"+id+" +dead'")

	l.t.Log("but only for its grace")
	term = l.openTerminal("ada", prompt+"nomad shell -gpus 4 -grace 10s")
	id = term.await(`shell-[0-9a-f]{10}`)
	term.await("ready> ")
	term.press("~.")
	term.await("nomad shell -attach " + id)
	term.exits(0)
	l.eventually("ada", "nomad job status -mine | grep -E '^"+id+" +dead'")
}
