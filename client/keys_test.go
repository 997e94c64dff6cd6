//go:build linux

package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/artifact"
	"github.com/caravan-scheduler/nomad/client/template"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// block writes a block whose lines end in semicolons.
func block(name, lines string) string {
	return name + " {\n" + strings.ReplaceAll(lines, ";", "\n") + "\n}\n"
}

func TestKeysThatATaskCanSee(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.cfg.Template = &template.Policy{DisableFileSandbox: true} })
	serve(r, nodeproto.SignIdentity, func(*nodeproto.TaskQuery) (*nodeproto.IdentityReply, bool) {
		return &nodeproto.IdentityReply{Token: "me"}, true
	})
	rendered := func(lines string) string { return block("template", `destination = "local/f";`+lines) }
	const identity, file = `echo "$NOMAD_TOKEN" $(cat $NOMAD_SECRETS_DIR/nomad_token)`, "$NOMAD_TASK_DIR/f"
	for i, c := range []struct{ group, task, script, want string }{
		{`meta { a = "group" }`, "", "echo $NOMAD_META_a", "group\n"},
		{"", `identity { env = true }`, identity, "me\n"},
		{"", `identity { file = true }`, identity, " me\n"},
		{"", rendered(`data = "a"; perms = "750"`), "stat -c %a " + file, "750\n"},
		{"", rendered(`data = "{{ [[ add 1 2 ]] }}"; left_delimiter = "[["; right_delimiter = "]]"`), "cat " + file, "{{ 3 }}"},
		{"", rendered(`source = "` + harness.WriteFile(t, "outside", "of the node") + `"`), "cat " + file, "of the node"},
	} {
		r.run(model.JobBatch, c.group+"\n"+r.task("main", fmt.Sprintf("%s > out%d", c.script, i), c.task))
		r.awaitFile(fmt.Sprint("out", i), c.want)
	}

	owned := r.run(model.JobBatch, r.task("main", "stat -c %u:%g "+file+" > owner", rendered(`data = "a"; uid = 1234; gid = 5678`)))
	if os.Geteuid() == 0 {
		r.awaitFile("owner", "1234:5678\n")
	} else {
		harness.Contains(t, story(r.await(owned, model.ClientFailed)), "not permitted")
	}
}

// story returns the messages of the events of the task "main".
func story(update *inventory.AllocUpdate) (text string) {
	for _, task := range update.TaskStates {
		for _, event := range task.Events {
			text += event.DisplayMessage + "\n"
		}
	}
	return text
}

func TestKeysThatFailATask(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/silent") {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(web.Close)
	t.Cleanup(web.CloseClientConnections)
	for _, c := range []struct {
		limits     artifact.Fetcher
		task, want string
	}{
		{task: block("template", "destination = \"f\"; error_on_missing_key = true; data = \"{{ (parseJSON `{}`).a }}\""), want: `no entry for key "a"`},
		{task: block("artifact", `source = "URL/a"; options { checksum = "md5:`+strings.Repeat("0", 32)+`" }`), want: "did not match"},
		{artifact.Fetcher{HTTPTimeout: time.Millisecond}, block("artifact", `source = "URL/silent"`), "deadline exceeded"},
		{artifact.Fetcher{GitTimeout: time.Millisecond}, block("artifact", `source = "git::URL/silent"`), "git_timeout of 1ms"},
	} {
		r := newRig(t, func(r *rig) { r.cfg.Artifact = &c.limits })
		id := r.run(model.JobBatch, r.task("main", "true", strings.ReplaceAll(c.task, "URL", web.URL)))
		harness.Contains(t, story(r.await(id, model.ClientFailed)), c.want)
	}
}

func TestAStopSendsTheChosenSignalAndThenKills(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.cfg.MaxKillTimeout = 2 * time.Minute })
	for i, c := range []struct{ timeout, onSignal, want string }{
		{"1m", "exit 7", "Waiting 1m0s before force killing\nExit Code: 7"},
		{"1h", "exit 7", "Waiting 2m0s before force killing\nExit Code: 7"},
		{"10ms", "", "Waiting 10ms before force killing\nExit Code: 137"},
	} {
		script := fmt.Sprintf("trap %q USR1; echo up > ready%d; while :; do sleep 0.02; done", c.onSignal, i)
		id := r.run(model.JobService, r.task("main", script, fmt.Sprintf("kill_signal = \"SIGUSR1\"\nkill_timeout = %q", c.timeout)))
		r.awaitFile(fmt.Sprint("ready", i), "up\n")
		r.await(id, model.ClientRunning)
		r.tellToStop(id)
		harness.Contains(t, story(r.await(id, model.ClientComplete)), c.want)
	}
}

