//go:build linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestConfigValidateFailsWhatStopsTheAgent(t *testing.T) {
	t.Parallel()
	a := harness.New(t, harness.Config{})
	junk := harness.WriteFile(t, "junk", "not a certificate")
	for _, c := range []struct {
		settings, cause string
		// mayPass is set for what may be otherwise by the time that the agent starts.
		mayPass bool
	}{
		{settings: `tls { http = true, cert_file = "/missing.pem", key_file = "/missing.pem" }`, cause: "/missing.pem"},
		{settings: fmt.Sprintf(`tls { http = true, cert_file = %q, key_file = %[1]q }`, junk), cause: "PEM"},
		{settings: `vault { enabled = true, address = "https://127.0.0.1:1", ca_file = "/missing.pem" }`, cause: "/missing.pem"},
		{settings: `vault { enabled = true, name = "other" }`, cause: `"other" is enabled, and has no address`},
		{settings: `consul { address = "127.0.0.1:1", ssl = true, ca_file = "/missing.pem" }`, cause: "/missing.pem"},
		{settings: `consul { address = "{{ nonsense }}" }`, cause: "consul.address"},
		{settings: `plugin "docker" { config { tls { ca = "/missing.pem" } } }`, cause: "/missing.pem"},
		{settings: `bind_addr = "203.0.113.7"`, cause: "cannot assign requested address"},
		{settings: `bind_addr = "127.0.0.1:4646"`, cause: "bind address"},
		{settings: `advertise { http = "0.0.0.0" }`, cause: "no one can dial"},
		{settings: `client { network_interface = "missing0" }`, cause: "network_interface"},
		{settings: fmt.Sprintf(`data_dir = %q`, junk), cause: "data_dir"},
		{settings: fmt.Sprintf(`plugin_dir = %q`, junk), cause: "plugin_dir"},
		{settings: fmt.Sprintf(`socket_path = %q`, junk), cause: "is not a socket"},
		{settings: fmt.Sprintf(`log_file = "%s/log"`, junk), cause: "log_file"},
		{settings: "enable_syslog = true\nsyslog_facility = \"LOCAL9\"", cause: "syslog_facility"},
		{settings: `client { host_volume "v" { path = "/missing" } }`, cause: "host_volume", mayPass: true},
		{settings: `tls { http = true, cert_file = "missing.pem", key_file = "missing.pem" }`, cause: "missing.pem", mayPass: true},
	} {
		file := harness.WriteFile(t, "agent.hcl", fmt.Sprintf("data_dir = %q\nbind_addr = \"127.0.0.1\"\nports { http = %d }\nclient { enabled = true }\n%s",
			t.TempDir(), harness.FreePort(t), c.settings))
		if harness.Contains(t, a.Fails(1, "config", "validate", "-machine=this", file), c.cause); t.Failed() {
			t.Fatalf("with %s", c.settings) // an agent might start, and never end
		}
		a.Fails(1, "agent", "-config", file)
		code := 1
		if c.mayPass {
			code = 0
		}
		harness.Contains(t, a.Try("", "config", "validate", file).Exits(code), c.cause)
		a.CLI("config", "validate", "-machine=other", file)
	}
}
