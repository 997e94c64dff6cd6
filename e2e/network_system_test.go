//go:build linux && system

package e2e

import (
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
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// servePage is a script that serves its job's name on the port "http".
const servePage = `echo $NOMAD_JOB_ID > local/index.html; exec busybox httpd -f -p $NOMAD_PORT_http -h local`

func awaitPage(t *testing.T, address, host, want string) {
	t.Helper()
	client := http.Client{Timeout: harness.Patience / 4, Transport: &http.Transport{DisableKeepAlives: true}}
	harness.Eventually(t, "the page at "+address, func() error {
		req := harness.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address, nil))(t)
		req.Host = host
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if body, _ := io.ReadAll(resp.Body); !strings.Contains(string(body), want) {
			return fmt.Errorf("it is %q, want %q", body, want)
		}
		return nil
	})
}

// inOwnNetwork reruns the test in a network namespace, where bridges and rules vanish with it.
// It reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	if os.Getenv("E2E_OWN_NETWORK") != "" {
		harness.Must(exec.Command("busybox", "ip", "link", "set", "lo", "up").Output())(t)
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "E2E_OWN_NETWORK=1", "NOMAD_BIN="+harness.Binary(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func TestBridgeMapsPortsAndCleansUp(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	a := harness.Solo(t)
	// Both listen on one port, which only separate namespaces allow.
	a.Submit(harness.Job{ID: "bridged", Count: 2, Script: servePage, Group: `
		network {
			mode = "bridge"
			port "http" { to = 8080 }
		}
		service {
			name     = "outer"
			provider = "nomad"
			port     = "http"
		}
		service {
			name         = "inner"
			provider     = "nomad"
			port         = "http"
			address_mode = "alloc"
		}`})
	a.AwaitAllocs("bridged", model.ClientRunning, 2)
	a.Restart(syscall.SIGKILL)
	for name, prefix := range map[string]string{"outer": "127.0.0.1:", "inner": "172.26.64."} {
		query := api.NewQuery[[]*model.ServiceRegistration](a.API, api.V1("service", name))
		for _, s := range harness.Await(t, name, query, func(all []*model.ServiceRegistration) bool { return len(all) == 2 }) {
			address := fmt.Sprint(s.Address, ":", s.Port)
			harness.Contains(t, address, prefix)
			awaitPage(t, address, "", "bridged")
		}
	}

	a.CLI("job", "stop", "-detach", "bridged")
	a.AwaitAllocs("bridged", model.ClientComplete, 2)
	rules := string(harness.Must(exec.Command("iptables", "-t", "nat", "-S").Output())(t))
	namespaces, _ := filepath.Glob(a.Dir + "/data/client/cni/netns/*")
	leases, _ := filepath.Glob(a.Dir + "/data/client/cni/leases/nomad/172.*")
	if strings.Contains(rules, "172.26.64.") || len(namespaces)+len(leases) > 0 {
		t.Errorf("left behind %v, %v and\n%s", namespaces, leases, rules)
	}
}

// This test stays in the Docker engine's network, which is private too.
func TestContainerSharesItsBridgeNamespaceWithAProcess(t *testing.T) {
	t.Parallel()
	image := os.Getenv("COMPAT_IMAGE")
	if image == "" {
		t.Fatal("run this test under .ci/with-docker")
	}
	a := harness.Start(t, harness.Config{Server: true, Client: true,
		HCL: fmt.Sprintf("plugin \"docker\" {\nconfig {\nendpoint = %q\ninfra_image = %q\n}\n}", os.Getenv("DOCKER_HOST"), image)})
	a.Submit(harness.Job{ID: "pair", Script: `until busybox wget -qO $OUT/page http://127.0.0.1:80; do sleep 0.1; done; exec sleep 600`, Group: `
		network {
			mode = "bridge"
		}
		task "web" {
			driver       = "docker"
			kill_timeout = "1s"
			config {
				image   = "` + image + `"
				command = "/bin/busybox"
				args    = ["httpd", "-f", "-h", "/local"]
			}
			template {
				data        = "from the container"
				destination = "local/index.html"
			}
		}`})
	a.AwaitOut("page", "from the container")
	a.CLI("job", "stop", "-detach", "pair")
	id := a.AwaitAllocs("pair", model.ClientComplete, 1)[0].ID
	if names := string(harness.Must(exec.Command("docker", "ps", "--all", "--format", "{{.Names}}").Output())(t)); strings.Contains(names, id) {
		t.Errorf("containers are left: %s", names)
	}
}

func TestTraefikRoutesToAService(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	a := harness.Solo(t)
	entry := harness.Loopback(harness.FreePort(t))
	traefik := exec.CommandContext(t.Context(), "traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entrypoints.web.address="+entry, "--providers.providersThrottleDuration=100ms",
		"--providers.nomad.endpoint.address="+a.URL, "--providers.nomad.exposedByDefault=false", "--providers.nomad.refreshInterval=200ms")
	if err := traefik.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = traefik.Wait() }) // the test's context has killed it

	a.Submit(harness.Job{ID: "shop", Script: servePage, Group: `
		network {
			port "http" {}
		}
		service {
			name     = "shop"
			provider = "nomad"
			port     = "http"
			tags     = ["traefik.enable=true", "traefik.http.routers.shop.rule=Host(` + "`shop.test`" + `)"]
		}`})
	awaitPage(t, entry, "shop.test", "shop")
	a.CLI("job", "stop", "-detach", "shop")
	awaitPage(t, entry, "shop.test", "404 page not found")
}