func TestLogsKeepToTheirBlock(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for lines, want := range map[string]string{"max_files = 2; max_file_size = 1": "main.stdout.1 main.stdout.2", "disabled = true": ""} {
		id := r.run(model.JobBatch, r.task("main", "yes | head -c 2500000", block("logs", lines)))
		r.await(id, model.ClientComplete)
		dir := filepath.Join(r.dir, "alloc", id, "alloc", "logs") + "/"
		if got := strings.ReplaceAll(strings.Join(harness.Must(filepath.Glob(dir+"main.stdout.*"))(t), " "), dir, ""); got != want {
			t.Errorf("with %s, the files are %q", lines, got)
		}
	}
}

func TestAChangeScriptThatHangsFailsItsTaskOnlyIfAsked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serveChangingVariable()
	var ids [2]string
	for i := range ids {
		ids[i] = r.run(model.JobService, r.task("main", idle, block("template", `data = "{{ with nomadVar \"v\" }}{{ .n }}{{ end }}"; destination = "f"; splay = "0s"; change_mode = "script";`+
			block("change_script", fmt.Sprintf(`command = "/bin/sleep"; args = ["3"]; timeout = "10ms"; fail_on_error = %t`, i == 1)))))
		r.await(ids[i], model.ClientRunning)
	}
	r.edit(func() {})
	r.await(ids[1], model.ClientFailed)
	r.until("the other's complaint", func() bool { return strings.Contains(story(r.statuses[ids[0]]), "running the change script") })
	r.await(ids[0], model.ClientRunning)
}

func TestAVaultTokenArrivesAndIsReplacedAsItsBlockSays(t *testing.T) {
	t.Parallel()
	var current atomic.Value
	current.Store("first")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Vault-Token") != current.Load() {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `{"auth": {"lease_duration": 1}}`)
	}))
	t.Cleanup(server.Close)
	r := newRig(t, func(r *rig) {
		r.vaults = map[string]*vault.Client{model.DefaultCluster: harness.Must(vault.New(vault.Config{Enabled: true, Address: server.URL}))(t)}
	})
	serve(r, nodeproto.IssueVaultToken, func(*nodeproto.TaskQuery) (*nodeproto.IdentityReply, bool) {
		return &nodeproto.IdentityReply{Token: current.Load().(string)}, true
	})
	const script = `trap 'echo signal >> $NOMAD_TASK_NAME' USR1; echo $VAULT_TOKEN $VAULT_NAMESPACE $(cat $NOMAD_SECRETS_DIR/*) >> $NOMAD_TASK_NAME; while :; do sleep 0.02; done`
	r.await(r.run(model.JobService, r.task("a", script, block("vault", `namespace = "team"; disable_file = true; change_mode = "signal"; change_signal = "SIGUSR1"`))+
		r.task("b", script, block("vault", "env = false"))), model.ClientRunning)
	r.awaitFile("a", "first team\n")
	r.awaitFile("b", "first\n")
	current.Store("second")
	r.awaitFile("a", "first team\nsignal\n")
	r.awaitFile("b", "first\nsecond\n")
}

func TestSettingsOfTheNodeItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) {
		r.cfg.DisableRemoteExec, r.cfg.GCDiskUsageThreshold, r.cfg.GCInodeUsageThreshold = true, 100, 1e-9
		r.cfg.CNIPath, r.cfg.CNIConfigDir = r.dir+"/a:"+r.dir+"/b", r.dir+"/c"
		r.cfg.BridgeNetworkName, r.cfg.BridgeNetworkSubnet, r.cfg.BridgeHairpinMode = "br7", "10.7.0.0/24", true
	})
	if hasInodes := harness.Must(disk.Usage(r.dir))(t).InodesUsed > 0; r.pastGCThreshold(t.Context()) != hasInodes {
		t.Error("gc_inode_usage_threshold does not say when the disk is full")
	}
	n := r.host.Networks
	harness.Contains(t, strings.ReplaceAll(fmt.Sprintln(n.PluginDirs, n.ConfigDir, n.Bridge, n.Subnet, n.Hairpin), r.dir, ""), "[/a /b] /c br7 10.7.0.0/24 true")

	id := r.run(model.JobService, r.task("main", idle, ""))
	r.await(id, model.ClientRunning)
	if _, _, err := r.execute(id, "", "", "true"); err == nil || !strings.Contains(err.Error(), "disable_remote_exec") {
		t.Errorf("exec gave %v", err)
	}
}
