//go:build linux && system

package mesh

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// gatewayJob is an ingress gateway in front of one service.
func gatewayJob(t *testing.T, id, gateway, service string) string {
	return harness.WriteFile(t, "job.nomad.hcl", fmt.Sprintf(`job %q {
	  group "g" {
	    network {}
	    service {
	      name = %q
	      connect {
	        gateway {
	          ingress {
	            listener {
	              port     = 80
	              protocol = "http"
	              service {
	                name            = %q
	                max_connections = 7
	                request_headers {
	                  add    = { "X-Via" = "gateway" }
	                  remove = ["Cookie"]
	                }
	                tls {
	                  sds {
	                    cluster_name  = "secrets"
	                    cert_resource = "shop"
	                  }
	                }
	              }
	            }
	          }
	        }
	      }
	    }
	  }
	}`, id, gateway, service))
}

func (m *mockConsul) awaitRemoval(t *testing.T, key string) {
	t.Helper()
	harness.Eventually(t, "the removal of "+key, func() error { return expect(m.entry(key) == "null", "it is %s", m.entry(key)) })
}

func (m *mockConsul) awaitEntry(t *testing.T, key, text string) {
	t.Helper()
	harness.Eventually(t, "the entry "+key, func() error {
		return expect(strings.Contains(m.entry(key), text), "it is %s, want %s", m.entry(key), text)
	})
}

func TestOnlyOurOwnEntriesAreChangedOrRemoved(t *testing.T) {
	t.Parallel()
	m := startMockConsul(t)
	a := harness.Start(t, harness.Config{Server: true, HCL: consulBlock(m.address, "")})
	const door = "ingress-gateway/door"
	a.CLI("job", "validate", gatewayJob(t, "a", "door", "shop"))
	a.Try("", "job", "plan", gatewayJob(t, "a", "door", "shop")).Exits(1)
	m.awaitRemoval(t, door) // neither has written it

	a.CLI("job", "run", "-detach", gatewayJob(t, "a", "door", "shop"))
	harness.Contains(t, m.entry(door), `"Listeners":[{"Port":80,"Protocol":"http","Services":[{"Hosts":null,"MaxConnections":7,"Name":"shop",`+
		`"RequestHeaders":{"Add":{"X-Via":"gateway"},"Remove":["Cookie"]},"TLS":{"SDS":{"CertResource":"shop","ClusterName":"secrets"}}}]}]`)
	a.CLI("job", "run", "-detach", gatewayJob(t, "a", "door", "shop"))
	m.locked(func() {
		if m.writes != 1 {
			t.Errorf("one entry was written %d times", m.writes)
		}
	})

	// A job that is not stored leaves no trace, whoever refuses it.
	harness.Contains(t, a.Fails(1, "job", "run", gatewayJob(t, "a", "door", "unfit")), "does not match defined listener protocol")
	a.Fails(1, "job", "run", "-check-index=1", gatewayJob(t, "a", "door", "blog"))
	harness.Contains(t, a.Fails(1, "job", "run", gatewayJob(t, "b", "door", "blog")), `job "a" has other settings`)
	harness.Contains(t, m.entry(door), `"Name":"shop"`)

	a.CLI("job", "run", "-detach", gatewayJob(t, "a", "door", "blog"))
	harness.Contains(t, m.entry(door), `"Name":"blog"`)
	a.CLI("job", "revert", "-detach", "a", "0")
	harness.Contains(t, m.entry(door), `"Name":"shop"`)

	// A new leader puts back what Consul has lost.
	m.locked(func() { delete(m.entries, door) })
	a.Restart(syscall.SIGKILL)
	m.awaitEntry(t, door, `"Name":"shop"`)

	// One entry was never ours, and somebody has taken another over.
	const theirs, taken = "ingress-gateway/theirs", "ingress-gateway/taken"
	a.CLI("job", "run", "-detach", gatewayJob(t, "c", "taken", "shop"))
	m.locked(func() {
		m.entries[theirs] = object{"Kind": "ingress-gateway", "Name": "theirs", "ModifyIndex": 1}
		delete(m.entries[taken], "Meta")
	})
	before := m.entry(theirs) + m.entry(taken)
	harness.Contains(t, a.Try("", "job", "plan", gatewayJob(t, "b", "theirs", "shop")).Exits(1), "this cluster did not make it")
	harness.Contains(t, a.Fails(1, "job", "run", gatewayJob(t, "b", "theirs", "shop")), "this cluster did not make it")
	a.Fails(1, "job", "run", gatewayJob(t, "c", "taken", "blog"))
	a.CLI("job", "stop", "-detach", "c")

	// Two jobs share an entry until both have gone.
	a.CLI("job", "run", "-detach", gatewayJob(t, "b", "door", "shop"))
	a.CLI("job", "run", "-detach", gatewayJob(t, "a", "renamed", "shop"))
	a.CLI("job", "stop", "-detach", "-purge", "a")
	m.awaitRemoval(t, "ingress-gateway/renamed")
	harness.Contains(t, m.entry(door), `"Name":"shop"`)
	a.CLI("job", "stop", "-detach", "b")
	m.awaitRemoval(t, door)
	if after := m.entry(theirs) + m.entry(taken); after != before {
		t.Errorf("the entries of others were %s, and are %s", before, after)
	}
}

