//go:build linux && system

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// In a folder that a group shares, a member can move the others' private files, though not read them.
func TestAFileThatIsMovedIntoAnAllocationStaysClosed(t *testing.T) {
	t.Parallel()
	l := startLab(t)
	l.does("root", "install -d -m 777 /var/lib/project")
	l.does("ada", `cd /var/lib/project; echo private >file; chmod 600 file
mkdir -m 777 work; mkdir -m 700 work/closed; echo private >work/closed/file`)
	l.does("bob", submit("eval", "host", "echo up; exec sleep 600", ""))
	eval := l.allocOf("eval")
	folder := "/var/lib/nomad/alloc/" + eval + "/alloc"
	l.does("bob", "mv /var/lib/project/file /var/lib/project/work "+folder+"/data; umask 077; echo mine >"+folder+"/data/own")

	harness.Contains(t, l.does("bob", "nomad alloc fs "+eval+" alloc/data/own"), "mine")
	for _, request := range []string{
		"cat/" + eval + "?path=alloc/data/file", "cat/" + eval + "?path=alloc/data/work/closed/file",
		"stream/" + eval + "?follow=false&path=alloc/data/file", "ls/" + eval + "?path=alloc/data/work/closed",
	} {
		l.isRefused("bob", "nomad operator api '/v1/client/fs/"+request+"'", "permission denied")
	}
	l.isRefused("bob", "mv "+folder+"/data/file "+folder+"/logs/t.stdout.1", "Permission denied")

	t.Log("nor does a template read it")
	mover := fmt.Sprintf(`task "move" {
      driver = "host"
      lifecycle { hook = "prestart" }
      config {
        command = "mv"
        args    = ["%s/data/file", "${NOMAD_ALLOC_DIR}/data"]
      }
    }
    task "t"`, folder)
	job := submit("render", "host", "true", "template {\nsource = \"/alloc/data/file\"\ndestination = \"local/copy\"\n}")
	l.does("bob", strings.Replace(job, `task "t"`, mover, 1))
	l.eventually("bob", "nomad alloc status $(nomad job allocs -t '{{(index . 0).ID}}' render) | grep 'file: permission denied'")
}
