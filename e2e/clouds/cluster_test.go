//go:build linux && system

package clouds

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// newServer returns one of three servers, which knows of the others only through a query.
func newServer(t *testing.T, ip, query string) *harness.Agent {
	return harness.New(t, harness.Config{
		Server: true, BootstrapExpect: 3, IP: ip,
		ServerHCL: fmt.Sprintf("server_join {\n retry_join = [%q]\n retry_interval = \"100ms\"\n}", query),
	})
}

func newClient(t *testing.T, query string) *harness.Agent {
	return harness.New(t, harness.Config{Client: true, ClientHCL: fmt.Sprintf("server_join { retry_join = [%q] }", query)})
}

func awaitCluster(t *testing.T, servers []*harness.Agent) {
	for _, server := range servers {
		server.AwaitReady()
		harness.Eventually(t, server.Name+" to have three peers", func() error {
			peers, err := api.NewQuery[[]string](server.API, api.V1("status", "peers")).Get(t.Context())
			if err == nil && len(peers) != 3 {
				return fmt.Errorf("it has %v", peers)
			}
			return err
		})
	}
}

func TestServersFormAClusterFromEC2(t *testing.T) {
	t.Parallel()
	provider := startEC2(t)
	query := "provider=aws tag_key=role tag_value=server endpoint=" + provider.url + userKey
	instances := []ec2Instance{{role: "web", state: "running", private: "127.0.1.9"}}
	var servers []*harness.Agent
	for _, ip := range []string{"127.0.1.1", "127.0.1.2", "127.0.1.3"} {
		server := newServer(t, ip, query)
		server.RPCPort, server.SerfPort = 4647, 4648 // a cloud names no ports
		server.Launch()
		servers, instances = append(servers, server), append(instances, ec2Instance{role: "server", state: "running", private: ip})
	}
	client := newClient(t, query)
	client.Launch()
	awaitLog(t, servers[0], "found no server") // EC2 lists a machine only some time after it has started
	awaitLog(t, client, "found no server")
	provider.set(instances...)
	awaitCluster(t, servers)
	client.AwaitReady()

	bundle := t.TempDir()
	client.CLI("operator", "debug", "-duration=1s", "-interval=1s", "-pprof-duration=1s", "-output", bundle)
	shown := string(harness.Must(exec.Command("find", bundle, "-type", "f", "-exec", "cat", "{}", "+").Output())(t))
	harness.Contains(t, shown, "tag_value=server")
	for _, a := range append(servers, client) {
		self := a.CLI("operator", "api", "/v1/agent/self")
		harness.Contains(t, self, "tag_value=server")
		shown += self + a.Log()
	}
	if strings.Contains(shown, "hush") {
		t.Error("the secret key is in a log, a configuration or a debug bundle")
	}
}

// startDNS serves records, given as in a zone file, where TestMain has the resolver look.
func startDNS(t *testing.T, zone []string) {
	var records []dns.RR
	for _, line := range zone {
		records = append(records, harness.Must(dns.NewRR(line))(t))
	}
	answer := func(w dns.ResponseWriter, request *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(request), request.Question[0]
		reply.Authoritative = true
		for _, record := range records {
			if record.Header().Name == question.Name && record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
		_ = w.WriteMsg(reply)
	}
	socket, ended := harness.Must(net.ListenPacket("udp", "127.0.0.1:53"))(t), make(chan struct{})
	go func() {
		defer close(ended)
		_ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(answer)) // it ends with the socket
	}()
	t.Cleanup(func() {
		socket.Close()
		<-ended
	})
}

func TestServersFormAClusterFromSRVRecords(t *testing.T) {
	t.Parallel()
	var (
		servers []*harness.Agent
		zone    []string
	)
	for i := 1; i <= 3; i++ {
		server := newServer(t, fmt.Sprint("127.0.2.", i), "provider=srv service=gossip domain=caravan.test")
		servers = append(servers, server)
		zone = append(zone,
			fmt.Sprintf("s%d.caravan.test. A %s", i, server.IP),
			fmt.Sprintf("_gossip._tcp.caravan.test. SRV 0 0 %d s%d.caravan.test.", server.SerfPort, i),
			fmt.Sprintf("_rpc._tcp.caravan.test. SRV 0 0 %d s%d.caravan.test.", server.RPCPort, i))
	}
	startDNS(t, zone)
	for _, server := range servers {
		server.Launch()
	}
	awaitCluster(t, servers)
	client := newClient(t, "provider=srv service=rpc proto=tcp domain=caravan.test")
	client.Launch()
	client.AwaitReady()
}

func TestAClientLooksAgainForServersThatHaveMoved(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Config{Server: true, ServerHCL: `min_heartbeat_ttl = "1s"`})
	list := harness.WriteFile(t, "list", harness.Loopback(server.RPCPort))
	client := newClient(t, "exec=cat "+list)
	client.Launch()
	client.AwaitReady()

	server.Stop(syscall.SIGTERM)
	server.RPCPort = harness.FreePort(t)
	server.Launch()
	harness.Must(exec.Command("mv", harness.WriteFile(t, "list", harness.Loopback(server.RPCPort)), list).Output())(t)
	server.AwaitReady()
	server.Submit(harness.Job{ID: "after", Type: model.JobBatch, Script: "echo ran >$OUT/after"})
	server.AwaitOut("after", "ran\n")

	// The API runs no query: its caller would get to run a program on the agent's machine.
	query := "exec=touch " + filepath.Join(server.Dir, "touched")
	_, err := server.API.Join(t.Context(), query)
	harness.Contains(t, fmt.Sprint(err), "only in an agent's configuration")
}

func TestFailedLookupsCountTowardsRetryMax(t *testing.T) {
	t.Parallel()
	server := newServer(t, "", "provider=aws tag_key=role tag_value=server region=us-east-1 access_key_id=user secret_access_key=hush endpoint="+startEC2(t).url)
	server.ServerHCL += "\nretry_max = 2"
	server.Launch()
	awaitLog(t, server, "retry_join has reached retry_max")
	harness.Contains(t, server.Log(), "secret_access_key=<redacted>", "SignatureDoesNotMatch")
}
