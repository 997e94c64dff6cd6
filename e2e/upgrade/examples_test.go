//go:build linux && upgrade

package upgrade

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

var releasedSource = flag.String("source", "", "the source of the last release")

func example(path string) string { return filepath.Join(*releasedSource, "examples", path) }

// buildReleased builds a program of the last release against today's packages. Its
// file is outside this module, so like a user's program it may import nothing internal.
func buildReleased(t *testing.T, folder, out string) string {
	t.Helper()
	harness.Finish(t, exec.Command("go", "build", "-o", out, filepath.Join(*releasedSource, folder, "main.go"))).Exits(0)
	return out
}

func TestTheReleasesJobFilesRunUnchanged(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.CLI("job", "run", "-wait", "-var", "name=you", example("hello.nomad.hcl"))
	harness.Contains(t, a.CLI("alloc", "logs", "-job", "hello"), "Hello, you!")

	a.CLI("job", "run", example("count-words.nomad.hcl"))
	a.CLI("job", "dispatch", "-wait", "-meta", "title=Hello", "count-words", example("hello.nomad.hcl"))
	a.CLI("job", "run", example("nightly.nomad.hcl"))
	a.CLI("job", "periodic", "force", "-wait", "nightly")
	a.CLI("job", "run", "-detach", example("sweep.nomad.hcl"))
	a.CLI("job", "run", "-wait", example("report.nomad.hcl"))

	program := buildReleased(t, "examples/gang/rendezvous", filepath.Join(t.TempDir(), "rendezvous"))
	a.CLI("job", "run", "-wait", "-var", "program="+program, example("gang/rendezvous.nomad.hcl"))

	// These need Docker, GPUs or larger nodes, so they are only accepted.
	a.CLI("job", "run", "-detach", example("web.nomad.hcl"))
	a.CLI("job", "validate", "-var", "image=pytorch", example("gang/torchrun.nomad.hcl"))
	a.CLI("queue", "apply", example("queues/queues.hcl"))
	a.CLI("job", "run", "-detach", example("queues/serve.nomad.hcl"))
	a.CLI("job", "run", "-detach", example("queues/train.nomad.hcl"))
}

func TestTheReleasesGoClientProgramAnswersAnAdmissionCheck(t *testing.T) {
	t.Parallel()
	a, datasets := harness.Solo(t), t.TempDir()
	harness.Must("", os.Mkdir(filepath.Join(datasets, "images"), 0o700))(t)
	a.CLI("queue", "apply", "-var", "folder="+datasets, example("admission-check/queues.hcl"))
	a.CLI("job", "run", "-detach", example("admission-check/train.nomad.hcl"))

	controller := exec.Command(buildReleased(t, "examples/admission-check", filepath.Join(t.TempDir(), "controller")))
	controller.Env = []string{"NOMAD_ADDR=" + a.API.Address()}
	harness.Must("", controller.Start())(t)
	t.Cleanup(func() { _, _ = controller.Process.Kill(), controller.Wait() })
	harness.Await(t, "success", a.API.Job("train"), func(j *model.Job) bool { return j.Result == model.JobSucceeded })
}

func TestTheReleasesDemoRunsWithItsPlugin(t *testing.T) {
	port := harness.FreePort(t)
	for range 6 {
		harness.FreePort(t) // the demo takes seven in a row, so this test is not parallel
	}
	bin := t.TempDir()
	harness.Must("", os.Symlink(harness.Binary(t), filepath.Join(bin, "nomad")))(t)
	buildReleased(t, "plugins/fakegpu", filepath.Join(bin, "nomad-device-fakegpu"))
	buildReleased(t, "plugins/exampledriver", filepath.Join(bin, "nomad-driver-example"))

	demo := exec.Command("sh", example("demo.sh"), filepath.Join(bin, "nomad"))
	demo.Env = append(os.Environ(), fmt.Sprint("DEMO_PORT=", port))
	harness.Contains(t, harness.Finish(t, demo).Exits(0), `Job "hello" succeeded`, `Job "finetune" is waiting`)
}
