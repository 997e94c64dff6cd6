//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestAJobWithNomadsNewerFeatures(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, Region: "eu"})
	files := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "data") }))
	defer files.Close()
	user := os.Geteuid()
	if user == 0 {
		user = 65534
	}
	harness.Contains(t, a.CLI("operator", "api", "/v1/agent/self"), `"EnableSSL":false`)
	a.CLI("var", "put", "nomad/jobs/web", "word=first")
	a.CLI("job", "run", "-detach", harness.WriteFile(t, "web.nomad.hcl", fmt.Sprintf(`job "web" {
  region = "global"
  ui {
    description = "The shop"
    link {
      label = "Graphs"
      url   = "https://example.com/graphs"
    }
  }
  group "app" {
    ephemeral_disk { size = 110 }
    task "main" {
      driver = "raw_exec"
      user   = "%d"
      config {
        command  = "/bin/sleep"
        args     = ["600"]
        work_dir = "${NOMAD_TASK_DIR}"
      }
      artifact {
        source   = "%s/file"
        insecure = true
        chown    = true
      }
      template {
        data        = "{{ with nomadVar \"nomad/jobs/web\" }}{{ .word }}{{ end }} "
        destination = "local/once"
        once        = true
      }
      template {
        data        = "{{ with nomadVar \"nomad/jobs/web\" }}{{ .word }}{{ end }} "
        destination = "local/always"
        change_mode = "noop"
      }
      action "show" {
        command = "/bin/sh"
        args    = ["-c", "cat once always; stat -c %%u file; exit 3"]
      }
    }
  }
}`, user, files.URL)))
	a.AwaitAllocs("web", model.ClientRunning, 1)
	shows := func(words string) {
		t.Helper()
		harness.Eventually(t, "the action to show "+words, func() error {
			if got := a.Try("", "action", "-job", "web", "show"); got.Code != 3 || got.Stdout != fmt.Sprintln(words, user) {
				return fmt.Errorf("exit code %d: %s%s", got.Code, got.Stdout, got.Stderr)
			}
			return nil
		})
	}
	shows("first first")
	a.CLI("var", "put", "-force", "nomad/jobs/web", "word=second")
	shows("first second")
	a.Restart(syscall.SIGTERM)
	a.CLI("var", "put", "-force", "nomad/jobs/web", "word=third")
	shows("first third")
	harness.Contains(t, a.Fails(1, "action", "-job", "web", "hide"), "show (-group app -task main)")
	harness.Contains(t, a.CLI("job", "status", "web"), "The shop", "Graphs: https://example.com/graphs")

	a.CLI("job", "tag", "apply", "-name", "golden", "web")
	harness.Contains(t, a.Fails(1, "job", "start", "web"), "not stopped")
	a.CLI("job", "stop", "-detach", "web")
	a.CLI("job", "start", "-detach", "web")
	shows("third third")
	harness.Contains(t, a.CLI("job", "history", "-diff-tag", "golden", "web"), "golden", "Stop")
	if own := a.CLI("job", "history", "-p", "-version", "0", "-diff-tag", "golden", "web"); strings.Contains(own, "Job:") {
		t.Errorf("a version differs from itself:\n%s", own)
	}
	if stopped := a.CLI("job", "history", "-version", "1", "-diff-tag", "golden", "web"); strings.Contains(stopped, "Task Group:") {
		t.Errorf("a group that has not changed has a heading:\n%s", stopped)
	}
	harness.Contains(t, a.CLI("job", "revert", "-detach", "web", "golden"), "to version 0")
	a.CLI("job", "tag", "unset", "-name", "golden", "web")
}

func TestConfigValidateJudgesDriversAndNewerSettings(t *testing.T) {
	t.Parallel()
	a := harness.New(t, harness.Config{})
	for settings, want := range map[string]struct {
		code int
		text string
	}{
		"plugin \"raw_exec\" {\nconfig { enabeld = true }\n}":           {1, `did you mean "enabled"`},
		"plugin \"docker\" {\nconfig { allow_caps = [\"flying\"] }\n}":  {1, "flying"},
		"plugin \"exec\" {\nconfig { denied_host_uids = \"0-999\" }\n}": {1, "a feature of Nomad that Caravan lacks"},
		"plugin \"docker\" {\nconfig { oom_score_adj = 5 }\n}":          {0, "oom_score_adj has no effect"},
		"client { node_max_allocs = 5 }":                                {0, "node_max_allocs has no effect"},
		"server {\nenabled = true\njob_max_priority = 7\n}":             {1, "job_max_priority must be from 100"},
		"bind_addr = \"{{ GetInterfaceIP \\\"missing0\\\" }}\"":         {1, "the http bind address"},
	} {
		file := harness.WriteFile(t, "agent.hcl", "data_dir = \"/data\"\nclient { enabled = true }\n"+settings)
		harness.Contains(t, a.Try("", "config", "validate", file).Exits(want.code), want.text)
	}
}