// standInForConsul answers "consul connect envoy", whose flags for gateways Consul 1.7 lacks. It puts its token and arguments in the node's ID.
const standInForConsul = `#!/bin/sh
for word; do [ "$last" = -admin-bind ] && admin=$word; last=$word; done
printf '{"node": {"id": "%s"}, "admin": {"address": {"socket_address": {"address": "%s", "port_value": %s}}}}' "$CONSUL_HTTP_TOKEN $*" ${admin%:*} ${admin#*:}
`

func TestGatewaysAreRegisteredAndBootstrapped(t *testing.T) {
	t.Parallel()
	m, programs := startMockConsul(t), t.TempDir()
	harness.Must("", os.WriteFile(filepath.Join(programs, "consul"), []byte(standInForConsul), 0o755))(t)
	a := harness.Start(t, harness.Config{
		Server: true, Client: true, HCL: consulBlock(m.address, "") + "consul {\nservice_identity {}\n}",
		ClientHCL: "bridge_network_name = \"gateways\"\nbridge_network_subnet = \"172.27.0.0/24\"",
		Env:       []string{"PATH=" + programs + ":" + os.Getenv("PATH")},
	})
	// In place of Envoy, each task shows its bootstrap, and lingers when it is told to stop.
	task := fmt.Sprintf(`sidecar_task {
		driver = "raw_exec"
		kill_timeout = "1m"
		config {
		  command = "/bin/sh"
		  args = ["-c", "trap : INT TERM; cp secrets/envoy_bootstrap.json %[1]s/$NOMAD_GROUP_NAME; until [ -e %[1]s/end ]; do sleep 0.2; done"]
		}
	}
	gateway {`, a.Out(""))
	text := string(harness.Must(os.ReadFile("testdata/gateways.nomad.hcl"))(t))
	text = regexp.MustCompile(`(?s)sidecar_task \{.*?\n        \}`).ReplaceAllString(text, "")
	a.CLI("job", "run", "-detach", harness.WriteFile(t, "job.nomad.hcl", strings.ReplaceAll(text, "gateway {", task)))
	a.AwaitAllocs("gateways", model.ClientRunning, 4)

	harness.Contains(t, m.entry("ingress-gateway/in"), `"TLS":{"Enabled":true,"TLSMinVersion":"TLSv1_2"}`,
		`{"Port":8080,"Protocol":"tcp","Services":[{"Hosts":null,"Name":"db"}]}`, `{"Port":8081,"Protocol":"http","Services":[{"Hosts":["shop.example"],"Name":"shop"}]}`,
		`{"Port":8082,"Protocol":"http2","Services":[{"Hosts":null,"Name":"*"}]}`, `{"Port":8083,"Protocol":"grpc","Services":[{"Hosts":null,"Name":"rpc"}]}`)
	harness.Contains(t, m.entry("terminating-gateway/out"), `"Services":[{"CAFile":"/etc/ca.pem","Name":"billing","SNI":"billing.example"}]`)
	for group, name := range map[string]string{"ingress": "in", "terminating": "out", "mesh": "across"} {
		harness.Eventually(t, "the service "+name, func() error { return expect(m.service(name) != nil, "it is not registered") })
		harness.Contains(t, asJSON(m.service(name)), `"Kind":"`+group+`-gateway"`, `"envoy_gateway_no_default_bind":true`)
		harness.Contains(t, awaitFile(t, a.Out(group)), "token-of-"+name+" connect envoy -bootstrap", "-gateway "+group, fmt.Sprint("-proxy-id ", m.service(name)["ID"], " "), `"address": "127.0.0.2"`)
	}
	harness.Contains(t, asJSON(m.service("in")), `["team=gateways","nomad.alloc_id=`, `"connect_timeout_ms":3000`, `"envoy_dns_discovery_type":"LOGICAL_DNS"`, `"db":{"Address":"0.0.0.0","Port":8080}`)
	harness.Contains(t, asJSON(m.service("out")), fmt.Sprintf(`"default":{"Address":"0.0.0.0","Port":%v}`, m.service("out")["Port"]))
	across := m.service("across")
	lan := across["TaggedAddresses"].(object)["lan"].(object)["Port"]
	harness.Contains(t, asJSON(across), fmt.Sprintf(`{"lan":{"Address":"0.0.0.0","Port":%v},"wan":{"Address":"0.0.0.0","Port":8443}}`, lan),
		fmt.Sprintf(`"wan":{"Address":"127.0.0.1","Port":%v}`, across["Port"]))

	// On the host's network, a port would show the gateway's token to every account.
	onHost := awaitFile(t, a.Out("on-host"))
	if harness.Contains(t, onHost, "secrets/envoy_admin.sock"); strings.Contains(onHost, "socket_address") {
		t.Errorf("the admin interface has a port: %s", onHost)
	}
	fitsEnvoysSchema(t, onHost)

	// A gateway and its registration share one login.
	m.locked(func() {
		harness.Contains(t, asJSON(m.logins), `{"token-of-across":1,"token-of-in":1,"token-of-near":1,"token-of-out":1}`)
		m.leaderless = true
	})

	// An entry stays for as long as its gateway runs, as the removal of another shows.
	a.CLI("job", "run", "-detach", gatewayJob(t, "witness", "witness", "shop"))
	a.CLI("job", "stop", "-detach", "-purge", "gateways")
	a.CLI("job", "stop", "-detach", "witness")
	m.awaitRemoval(t, "ingress-gateway/witness")
	harness.Contains(t, m.entry("ingress-gateway/in"), "Listeners")
	harness.Must("", os.WriteFile(a.Out("end"), nil, 0o644))(t)
	harness.Eventually(t, "Consul to be as it was", func() (err error) {
		m.locked(func() { err = expect(len(m.entries)+len(m.services) == 0, "it has %v and %v", m.entries, m.services) })
		return err
	})

	// Tokens that could not be logged out outlast their allocations' records, and the agent.
	harness.Eventually(t, "the allocations to be collected", func() error {
		a.CLI("operator", "api", "/v1/client/gc")
		left := harness.Must(filepath.Glob(filepath.Join(a.Dir, "data/alloc/*-*")))(t)
		return expect(len(left) == 0, "the node has %v", left)
	})
	a.Restart(syscall.SIGKILL)
	m.locked(func() { m.leaderless = false })
	harness.Eventually(t, "the tokens to be logged out", func() (err error) {
		m.locked(func() {
			err = expect(slices.Max(slices.Collect(maps.Values(m.logins))) == 0, "the logins are %v", m.logins)
		})
		return err
	})
}

