//go:build linux && system

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// person runs the CLI with a home of their own, and no token in the environment.
type person struct {
	t     *testing.T
	agent *harness.Agent
	home  string
}

func (p person) command(args ...string) *exec.Cmd {
	cmd := p.agent.Command(args...)
	cmd.Env = append(cmd.Env, "NOMAD_TOKEN=", "HOME="+p.home)
	return cmd
}

func (p person) run(code int, args ...string) string {
	p.t.Helper()
	return harness.Finish(p.t, p.command(args...)).Exits(code)
}

// logIn plays the browser. One on another machine cannot come back, so its last address is pasted.
// So is that of the web UI, where a login without a callback ends.
func (p person) logIn(callback string, otherMachine bool) (output string, code int) {
	p.t.Helper()
	cmd := p.command("login", "-no-browser", "-oidc-callback-addr", callback)
	keyboard, screen := harness.Must(cmd.StdinPipe())(p.t), bufio.NewReader(harness.Must(cmd.StderrPipe())(p.t))
	var printed strings.Builder
	cmd.Stdout = &printed
	harness.Must(0, cmd.Start())(p.t)
	address := ""
	for !strings.HasPrefix(address, "http") {
		address = strings.TrimSpace(harness.Must(screen.ReadString('\n'))(p.t))
	}
	browser := new(http.Client)
	if otherMachine {
		browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	reply := harness.Must(browser.Get(address))(p.t)
	defer reply.Body.Close()
	if otherMachine {
		fmt.Fprintf(keyboard, "nonsense\n %s\r\n", reply.Header.Get("Location"))
	} else if callback == "" {
		harness.Contains(p.t, string(harness.Must(io.ReadAll(reply.Body))(p.t)), "into that terminal")
		fmt.Fprintln(keyboard, reply.Request.URL)
	}
	notes := harness.Must(io.ReadAll(screen))(p.t)
	_ = cmd.Wait() // the caller judges the code
	return printed.String() + string(notes), cmd.ProcessState.ExitCode()
}

// hostJob writes a job whose task says whom it runs as.
func hostJob(t *testing.T, id, inTask string) string {
	return harness.WriteFile(t, "job.hcl", fmt.Sprintf(`job %q {
  group "g" {
    task "t" {
      driver = "host"
      config {
        command  = "sh"
        args     = ["-c", "echo I am $(id -un); exec sleep 600"]
        work_dir = "/"
      }
      %s
    }
  }
}`, id, inTask))
}

func TestTwoUsersOfAnIdentityProvider(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "acl { enabled = true }", ClientHCL: harness.SystemAccounts})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	callback := harness.Loopback(harness.FreePort(t))
	provider := a.UseProvider("http://" + callback + "/oidc/callback")
	if shown := a.CLI("acl", "auth-method", "info", "campus"); strings.Contains(shown, provider.ClientSecret) {
		t.Errorf("the client secret is shown:\n%s", shown)
	}
	a.CLI("acl", "auth-method", "update", "-max-token-ttl", "2h", "campus") // which must keep it

	ada, bob, eve := person{t, a, t.TempDir()}, person{t, a, t.TempDir()}, person{t, a, t.TempDir()}
	provider.Expect("ada", "daemon", "lab")
	output, _ := ada.logIn(callback, false)
	harness.Contains(t, output, "User = ada@lab.example", "Account = daemon")
	provider.Expect("bob", "bin", "lab")
	output, _ = bob.logIn(callback, true)
	harness.Contains(t, output, "not where this login ends", "User = bob@lab.example")
	provider.Expect("eve", "sys", "visitors")
	if output, code := eve.logIn(callback, false); code != 1 || !strings.Contains(output, "no binding rule") {
		t.Errorf("a stranger's login ended with %d:\n%s", code, output)
	}
	saved := harness.Must(filepath.Glob(filepath.Join(ada.home, ".config/nomad/tokens/*")))(t)
	if len(saved) != 1 || harness.Must(os.Stat(saved[0]))(t).Mode().Perm() != 0o600 {
		t.Errorf("the saved tokens are %q; want one, of mode 0600", saved)
	}

	ada.run(0, "job", "run", "-detach", hostJob(t, "train", ""))
	alloc := a.AwaitAllocs("train", "running", 1)[0].ID
	harness.Contains(t, ada.run(0, "alloc", "exec", alloc, "id", "-un"), "daemon")
	harness.Contains(t, ada.run(0, "alloc", "logs", alloc), "I am daemon")
	harness.Contains(t, bob.run(0, "job", "status"), "train", "ada@lab.example")
	harness.Contains(t, bob.run(1, "job", "run", hostJob(t, "train", "")), "belongs to ada@lab.example")
	harness.Contains(t, bob.run(1, "job", "stop", "train"), "belongs to ada@lab.example")
	harness.Contains(t, bob.run(1, "job", "run", hostJob(t, "other", `user = "daemon"`)), "cannot run as")
	bob.run(1, "alloc", "logs", alloc)
	bob.run(1, "alloc", "exec", alloc, "id")
	a.CLI("job", "stop", "-detach", "train")

	audit := string(harness.Must(os.ReadFile(filepath.Join(a.Dir, "data/audit/audit.log")))(t))
	harness.Contains(t, audit, `"job":"train"`, `"user":"ada@lab.example"`, `belongs to ada@lab.example`, `/exec"`, `"method":"DELETE"`)
	secret := strings.TrimSpace(ada.run(0, "acl", "token", "self", "-t", "{{.SecretID}}"))
	if strings.Contains(audit+a.Log(), secret) || strings.Contains(audit+a.Log(), provider.ClientSecret) {
		t.Error("a secret was logged")
	}
	for events, err := range api.Stream[map[string]any](t.Context(), a.API, api.V1("event", "stream").With("topic", "Job")) {
		harness.Contains(t, fmt.Sprint(harness.Must(events, err)(t)), "User:ada@lab.example")
		break
	}

	ada.run(0, "logout")
	harness.Contains(t, ada.run(0, "whoami"), "only the public routes")
	harness.Contains(t, a.Fails(1, "whoami", "-token", secret), "ACL token not found")
}

