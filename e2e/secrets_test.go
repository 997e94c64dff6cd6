//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestVariablesOutliveTheLeaderThatSealedThem(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 0, harness.Config{})
	c.CLI("var", "put", "before", "password=one")
	c.CLI("operator", "root", "keyring", "rotate")
	c.CLI("var", "put", "after", "password=two")
	harness.Eventually(t, "three voters", func() error {
		if peers := c.CLI("operator", "raft", "list-peers"); strings.Count(peers, "true") != 3 {
			return fmt.Errorf("the peers are:\n%s", peers)
		}
		return nil
	})

	leader := c.Leader()
	leader.Stop(syscall.SIGKILL)
	survivor := c.Servers[(slices.Index(c.Servers, leader)+1)%3]
	c.Leader()
	harness.Contains(t, survivor.CLI("var", "get", "-item=password", "after"), "two")
	survivor.CLI("operator", "root", "keyring", "rotate", "-full")
	oldest := survivor.CLI("operator", "root", "keyring", "list", "-t", "{{(index . 0).KeyID}}")
	survivor.CLI("operator", "root", "keyring", "remove", oldest[:8])
	harness.Contains(t, survivor.CLI("var", "get", "-item=password", "before"), "one")
}

func TestARegionTakesItsACLsFromTheAuthoritativeOne(t *testing.T) {
	t.Parallel()
	east := harness.Start(t, harness.Config{Server: true, Region: "east", HCL: "acl { enabled = true }"})
	root := strings.TrimSpace(east.CLI("acl", "bootstrap", "-t", "{{.SecretID}}"))
	west := harness.Start(t, harness.Config{
		Server: true, Region: "west", Join: []*harness.Agent{east}, ServerHCL: `authoritative_region = "east"`,
		HCL: fmt.Sprintf("acl {\n enabled = true\n replication_token = %q\n}", root),
	})
	east.UseToken(root)
	worksInWest := func(secret string) {
		harness.Eventually(t, "the token to work in west", func() error {
			_, err := west.API.WithToken(secret).Nodes().Get(t.Context())
			return err
		})
	}
	worksInWest(root)

	west.UseToken(root)
	west.Try(`node { policy = "read" }`, "acl", "policy", "apply", "nodes", "-").Exits(0)
	harness.Contains(t, east.CLI("acl", "policy", "list"), "nodes")
	worksInWest(strings.TrimSpace(west.CLI("acl", "token", "create", "-global", "-policy", "nodes", "-t", "{{.SecretID}}")))
}
