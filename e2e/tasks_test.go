//go:build linux

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestDiskMigratesToAnotherNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 2, harness.Config{})
	file := c.JobFile(harness.Job{ID: "kept", Script: `echo run >> $NOMAD_ALLOC_DIR/data/runs; cat $NOMAD_ALLOC_DIR/data/runs > $OUT/runs; exec sleep 600`})
	text := strings.Replace(string(harness.Must(os.ReadFile(file))(t)), "{ size = 110 }", "{\nsticky = true\nmigrate = true\n}", 1)
	c.CLI("job", "run", "-detach", harness.WriteFile(t, "kept.hcl", text))
	c.AwaitOut("runs", "run\n")

	first := c.AwaitAllocs("kept", model.ClientRunning, 1)[0]
	c.CLI("node", "drain", "-enable", "-force", "-detach", "-yes", first.NodeID)
	c.AwaitOut("runs", "run\nrun\n")
}

func TestTemplateChangesSignalAndRunScriptsAcrossAnAgentRestart(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{})
	template := func(name, mode string) string {
		return "template {\nsplay = \"0s\"\ndestination = \"local/" + name + "\"\n" +
			`data = "{{ with nomadVar \"nomad/jobs/app\" }}{{ .color }}{{ end }}"` + "\n" + mode + "\n}\n"
	}
	c.CLI("var", "put", "nomad/jobs/app", "color=red")
	c.Submit(harness.Job{
		ID:     "app",
		Script: `trap 'cat local/a >> $OUT/signalled' HUP; cat local/a >> $OUT/signalled; while :; do sleep 0.05; done`,
		Task: template("a", "change_mode = \"signal\"\nchange_signal = \"SIGHUP\"") +
			template("b", "change_mode = \"script\"\nchange_script {\ncommand = \"/bin/sh\"\nargs = [\"-c\", \"cat ${NOMAD_TASK_DIR}/b >> "+c.Out("scripted")+"\"]\n}"),
	})
	c.AwaitOut("signalled", "red")
	c.AwaitAllocs("app", model.ClientRunning, 1)

	c.Clients[0].Restart(syscall.SIGKILL)
	c.CLI("var", "put", "-force", "nomad/jobs/app", "color=blue")
	c.AwaitOut("signalled", "redblue")
	c.AwaitOut("scripted", "blue")
}
