//go:build linux && system

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// lab is a machine that has just had the package installed: private mounts, network and processes,
// with the accounts ada and bob, and a daemon's.
type lab struct {
	t *testing.T
	// init is the process whose namespaces the machine is.
	init int
}

// labSetUp runs as the machine's first process. $1 is the binary, $2 the packaged configuration and $3 the cgroup.
const labSetUp = `
ip link set lo up
exec 3<"$1" 4<"$2"
for folder in /run /home /var/lib; do mount -t tmpfs -o mode=755 tmpfs $folder; done
mkdir /run/bin /run/etc
cat <&3 >/run/bin/nomad && chmod 755 /run/bin/nomad
cat <&4 >/run/etc/nomad.hcl
exec 3<&- 4<&-
printf 'client {\n network_interface = "lo"\n cpu_total_compute = 4000\n cgroup_parent = "%s"\n}\n' "$3" >/run/etc/test.hcl
cat >/run/passwd <<END
root:x:0:0::/root:/bin/sh
daemon:x:1:1::/:/bin/sh
nobody:x:65534:65534::/nonexistent:/bin/sh
ada:x:1501:1501::/home/ada:/bin/sh
bob:x:1502:1502::/home/bob:/bin/sh
END
printf 'root:x:0:\ndaemon:x:1:\nnogroup:x:65534:\nada:x:1501:\nbob:x:1502:\nvision:x:1600:ada\n' >/run/group
mount --bind /run/passwd /etc/passwd
mount --bind /run/group /etc/group
for name in ada bob; do install -d -m 700 -o $name -g $name /home/$name; done
AGENT_SECRET=for-root-only /run/bin/nomad agent -config /run/etc >/run/agent.log 2>&1 &
echo started
wait
`

func startLab(t *testing.T) *lab { return startMachine(t, labSetUp) }

// startMachine runs a script like labSetUp, which may have further arguments.
func startMachine(t *testing.T, setUp string, more ...string) *lab {
	cgroup := fmt.Sprint("e2e-lab-", harness.FreePort(t))
	machine := exec.Command("sh", "-ec", "mount --make-rprivate /; mount -t proc proc /proc\n"+setUp,
		"sh", harness.Binary(t), harness.Must(filepath.Abs("../packaging/nomad.hcl"))(t), cgroup)
	machine.Args = append(machine.Args, more...)
	machine.Env = []string{"PATH=" + os.Getenv("PATH")}
	machine.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID}
	machine.Stderr = t.Output()
	output := harness.Must(machine.StdoutPipe())(t)
	harness.Must(0, machine.Start())(t)
	l := &lab{t, machine.Process.Pid}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root/run/agent.log", l.init))
			t.Logf("the agent's log:\n%s", log)
		}
		_ = machine.Process.Kill() // and with it every process of the machine
		_ = machine.Wait()
		remove := exec.Command("find", "/sys/fs/cgroup", "-depth", "-type", "d", "-path", "*/"+cgroup+"*", "-delete")
		_ = remove.Run() // other tests' cgroups come and go while it looks
	})
	harness.Must(bufio.NewReader(output).ReadString('\n'))(t)
	l.eventually("root", "nomad node status | grep ready")
	return l
}

// command prepares a script that an account runs in its home folder.
func (l *lab) command(account, script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(l.t.Context(), harness.Patience)
	l.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "nsenter", "--target", fmt.Sprint(l.init), "--mount", "--net", "--pid",
		"setpriv", "--reuid", account, "--regid", account, "--init-groups", "--reset-env",
		"sh", "-ec", "PATH=/run/bin:$PATH; cd; "+script)
	return cmd
}

func (l *lab) does(account, script string) string {
	l.t.Helper()
	return harness.Finish(l.t, l.command(account, script)).Exits(0)
}

