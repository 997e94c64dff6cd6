//go:build linux && system

// Package mesh tests Consul's service mesh: with a real Consul, against a real Nomad, and with a mock for gateways.
package mesh

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// hubIP is the test's own address on the bridge that joins its machines. There is no route beyond it.
const hubIP = "10.78.0.254"

// TestMain runs the tests again in network and mount namespaces of their own, so
// that no link, rule or mount is seen by the machine or outlasts them.
func TestMain(m *testing.M) {
	const inside = "MESH_ISOLATED"
	if os.Getenv(inside) != "" {
		harness.Main(m)
		return
	}
	const setUp = "ip link set lo up; ip link add hub type bridge; ip addr add " + hubIP + `/24 dev hub; ip link set hub up
		mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib; exec "$@"`
	cmd := exec.Command("unshare", append([]string{"--net", "--mount", "sh", "-ec", setUp, "sh"}, os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func shell(t *testing.T, format string, args ...any) {
	t.Helper()
	if output, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", fmt.Sprintf(format, args...), err, output)
	}
}

// newMachine returns a network namespace on the hub, and its address. Each has its own number.
func newMachine(t *testing.T, number int) (netns, ip string) {
	netns, ip = harness.WriteFile(t, "netns", ""), fmt.Sprint("10.78.0.", number)
	shell(t, "unshare --net=%s true", netns)
	t.Cleanup(func() { shell(t, "ip link del port%d; umount %s", number, netns) })
	shell(t, "ip link add port%d type veth peer name eth0 netns %s; ip link set port%[1]d master hub up", number, netns)
	shell(t, "nsenter --net=%s sh -ec 'ip link set lo up; ip addr add %s/24 dev eth0; ip link set eth0 up'", netns, ip)
	return netns, ip
}

// runConsul runs a Consul agent until the test ends, in netns unless that is empty.
func runConsul(t *testing.T, netns, config string) {
	dir := t.TempDir()
	args := []string{"consul", "agent", "-data-dir", dir, "-hcl", "disable_update_check = true\nlog_level = \"warn\"\n" + config}
	if netns != "" {
		args = append([]string{"nsenter", "--net=" + netns}, args...)
	}
	log := harness.Must(os.Create(filepath.Join(dir, "log")))(t)
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}, log, log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test has killed it
		if said, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("Consul said:\n%s", said[max(0, len(said)-2000):])
		}
	})
}

// consulMaster is the test's own token, which matters only to a Consul with ACLs.
const consulMaster = "11111111-2222-3333-4444-555555555555"

// consulServer is a real Consul server, whose API is on loopback.
type consulServer struct {
	*consulapi.Client
	address, gossip string
}

func startConsulServer(t *testing.T, config string) consulServer {
	http, gossip := harness.FreePort(t), harness.FreePort(t)
	runConsul(t, "", fmt.Sprintf(`server = true
		bootstrap = true
		bind_addr = %q
		connect { enabled = true }
		performance { raft_multiplier = 1 }
		ports { http = %d, serf_lan = %d, server = %d, grpc = %d, serf_wan = -1, dns = -1 }
		%s`, hubIP, http, gossip, harness.FreePort(t), harness.FreePort(t), config))
	c := consulServer{address: harness.Loopback(http), gossip: fmt.Sprint(hubIP, ":", gossip)}
	c.Client = harness.Must(consulapi.NewClient(&consulapi.Config{Address: c.address, Scheme: "http", Token: consulMaster}))(t)
	harness.Eventually(t, "Consul to have a leader", func() error {
		_, err := c.KV().Put(&consulapi.KVPair{Key: "up"}, nil)
		return err
	})
	return c
}

func consulBlock(address, token string) string {
	return fmt.Sprintf("consul {\naddress = %q\ntoken = %q\nauto_advertise = false\nserver_auto_join = false\nclient_auto_join = false\n}\n", address, token)
}

func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// awaitFile waits until a file exists and holds something, and returns that.
func awaitFile(t *testing.T, path string) (text string) {
	t.Helper()
	harness.Eventually(t, path, func() error {
		data, err := os.ReadFile(path)
		text = string(data)
		return errors.Join(err, expect(text != "", "it is empty"))
	})
	return text
}