const dispatchedGateway = `job "parent" {
  type = "batch"
  parameterized {}
  group "g" {
    network {}
    service {
      name = "door"
      connect {
        gateway {
          ingress {
            listener {
              port = 80
              service { name = "db" }
            }
          }
        }
        sidecar_task {
          driver = "raw_exec"
          config {
            command = "/bin/sleep"
            args    = ["600"]
          }
        }
      }
    }
  }
}`

func TestAnEntryStaysWhileAChildRunsItsGateway(t *testing.T) {
	t.Parallel()
	m, programs := startMockConsul(t), t.TempDir()
	harness.Must("", os.WriteFile(filepath.Join(programs, "consul"), []byte(standInForConsul), 0o755))(t)
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: consulBlock(m.address, ""), Env: []string{"PATH=" + programs + ":" + os.Getenv("PATH")}})
	a.CLI("job", "run", "-detach", harness.WriteFile(t, "job.nomad.hcl", dispatchedGateway))
	child := regexp.MustCompile(`parent/dispatch-\S+`).FindString(a.CLI("job", "dispatch", "-detach", "parent"))
	a.AwaitAllocs(child, model.ClientRunning, 1)

	// The removal of another entry shows that the leader has seen the parent stop.
	a.CLI("job", "run", "-detach", gatewayJob(t, "witness", "witness", "shop"))
	a.CLI("job", "stop", "-detach", "parent")
	a.CLI("job", "stop", "-detach", "witness")
	m.awaitRemoval(t, "ingress-gateway/witness")
	harness.Contains(t, m.entry("ingress-gateway/door"), `"Name":"db"`)

	a.CLI("job", "stop", "-detach", child)
	m.awaitRemoval(t, "ingress-gateway/door")
}
