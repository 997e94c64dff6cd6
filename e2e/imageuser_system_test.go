//go:build linux && system

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// imageWithUser makes an image that starts as user. Its /etc/passwd is a link, and gives app the number of addAccount's.
func imageWithUser(t *testing.T, user string) string {
	docker := func(args ...string) string {
		return strings.TrimSpace(harness.Finish(t, exec.Command("docker", args...)).Exits(0))
	}
	name := "caravan-test/" + strings.ToLower(rand.Text()) + ":1"
	id := docker("create", "--network", "none", os.Getenv("COMPAT_IMAGE"),
		"sh", "-ec", "echo app:x:41501:41501::/:/bin/sh >/accounts; ln -s ../accounts /etc/passwd")
	docker("start", "--attach", id)
	docker("commit", "--change", "USER "+user, id, name)
	docker("rm", id)
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", "--force", name).Run() }) // the agent may have collected it
	return name
}

// addAccount gives a person the uid 41501, within the private mounts that .ci/with-docker shares with its engine.
func addAccount(t *testing.T) {
	if os.Getenv("WITH_DOCKER_INSIDE") == "" {
		t.Fatal("run this test under .ci/with-docker")
	}
	accounts := string(harness.Must(os.ReadFile("/etc/passwd"))(t)) + "grace:x:41501:41501::/:/bin/sh\n"
	file := harness.WriteFile(t, "passwd", accounts)
	harness.Must(0, os.Chmod(file, 0o644))(t)
	harness.Must(0, syscall.Mount(file, "/etc/passwd", "", syscall.MS_BIND, ""))(t)
	t.Cleanup(func() { harness.Must(0, syscall.Unmount("/etc/passwd", syscall.MNT_DETACH))(t) })
}

func TestAnImageGetsAPersonsUIDOnlyIfTheJobAsks(t *testing.T) {
	addAccount(t)
	config := harness.Config{Server: true, Client: true, Env: []string{"DOCKER_HOST=" + os.Getenv("DOCKER_HOST")}}
	ordinary, shared := harness.Start(t, config), harness.New(t, config)
	shared.HCL = fmt.Sprintf("socket_path = %q", shared.Dir+"/api.sock")
	shared.Launch()
	shared.AwaitReady()
	run := func(a *harness.Agent, id, image, inTask string, ends model.ClientStatus) (events string) {
		t.Helper()
		job := a.JobText(harness.Job{ID: id, Type: model.JobBatch, Script: "true", MemoryMB: 64, Group: "reschedule { attempts = 0 }", Task: inTask})
		job = strings.NewReplacer(`"raw_exec"`, `"docker"`, "config {", fmt.Sprintf("config {\nimage = %q", image)).Replace(job)
		a.CLI("job", "run", "-detach", harness.WriteFile(t, "job.hcl", job))
		return a.CLI("alloc", "status", a.AwaitAllocs(id, ends, 1)[0].ID)
	}
	const refusal = `uid 41501, which on this node is the account "grace"`
	byNumber := imageWithUser(t, "41501:41501")
	harness.Contains(t, run(shared, "number", byNumber, "", model.ClientFailed), refusal, `user = "41501"`)
	harness.Contains(t, run(shared, "name", imageWithUser(t, "app"), "", model.ClientFailed), refusal)
	run(shared, "asked", byNumber, `user = "41501"`, model.ClientComplete)
	run(shared, "no-account", imageWithUser(t, "41777"), "", model.ClientComplete)
	run(ordinary, "no-logins", byNumber, "", model.ClientComplete)
}
