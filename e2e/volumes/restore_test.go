//go:build linux && system

package volumes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// forgetWriter restores a snapshot from before a writer started, and returns that writer. The strike comes just before.
func (s *site) forgetWriter(strike func(*harness.Agent)) *model.CSIClaim {
	s.CLI("volume", "create", s.volumeFile("v", ""))
	s.runToEnd(job{id: "begin", volume: "v", mode: model.SingleNodeWriter, script: "touch /data/log"})
	s.awaitAllReleased()
	backup := filepath.Join(s.t.TempDir(), "backup.snap")
	s.CLI("operator", "snapshot", "save", backup)
	s.submit(job{id: "first", kind: "service", volume: "v", mode: model.SingleNodeWriter, script: writer})
	first := s.awaitHolder("v")
	s.awaitWriting(first)
	strike(s.ClientNamed(first.NodeName))
	s.CLI("operator", "snapshot", "restore", backup)
	return first
}

// submitSecondWriter keeps it off the first one's node, where an attachment would be shared.
func (s *site) submitSecondWriter(first *model.CSIClaim) {
	elsewhere := fmt.Sprintf("constraint {\n attribute = \"${node.unique.id}\"\n operator = \"!=\"\n value = %q\n}", first.NodeID)
	s.submit(job{id: "second", kind: "service", volume: "v", mode: model.SingleNodeWriter, script: writer, inGroup: elsewhere})
}

func (s *site) stopAfterTwoTurns() {
	s.CLI("job", "stop", "-detach", "second")
	s.awaitAllReleased()
	if turns := slices.Compact(strings.Fields(s.read("v", "log"))); len(turns) != 2 {
		s.t.Errorf("the allocations wrote in these turns: %q", turns)
	}
}

func killAgent(client *harness.Agent) { client.Stop(syscall.SIGKILL) }

// shortSilence is [quickLoss] also for the nodes of a new leader, which a restore makes.
var shortSilence = harness.Config{ServerHCL: quickLoss.ServerHCL + "\nfailover_heartbeat_ttl = \"3s\""}

func TestAfterARestoreTheControllerCutsOffAWriterWhoseNodeStaysDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 2, shortSilence)
	s.runPlugin()
	first := s.forgetWriter(killAgent)
	s.submitSecondWriter(first)
	s.awaitWriting(s.awaitHolder("v"))
	s.ClientNamed(first.NodeName).Launch()
	s.stopAfterTwoTurns()
}

func TestAfterARestoreAVolumeWithoutAControllerWaitsForANodeThatIsDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 2, shortSilence)
	s.runPlugin("-attach=false")
	first := s.forgetWriter(killAgent)
	s.submitSecondWriter(first)
	harness.Eventually(t, "the job to wait for the node", func() error {
		if why := s.Try("", "job", "why", "second").Stdout; !strings.Contains(why, "nomad volume detach v "+first.NodeID[:8]) {
			return fmt.Errorf("it says %q", why)
		}
		return nil
	})
	s.ClientNamed(first.NodeName).Launch()
	s.awaitWriting(s.awaitHolder("v"))
	s.stopAfterTwoTurns()
}

func TestAfterARestoreANodeThatIsUpGivesUpAForgottenAttachment(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 2, harness.Config{})
	s.runPlugin()
	s.submitSecondWriter(s.forgetWriter(func(*harness.Agent) {}))
	s.awaitWriting(s.awaitHolder("v"))
	s.stopAfterTwoTurns()
}