func TestALoginNeedsNoRedirectThatAnotherAccountCouldListenOn(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: "acl { enabled = true }"})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	provider := a.UseProvider(a.URL + "/ui/settings/tokens")
	ada, bob := person{t, a, t.TempDir()}, person{t, a, t.TempDir()}
	harness.Contains(t, bob.run(1, "login", "-no-browser", "-oidc-callback-addr", "localhost:4649"), "not in the AllowedRedirectURIs")
	provider.Expect("ada", "ada", "lab")
	output, _ := ada.logIn("", false)
	harness.Contains(t, output, "User = ada@lab.example")
}

func TestLoginNodesAreBelievedOnlyOnTheServersSay(t *testing.T) {
	t.Parallel()
	keys := t.TempDir()
	for _, line := range []string{"ca create", "cert create -server", "cert create -client -additional-dnsname login.lab.example"} {
		cmd := exec.Command(harness.Binary(t), append([]string{"tls"}, strings.Fields(line)...)...)
		cmd.Dir = keys
		harness.Finish(t, cmd).Exits(0)
	}
	start := func(role string, config harness.Config) *harness.Agent {
		a := harness.New(t, config)
		a.HCL = fmt.Sprintf("socket_path = \"%s/run/api.sock\"\nacl { enabled = true }\ntls {\nrpc = true\nverify_server_hostname = true\n"+
			"ca_file = \"%[2]s/nomad-agent-ca.pem\"\ncert_file = \"%[2]s/global-%[3]s-nomad.pem\"\nkey_file = \"%[2]s/global-%[3]s-nomad-key.pem\"\n}", a.Dir, keys, role)
		a.Launch()
		a.AwaitReady()
		return a
	}
	server := start("server", harness.Config{Server: true})
	login := start("client", harness.Config{Client: true, Join: []*harness.Agent{server}})
	// This one has a certificate without the login nodes' name.
	compute := start("server", harness.Config{Client: true, Join: []*harness.Agent{server}, ClientHCL: "meta { login = \"true\" }\n" + harness.SystemAccounts})
	// The CLI is opened through /proc, since its folder may be closed to the account.
	binary := harness.Must(os.Open(harness.Binary(t)))(t)
	defer binary.Close()
	on := func(a *harness.Agent, uid uint32, args ...string) harness.Result {
		cmd := a.Command(args...)
		cmd.Path, cmd.ExtraFiles = "/proc/self/fd/3", []*os.File{binary}
		cmd.Env = append(cmd.Env, "NOMAD_TOKEN=", "NOMAD_ADDR=unix://"+a.Dir+"/run/api.sock")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		return harness.Finish(t, cmd)
	}
	const root, daemon = 0, 1
	harness.Contains(t, server.Fails(1, "acl", "bootstrap"), "only root")
	harness.Contains(t, on(login, root, "acl", "bootstrap").Exits(1), "only root")
	token := strings.TrimSpace(on(server, root, "acl", "bootstrap", "-t", "{{.SecretID}}").Exits(0))
	server.UseToken(token)
	compute.UseToken(token)
	known := func(a *harness.Agent, uid uint32) string {
		return strings.TrimSpace(on(a, uid, "whoami", "-t", "{{.User}}").Exits(0))
	}
	expect := func(when string, want ...string) {
		t.Helper()
		if got := []string{known(login, daemon), known(compute, daemon), known(login, root)}; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Errorf("%s: daemon on the two nodes, and root on the first, are %q, want %q", when, got, want)
		}
	}
	expect("without a method", "", "", "")

	server.CLI("acl", "policy", "apply", "lab", harness.WriteFile(t, "lab.hcl", `namespace "default" { policy = "own" }`))
	server.CLI("acl", "auth-method", "create", "-name", "lab", "-type", "unix", "-config", `{"TrustedCertificateNames": ["login.lab.example"]}`)
	server.CLI("acl", "binding-rule", "create", "-auth-method", "lab", "-selector", "daemon in list.groups", "-bind-type", "policy", "-bind-name", "lab")
	expect("by certificate", "daemon", "", "")

	// The job runs on one of the nodes, and is entered from the login node whichever that is.
	file := filepath.Join(login.Dir, "job.hcl")
	pinned := fmt.Sprintf("constraint {\nattribute = \"${node.unique.name}\"\nvalue = %q\n}", compute.Name)
	harness.Must(0, os.WriteFile(file, harness.Must(os.ReadFile(hostJob(t, "train", pinned)))(t), 0o644))(t)
	on(login, daemon, "job", "run", "-detach", file).Exits(0)
	alloc := server.AwaitAllocs("train", "running", 1)[0].ID
	harness.Contains(t, on(login, daemon, "alloc", "exec", alloc, "id", "-un").Exits(0), "daemon")
	harness.Contains(t, on(compute, daemon, "operator", "api", "/v1/client/fs/ls/"+alloc).Exits(1), "Permission denied")

	server.CLI("acl", "auth-method", "update", "-config", fmt.Sprintf(`{"TrustedNodeIDs": [%q]}`, compute.NodeID()), "lab")
	expect("by ID", "", "daemon", "")
	on(compute, daemon, "operator", "api", "/v1/client/fs/ls/"+alloc).Exits(0)
}

