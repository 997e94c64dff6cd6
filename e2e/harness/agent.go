//go:build linux

package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// Config describes an agent. A client has 4000 MHz, 4096 MB and raw_exec.
type Config struct {
	Server, Client     bool
	Region, Datacenter string
	// BootstrapExpect is 1 unless it is set.
	BootstrapExpect int
	// Join lists the servers that the agent joins or calls.
	Join []*Agent
	// HCL, ServerHCL and ClientHCL are added at the top level and in those blocks.
	HCL, ServerHCL, ClientHCL string
	// TLS, with a CACert, makes the harness speak https.
	TLS api.TLSConfig
	// LogLevel is debug unless it is set.
	LogLevel string
	// Env is added to the agent's environment.
	Env []string
	// Netns is the path of a network namespace for the agent, and IP its address there.
	Netns, IP string
	// Interface has the address that tasks get. It is lo unless it is set.
	Interface string
	// AsShipped leaves out the race detector that GOFLAGS may ask for, for tests that bound memory.
	AsShipped bool
	// Binary, if it is set, is run as the agent in place of the one under test.
	Binary string
	// Sockets are passed to the agent as systemd passes those of a socket unit.
	Sockets []*os.File
}

// Agent is a running agent. Changes to its Config take effect with [Agent.Launch].
type Agent struct {
	Config
	// API and the CLI call this agent. See [Agent.UseToken].
	API                         *api.Client
	Name, URL                   string
	HTTPPort, RPCPort, SerfPort int
	// Dir holds agent.hcl, agent.log, data/, and out/ for tasks to write to.
	Dir string

	t      testing.TB
	token  string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Solo starts an agent that is both server and client, and waits until it is ready.
func Solo(t testing.TB) *Agent {
	t.Helper()
	return Start(t, Config{Server: true, Client: true})
}

// Start starts an agent and waits until it is ready.
func Start(t testing.TB, config Config) *Agent {
	t.Helper()
	a := New(t, config)
	a.Launch()
	a.AwaitReady()
	return a
}

// New gives an agent its folder and ports, and does not start it.
func New(t testing.TB, config Config) *Agent {
	t.Helper()
	a := &Agent{Config: config, t: t, Dir: Must(os.MkdirTemp(root, "a"))(t)}
	a.HTTPPort, a.RPCPort, a.SerfPort = FreePort(t), FreePort(t), FreePort(t)
	a.Name, a.URL = fmt.Sprint("agent-", a.HTTPPort), "http://"+a.address(a.HTTPPort)
	if config.TLS.CACert != "" {
		a.URL = "https://" + a.address(a.HTTPPort)
	}
	a.API = Must(api.New(api.Config{Address: a.URL, TLS: config.TLS}))(t)
	if err := errors.Join(os.Chmod(a.Dir, 0o755), os.Mkdir(a.Out(""), 0), os.Chmod(a.Out(""), 0o777)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.cleanUp)
	return a
}

// UseToken makes API and the CLI send an ACL token from now on.
func (a *Agent) UseToken(secret string) { a.token, a.API = secret, a.API.WithToken(secret) }

// Pid returns the ID of the agent's process.
func (a *Agent) Pid() int { return a.cmd.Process.Pid }

// Out returns the path of a file in the folder that a [Job]'s tasks know as $OUT.
func (a *Agent) Out(name string) string { return filepath.Join(a.Dir, "out", name) }

func (a *Agent) ip() string { return cmp.Or(a.IP, "127.0.0.1") }

func (a *Agent) address(port int) string { return fmt.Sprint(a.ip(), ":", port) }

// Ended reports whether the agent's process has.
func (a *Agent) Ended() bool {
	select {
	case <-a.exited:
		return true
	default:
		return false
	}
}

func (a *Agent) configText() string {
	var serf, rpc []string
	for _, server := range a.Join {
		serf = append(serf, fmt.Sprintf("%q", server.address(server.SerfPort)))
		if !a.Server || server.Region == a.Region { // a server may join another region, but its client may not
			rpc = append(rpc, fmt.Sprintf("%q", server.address(server.RPCPort)))
		}
	}
	text := fmt.Sprintf(`name = %q
region = %q
datacenter = %q
data_dir = %q
bind_addr = %q
log_level = %q
ports {
  http = %d
  rpc = %d
  serf = %d
}
advertise {
  http = %q
  rpc = %q
  serf = %q
}
%s
`, a.Name, cmp.Or(a.Region, model.DefaultRegion), cmp.Or(a.Datacenter, "dc1"), filepath.Join(a.Dir, "data"),
		a.ip(), cmp.Or(a.LogLevel, "debug"), a.HTTPPort, a.RPCPort, a.SerfPort, a.ip(), a.ip(), a.ip(), a.HCL)
	if a.Server {
		join := ""
		if len(serf) > 0 {
			join = fmt.Sprintf("server_join {\n retry_join = [%s]\n retry_interval = \"100ms\"\n}", strings.Join(serf, ","))
		}
		text += fmt.Sprintf("server {\nenabled = true\nbootstrap_expect = %d\n%s\n%s\n}\n", cmp.Or(a.BootstrapExpect, 1), join, a.ServerHCL)
	}
	if a.Client {
		text += fmt.Sprintf(`client {
  enabled = true
  servers = [%s]
  network_interface = %q
  cpu_total_compute = 4000
  memory_total_mb = 4096
  cgroup_parent = %q
%s
}
plugin "raw_exec" {
  config { enabled = true }
}
`, strings.Join(rpc, ","), cmp.Or(a.Interface, "lo"), a.cgroup(), a.ClientHCL)
	}
	return text
}

// WriteConfig writes agent.hcl from Config, and returns its path.
func (a *Agent) WriteConfig() string {
	path := filepath.Join(a.Dir, "agent.hcl")
	if err := os.WriteFile(path, []byte(a.configText()), 0o644); err != nil {
		a.t.Fatal(err)
	}
	return path
}

// Launch starts the agent's process, for the first time or after [Agent.Stop].
func (a *Agent) Launch() {
	a.t.Helper()
	log := Must(os.OpenFile(filepath.Join(a.Dir, "agent.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))(a.t)
	defer log.Close()
	cmd, exited := exec.Command(a.binary(), "agent", "-config", a.WriteConfig()), make(chan struct{})
	if len(a.Sockets) > 0 {
		announce := fmt.Sprintf(`LISTEN_PID=$$ LISTEN_FDS=%d exec "$@"`, len(a.Sockets))
		cmd = exec.Command("sh", append([]string{"-c", announce, "sh"}, cmd.Args...)...)
	}
	if a.Netns != "" {
		cmd = exec.Command("nsenter", append([]string{"--net=" + a.Netns}, cmd.Args...)...)
	}
	cmd.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + a.Dir, "E2E_OWNER=" + a.Dir + "/", RaceOptions}, a.Env)
	cmd.Env = append(cmd.Env, "PLUGIN_UNIX_SOCKET_DIR="+a.Dir) // a killed agent cannot remove its plugins' sockets
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = a.Sockets
	if err := cmd.Start(); err != nil {
		a.t.Fatal(err)
	}
	a.cmd, a.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // tests end agents in every way
	}()
}

func (a *Agent) binary() string {
	a.t.Helper()
	switch {
	case a.Binary != "":
		return a.Binary
	case a.AsShipped:
		return Must(buildAsShipped())(a.t)
	default:
		return Binary(a.t)
	}
}

// AwaitReady waits until the agent knows a leader and, as a client, takes work.
// With ACLs on and no token yet, it cannot see the node and does not wait for it.
func (a *Agent) AwaitReady() {
	a.t.Helper()
	Eventually(a.t, a.Name+" to know a leader", func() error {
		if a.Ended() {
			a.t.Fatalf("%s ended: %v", a.Name, a.cmd.ProcessState)
		}
		leader, err := api.NewQuery[string](a.API, api.V1("status", "leader")).Get(a.t.Context())
		if err == nil && leader == "" {
			return errors.New("there is none")
		}
		return err
	})
	if !a.Client {
		return
	}
	if _, err := a.nodes().Get(a.t.Context()); !errors.Is(err, api.ErrPermission) {
		a.NodeID()
	}
}

func (a *Agent) nodes() api.Query[[]*model.Node] {
	return api.NewQuery[[]*model.Node](a.API, api.V1("nodes"))
}

// NodeID waits until the agent's node is ready, and returns its ID.
func (a *Agent) NodeID() (id string) {
	a.t.Helper()
	Await(a.t, a.Name+" to be ready", a.nodes(), func(nodes []*model.Node) bool {
		return slices.ContainsFunc(nodes, func(n *model.Node) bool {
			id = n.ID
			return n.Name == a.Name && n.Status == model.NodeReady
		})
	})
	return id
}

// Signal sends the agent a signal.
func (a *Agent) Signal(signal syscall.Signal) {
	if err := a.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		a.t.Error(err)
	}
}

// Stop sends a signal and waits for the agent to end. Its tasks run on.
func (a *Agent) Stop(signal syscall.Signal) {
	a.t.Helper()
	a.Signal(signal)
	select {
	case <-a.exited:
	case <-time.After(Patience):
		a.t.Fatalf("%s outlived %v", a.Name, signal)
	}
}

// Restart stops the agent with a signal, starts it again and waits until it is ready.
func (a *Agent) Restart(signal syscall.Signal) {
	a.t.Helper()
	a.Stop(signal)
	a.Launch()
	a.AwaitReady()
}

// Log returns all that the agent has printed.
func (a *Agent) Log() string {
	return string(Must(os.ReadFile(filepath.Join(a.Dir, "agent.log")))(a.t))
}
