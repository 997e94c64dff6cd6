//go:build linux && system

// Package clouds tests auto-join and cloud attributes against mocks of the clouds' documented APIs.
package clouds

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
)

// isolate leaves only loopback, and sends names to the DNS server that a test starts there.
const isolate = `ip link set lo up
conf=$(mktemp); echo 'nameserver 127.0.0.1' >"$conf"; chmod 644 "$conf"; mount --bind "$conf" /etc/resolv.conf; rm "$conf"
exec "$@"`

// TestMain runs the tests again in network and mount namespaces of their own, and without the
// caller's credentials, so that not even a mistake can reach a real cloud.
func TestMain(m *testing.M) {
	const inside = "CLOUDS_ISOLATED"
	if os.Getenv(inside) != "" {
		harness.Main(m)
		return
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		prefix, _, _ := strings.Cut(entry, "_")
		return slices.Contains([]string{"AWS", "ARM", "AZURE", "GCE", "GOOGLE"}, prefix)
	})
	cmd := exec.Command("unshare", append([]string{"--net", "--mount", "sh", "-ec", isolate, "sh"}, os.Args...)...)
	cmd.Env = append(env, inside+"=1", "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// lookup is a query, the environment to run it in, and what must come of it.
type lookup struct {
	query string
	env   []string
	// found are the addresses, in order and with spaces between them.
	found, err string
	// asksInstance says that the query cannot do without the metadata service.
	asksInstance bool
}

// runLookups checks each, and that no error holds a secret. Every secret of the mocks has "hush" in it.
func runLookups(t *testing.T, lookups map[string]lookup) {
	for name, l := range lookups {
		t.Run(name, func(t *testing.T) {
			instance := startMetadata(t)
			for _, entry := range append(instance.env(), l.env...) {
				name, value, _ := strings.Cut(entry, "=")
				t.Setenv(name, value)
			}
			addrs, err := autojoin.List{l.query}.Resolve(t.Context())
			if got := strings.Join(addrs, " "); got != l.found {
				t.Errorf("found %q, want %q", got, l.found)
			}
			if (err == nil) != (l.err == "") || err != nil && (!strings.Contains(err.Error(), l.err) || strings.Contains(err.Error(), "hush")) {
				t.Errorf("error %v; want %q and no secret", err, l.err)
			}
			if asked := instance.calls.Load() > 0; asked != l.asksInstance {
				t.Errorf("asked the metadata service: %v, want %v", asked, l.asksInstance)
			}
		})
	}
}
