//go:build linux && system

package e2e

import (
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// signInByLink returns a script that follows the link of "nomad ui" and confirms it. It ends in a curl command.
func signInByLink(job string) string {
	return `form=$(curl -sSfL -o offer -w '%{url_effective}' "$(nomad ui -show-url -authenticate ` + job + ` | grep -o 'http.*')" | sed 's/ott=[^&]*//')
curl -sSfL -c jar -d "one-time=$(sed -n 's/.*name="one-time" value="\([^"]*\).*/\1/p' offer)" "$form"`
}

func TestThePackagedAgentAnswersAllOfLocalhost(t *testing.T) {
	t.Parallel()
	l := startLab(t)
	addresses := []string{"127.0.0.1"}
	if strings.Contains(l.does("root", "ip address show lo"), "::1") {
		addresses = append(addresses, "[::1]")
	}
	for _, address := range addresses {
		harness.Contains(t, l.does("ada", "curl -sSg http://"+address+":4646/v1/jobs"), "Permission denied")
	}
}

func TestABrowsersSessionEndsWithThePackagedAgent(t *testing.T) {
	t.Parallel()
	const agent = "/run/bin/nomad agent -config /run/etc >/run/agent.log 2>&1 &"
	l := startMachine(t, strings.Replace(labSetUp, agent, agent+" echo $! >/run/agent.pid; sleep infinity &", 1))
	signIn := signInByLink("") + ` -o /dev/null -w '%{url_effective}' >page`
	const visit = `curl -sS -b jar -o /dev/null -w '%{http_code} %{redirect_url}' "$(sed 's,\(~[^/]*/\).*,\1jobs,' page)"`
	l.does("ada", signIn)
	harness.Contains(t, l.does("ada", visit), "200")

	l.does("root", "kill $(cat /run/agent.pid)")
	l.eventually("root", "! grep -s '^State:.[^Z]' /proc/$(cat /run/agent.pid)/status")
	l.does("root", agent)
	l.eventually("root", "nomad node status")
	harness.Contains(t, l.does("ada", visit), "303", "/sign-in")

	l.does("ada", signIn)
	harness.Contains(t, l.does("ada", visit), "200")
}