func (l *lab) isRefused(account, script string, reasons ...string) {
	l.t.Helper()
	result := harness.Finish(l.t, l.command(account, script))
	if result.Code == 0 {
		l.t.Fatalf("%s could run %q:\n%s%s", account, script, result.Stdout, result.Stderr)
	}
	harness.Contains(l.t, result.Stdout+result.Stderr, reasons...)
}

func (l *lab) eventually(account, script string) {
	l.t.Helper()
	harness.Eventually(l.t, script, func() error {
		if out, err := l.command(account, script).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
}

// submit returns the script that runs a job with one task.
func submit(id, driver, script, inTask string) string {
	return fmt.Sprintf(`nomad job run -detach - <<'END'
job %q {
  type = "batch"
  group "g" {
    restart { attempts = 0 }
    reschedule { attempts = 0 }
    task "t" {
      driver = %q
      config {
        command = "sh"
        args    = ["-c", %q]
      }
      %s
    }
  }
}
END`, id, driver, script, inTask)
}

// allocOf waits until a job's task has printed "up", and returns its allocation's ID.
func (l *lab) allocOf(job string) string {
	l.t.Helper()
	l.eventually("root", "nomad alloc logs -job "+job+" | grep -x up")
	return strings.TrimSpace(l.does("root", "nomad job allocs -t '{{(index . 0).ID}}' "+job))
}

func TestAccountsOnThePackagedConfiguration(t *testing.T) {
	t.Parallel()
	l := startLab(t)
	harness.Contains(t, l.does("root", "nomad whoami"), "User = root", "administrator")
	harness.Contains(t, l.does("ada", "nomad whoami"), "User = ada", "vision", "namespace default own")
	harness.Contains(t, l.does("daemon", "nomad whoami"), "only the public routes")

	const report = "echo $(id -un) $(id -Gn) $PWD $HOME [$AGENT_SECRET] >report; echo up; exec sleep 600"
	l.does("ada", submit("train", "host", report, ""))
	l.does("bob", submit("eval", "host", report, ""))
	train, eval := l.allocOf("train"), l.allocOf("eval")
	harness.Contains(t, l.does("ada", "cat report"), "ada ada vision /home/ada /home/ada []")
	harness.Contains(t, l.does("bob", "cat report"), "bob bob /home/bob /home/bob []")
	harness.Contains(t, l.does("bob", "nomad job status"), "Owner", "ada", "bob")
	if mine := l.does("bob", "nomad job status -mine"); strings.Contains(mine, "train") || !strings.Contains(mine, "eval") {
		t.Errorf("bob's own jobs:\n%s", mine)
	}

	t.Log("an owner uses their job")
	harness.Contains(t, l.does("ada", "nomad job status train; nomad alloc logs "+train), "Owner = ada", "up")
	harness.Contains(t, l.does("ada", "nomad alloc exec "+train+" sh -c 'id -un; grep NoNewPrivs /proc/self/status; cat /proc/self/cgroup'"),
		"ada", "NoNewPrivs: 1", "e2e-lab-")
	harness.Contains(t, l.does("ada", `script -qec "nomad alloc exec -t `+train+` sh -c 'stat -c owner=%U \$(tty)'" /dev/null`), "owner=ada")

	harness.Contains(t, l.does("ada", signInByLink("train")), `<dd id="owner">ada`)

	t.Log("nobody else does")
	l.isRefused("bob", "nomad job stop -detach train", "belongs to ada")
	l.isRefused("bob", submit("train", "host", "true", ""), "belongs to ada")
	l.isRefused("bob", "nomad job inspect train", "belongs to ada")
	l.isRefused("bob", "nomad alloc logs "+train)
	l.isRefused("bob", "nomad alloc exec "+train+" id")
	l.isRefused("bob", "nomad operator api '/v1/client/fs/logs/"+train+"?task=t&type=stdout'", "belongs to ada")
	l.isRefused("bob", "ls /var/lib/nomad/alloc/"+train+"/alloc/logs", "Permission denied")
	l.does("bob", "cat /var/lib/nomad/alloc/"+eval+"/alloc/logs/t.stdout.0")
	for _, folder := range []string{"t/secrets", "t/local", "alloc/logs", "alloc/data"} { // which root goes into by name
		l.isRefused("bob", "cd /var/lib/nomad/alloc/"+eval+"; mv "+folder+" "+folder+".moved", "not permitted")
	}
	l.does("root", "find /var/lib/nomad -type f ! -path '*/"+eval+"/*' >/run/files")
	if open := l.does("bob", `while read -r file; do if [ -r "$file" ] || [ -w "$file" ]; then echo "$file"; fi; done </run/files`); open != "" {
		t.Errorf("bob can open:\n%s", open)
	}
	for _, user := range []string{"ada", "root", "0"} {
		for _, driver := range []string{"host", "exec"} {
			l.isRefused("bob", submit("other", driver, "id", fmt.Sprintf("user = %q", user)), "cannot run as")
		}
	}
	l.isRefused("bob", "nomad acl bootstrap", "only root")
	l.isRefused("daemon", submit("other", "host", "id", ""), "Permission denied")

	t.Log("the TCP ports give nothing")
	for _, request := range []string{
		"127.0.0.1:4646/v1/jobs", "-X DELETE 127.0.0.1:4646/v1/job/train", "-X PUT 127.0.0.1:4646/v1/acl/bootstrap",
		"'127.0.0.1:4646/v1/client/fs/logs/" + train + "?task=t&type=stdout'",
		`-H "X-Caravan-Hop-User: $(echo '{"Name":"root","OnServer":true}' | base64)" 127.0.0.1:4646/v1/jobs`,
	} {
		harness.Contains(t, l.does("root", "curl -s -w ' %{http_code}' "+request), "Permission denied", " 403")
	}
	l.does("bob", `printf 'data_dir = "/home/bob/data"\nbind_addr = "127.0.0.1"\nports { http = 5646 }
client {\n enabled = true\n network_interface = "lo"\n cpu_total_compute = 100\n servers = ["127.0.0.1:4647"]\n}' >client.hcl
nomad agent -config client.hcl >client.log 2>&1 &`)
	l.eventually("bob", "grep 'lets no other agent in' client.log")
	l.does("bob", `printf 'data_dir = "/home/bob/server"\nname = "intruder"\nbind_addr = "127.0.0.1"\nports { http = 6646, rpc = 6647, serf = 6648 }
server {\n enabled = true\n}' >server.hcl
nomad agent -config server.hcl >server.log 2>&1 &`)
	l.eventually("bob", "nomad agent-info -address http://127.0.0.1:6646")
	l.isRefused("bob", "nomad server join -address http://127.0.0.1:6646 127.0.0.1:4648", "ncryption")

	t.Log("a task has its limits, and only standard devices")
	l.does("root", "mknod -m 666 /run/gpu c 1 11")
	l.does("root", "echo >/run/gpu")
	l.isRefused("ada", "nomad alloc exec "+train+" sh -c 'echo >/run/gpu'", "not permitted")
	l.does("ada", submit("greedy", "host", "head -c 200m /dev/zero | tail", "resources { memory = 32 }"))
	l.eventually("ada", "nomad alloc status $(nomad job allocs -t '{{(index . 0).ID}}' greedy) | grep -i 'OOM\\|out of memory'")
	l.does("ada", strings.Replace(submit("followed", "host", "true", ""), " -detach", "", 1))
	l.does("ada", submit("boxed", "exec", "id -un; grep CapBnd /proc/self/status; echo up", ""))
	harness.Contains(t, l.does("ada", "nomad alloc logs "+l.allocOf("boxed")), "ada", "CapBnd: 0000000000000000")

	t.Log("output files are opened as the account")
	l.does("ada", strings.Replace(submit("kept", "host", "echo kept", ""), `command =`, "stdout = \"out-${NOMAD_ALLOC_INDEX}\"\ncommand =", 1))
	l.eventually("ada", "grep kept out-0")
	l.does("ada", strings.Replace(submit("astray", "host", "echo x", ""), `command =`, "stdout = \"/home/bob/x\"\ncommand =", 1))
	l.eventually("ada", "nomad alloc status $(nomad job allocs -t '{{(index . 0).ID}}' astray) | grep 'opening /home/bob/x as ada: permission denied'")

	t.Log("root does all of it")
	harness.Contains(t, l.does("root", "nomad alloc logs "+train+"; nomad alloc exec "+train+" id -un"), "up", "ada")
	l.does("root", submit("as-root", "host", "id -un; echo up", ""))
	harness.Contains(t, l.does("root", "nomad alloc logs "+l.allocOf("as-root")), "root")
	l.does("root", submit("as-bob", "host", "id -un; echo up", `user = "bob"`))
	harness.Contains(t, l.does("root", "nomad alloc logs "+l.allocOf("as-bob")), "bob")
	replace := submit("train", "host", "id -un >replaced", "")
	l.isRefused("root", replace, "belongs to ada", "-owner ada")
	l.isRefused("root", strings.Replace(replace, "-detach", "-detach -owner bob", 1), "does not belong to bob")
	harness.Contains(t, l.does("root", strings.Replace(replace, "-detach", "-detach -owner ada", 1)), "belongs to ada")
	l.eventually("ada", "grep ada replaced")
	l.does("root", "nomad job stop -detach train; nomad acl bootstrap")
	harness.Contains(t, l.does("ada", "nomad job history train"), "Submitted By = root", "Submitted By = ada")

	harness.Contains(t, l.does("bob", "nomad job stop -mine -yes -purge"), `Stopping job "eval"`)
	l.isRefused("root", "nomad job status eval")
}

func TestTheDefaultAddressIsNotAnotherPersons(t *testing.T) {
	t.Parallel()
	// The packaged agent is bound elsewhere, which leaves the default address to whoever takes it.
	l := startMachine(t, strings.Replace(labSetUp, "AGENT_SECRET=", "echo 'ports { http = 5646 }' >/run/etc/ports.hcl\nAGENT_SECRET=", 1))
	l.does("root", "install -d -m 1777 /run/open")
	const ask = "NOMAD_TOKEN=secret nomad agent-info"
	for account, believed := range map[string]bool{"bob": false, "daemon": true, "ada": true} {
		l.does(account, fmt.Sprintf(`cd /run/open
printf 'data_dir = "/run/open/%[1]s"\nbind_addr = "127.0.0.1"\nports { rpc = 6647, serf = 6648 }\nserver {\n enabled = true\n}' >%[1]s.hcl
nomad agent -config %[1]s.hcl >%[1]s.log 2>&1 &
echo $! >%[1]s.pid`, account))
		l.eventually("ada", ask+" -address http://127.0.0.1:4646")
		if believed {
			l.does("ada", ask)
		} else {
			l.isRefused("ada", ask, "the account numbered 1502 listens there")
			l.isRefused("root", ask, "the account numbered 1502 listens there")
		}
		l.does(account, "kill -KILL $(cat /run/open/"+account+".pid)")
		l.eventually("ada", "! curl -s 127.0.0.1:4646")
	}
}

func TestNoJobRunsAsASystemAccountOnItsOwnersWord(t *testing.T) {
	t.Parallel()
	l := startLab(t)
	l.does("root", `echo 'namespace "default" { policy = "own" }' | nomad acl policy apply lab -`)
	for _, account := range []string{"daemon", "nobody"} {
		secret := l.does("root", "nomad acl token create -user eve -account "+account+" -policy lab -t '{{.SecretID}}'")
		l.does("bob", "NOMAD_TOKEN="+strings.TrimSpace(secret)+" "+submit(account, "host", "id", ""))
		l.eventually("root", "nomad alloc status $(nomad job allocs -t '{{(index . 0).ID}}' "+account+") | grep 'is a system account'")
	}
}