func TestWithoutTLSNoAgentTakesAnothersWordForAUser(t *testing.T) {
	t.Parallel()
	start := func(config harness.Config) *harness.Agent {
		a := harness.New(t, config)
		a.HCL = fmt.Sprintf("socket_path = \"%s/api.sock\"\nacl { enabled = true }", a.Dir)
		a.Launch()
		a.AwaitReady()
		return a
	}
	server := start(harness.Config{Server: true})
	node := start(harness.Config{Client: true, Join: []*harness.Agent{server}})
	asRoot := func(args ...string) harness.Result {
		cmd := server.Command(args...)
		cmd.Env = append(cmd.Env, "NOMAD_TOKEN=", "NOMAD_ADDR=unix://"+server.Dir+"/api.sock")
		return harness.Finish(t, cmd)
	}
	harness.Contains(t, server.Log(), "other agents do not believe who is on socket_path")
	token := strings.TrimSpace(asRoot("acl", "bootstrap", "-t", "{{.SecretID}}").Exits(0))
	node.UseToken(token)
	stats := "/v1/client/stats?node_id=" + node.NodeID()
	harness.Contains(t, asRoot("operator", "api", stats).Exits(1), "Permission denied", "set up tls.rpc, or give a token")
	asRoot("operator", "api", "-token", token, stats).Exits(0)

	t.Log("a sign-in link leads to this agent, and not to whoever has the usual port")
	harness.Contains(t, asRoot("ui", "-authenticate", "-show-url").Exits(0), server.URL+"/ui/?ott=")
}
