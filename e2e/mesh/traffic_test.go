//go:build linux && system

package mesh

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// tokenFromManual makes a token with the rules of the page's policy that starts with a text.
func tokenFromManual(t *testing.T, c consulServer, page, start string) (secret string) {
	_, rest, found := strings.Cut(string(harness.Must(os.ReadFile("../../website/docs/"+page))(t)), "```hcl foreign\n"+start)
	if !found {
		t.Fatalf("%s has no policy that starts with %q", page, start)
	}
	rules, _, _ := strings.Cut(start+rest, "```")
	harness.Eventually(t, "Consul to leave its legacy mode of ACLs", func() error {
		_, _, err := c.ACL().PolicyCreate(&consulapi.ACLPolicy{Name: start, Rules: rules}, nil)
		return err
	})
	token, _, err := c.ACL().TokenCreate(&consulapi.ACLToken{Policies: []*consulapi.ACLLink{{Name: start}}}, nil)
	return harness.Must(token, err)(t).SecretID
}

// issuedTokens returns the services of each token that the servers have made.
func issuedTokens(t *testing.T, c consulServer) (services []string) {
	tokens, _, err := c.ACL().TokenList(nil)
	for _, token := range harness.Must(tokens, err)(t) {
		for _, identity := range token.ServiceIdentities {
			services = append(services, identity.ServiceName)
		}
	}
	slices.Sort(services)
	return services
}

func TestServicesOnTwoNodesTalkThroughTheirSidecars(t *testing.T) {
	t.Parallel()
	const acls = `primary_datacenter = "dc1"
		acl { enabled = true, default_policy = "deny", tokens { %s agent = "` + consulMaster + `" } }`
	c := startConsulServer(t, fmt.Sprintf(acls, `master = "`+consulMaster+`",`))
	nodeToken := tokenFromManual(t, c, "consul-vault.md", "agent_prefix")
	server := harness.Start(t, harness.Config{Server: true, IP: hubIP, HCL: consulBlock(c.address, tokenFromManual(t, c, "connect.md", "acl"))})
	var nodes []*harness.Agent
	for number := 1; number <= 2; number++ {
		netns, ip := newMachine(t, number)
		runConsul(t, netns, fmt.Sprintf("node_name = \"n%d\"\nbind_addr = %q\nretry_join = [%q]\ndisable_host_node_id = true\n", number, ip, c.gossip)+fmt.Sprintf(acls, ""))
		node := harness.New(t, harness.Config{Client: true, Join: []*harness.Agent{server}, Netns: netns, IP: ip, Interface: "eth0", HCL: consulBlock("127.0.0.1:8500", nodeToken)})
		node.Launch()
		nodes = append(nodes, node)
	}
	runAPI := func(page string) {
		server.CLI("job", "run", "-detach", "-var=node="+nodes[0].Name, "-var=page="+page, harness.Must(filepath.Abs("testdata/api.nomad.hcl"))(t))
	}
	// A page that was fetched before the call proves nothing.
	webGets := func(page string) {
		t.Helper()
		for range 2 {
			harness.Must("", os.RemoveAll(server.Out("page")))(t)
			server.AwaitOut("page", page+"\n")
		}
	}
	intention := &consulapi.Intention{SourceName: "web", DestinationName: "api", Action: consulapi.IntentionActionAllow}
	var err error
	if intention.ID, _, err = c.Connect().IntentionCreate(intention, nil); err != nil { //nolint:staticcheck // Consul 1.7 has only this route
		t.Fatal(err)
	}
	runAPI("one")
	server.CLI("job", "run", "-detach", "-var=node="+nodes[1].Name, "-var=out="+server.Out(""), harness.Must(filepath.Abs("testdata/web.nomad.hcl"))(t))
	webGets("one")

	harness.Contains(t, awaitFile(t, server.Out("token")), "Service Identities: native")
	harness.Contains(t, awaitFile(t, server.Out("mesh")), "native -----BEGIN EC PRIVATE KEY", "BEGIN CERTIFICATE", "api-sidecar-proxy at "+nodes[0].IP)
	if got := issuedTokens(t, c); !slices.Equal(got, []string{"api", "native", "web"}) {
		t.Errorf("there are tokens for %q", got)
	}

	runAPI("two")
	webGets("two")

	// A proxy asks Consul about each connection, so a page also shows that the sockets are back.
	for _, a := range []*harness.Agent{nodes[0], nodes[1], server} {
		a.Restart(syscall.SIGKILL)
		webGets("two")
	}
	running := slices.Concat(server.AwaitAllocs("api", model.ClientRunning, 1), server.AwaitAllocs("web", model.ClientRunning, 2))
	for _, alloc := range running {
		for name, task := range alloc.TaskStates {
			if task.Restarts > 0 || alloc.JobID == "web" && alloc.PreviousAllocation != "" {
				t.Errorf("task %q of %s did not outlast the agents' restarts", name, alloc.Name)
			}
		}
	}
	// The group's services are off Consul's list until its tasks are back, and the proxy must start all the same.
	server.CLI("alloc", "restart", "-all-tasks", running[0].ID)
	harness.Await(t, "the restart", server.API.Alloc(running[0].ID), func(a *model.Allocation) bool {
		return a.TaskStates["main"].Restarts == 1 && a.TaskStates["main"].State == model.TaskRunning
	})
	webGets("two")

	intention.Action = consulapi.IntentionActionDeny
	harness.Must(c.Connect().IntentionUpdate(intention, nil))(t) //nolint:staticcheck // as above
	webGets("refused")

	server.CLI("job", "stop", "-detach", "api", "web")
	harness.Eventually(t, "Consul to be as it was", func() error {
		services, _, err := c.Catalog().Services(nil)
		tokens := issuedTokens(t, c)
		return expect(err == nil && len(services) == 1 && len(tokens) == 0, "it has the services %v and tokens for %q (%v)", services, tokens, err)
	})
}
