//go:build linux

package web

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// openTerminal opens the socket of a terminal's page. Its reader returns all that arrives up to a text.
func openTerminal(t *testing.T, v *harness.Visitor, address string) (socket *websocket.Conn, readUntil func(string) string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	socket, _, err := websocket.Dial(ctx, v.Root+address, &websocket.DialOptions{HTTPClient: v.Client})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.CloseNow() })
	return socket, func(want string) (seen string) {
		t.Helper()
		for !strings.Contains(seen, want) {
			_, data, err := socket.Read(ctx)
			if err != nil {
				t.Fatalf("waiting for %q after %q: %v", want, seen, err)
			}
			seen += string(data)
		}
		return seen
	}
}

func TestATerminalRunsCommandsAndActionsForThoseWhoMay(t *testing.T) {
	t.Parallel()
	a, admin := startGuarded(t, harness.Config{})
	node := harness.Start(t, harness.Config{Client: true, Join: []*harness.Agent{a}, HCL: "acl { enabled = true }"})
	a.Submit(harness.Job{ID: "web", Task: fmt.Sprintf("action \"greet\" {\n command = \"/bin/echo\"\n args = [\"hello\", %q]\n}", strings.ReplaceAll(harness.Markup, `"`, ""))})
	alloc := "allocations/" + a.AwaitAllocs("web", model.ClientRunning, 1)[0].ID
	secret := tokenFor(t, a, "ada", "", `namespace "default" { capabilities = ["read-job", "list-jobs", "alloc-exec", "alloc-node-exec"] }`)
	v := visitWith(t, a, secret) // at the server, which relays to the node

	leadsTo(t, v, "exec/web@default/app/main", alloc+"/exec?task=main")
	for _, path := range []string{"jobs/web/actions", alloc + "/exec?action=greet"} {
		harness.Contains(t, v.Text(path, "main"), harness.Markup[1:])
		mustLack(t, v.Page(path), "<img src=x")
	}
	v.See("jobs/web/actions", alloc+"/exec?action=greet&amp;task=main")
	_, read := openTerminal(t, v, addressIn(t, v.Page(alloc+"/exec?action=greet"), "terminal", "data-socket"))
	harness.Contains(t, read("exit code 0"), "hello '><img")

	address := addressIn(t, v.Page(alloc+"/exec"), "terminal", "data-socket")
	_, read = openTerminal(t, v, address+"&command=echo+%22a++b%22%3B+exit+4")
	harness.Contains(t, read("exit code 4"), "a  b")

	a.Submit(harness.Job{ID: "shell", Task: `terminal {
		command = ["/bin/sh", "-c", "echo joined; exit 5"]
		grace   = "10m"
	}`})
	shell := "allocations/" + a.AwaitAllocs("shell", model.ClientRunning, 1)[0].ID + "/exec"
	v.See(shell, "attach=true")
	_, read = openTerminal(t, v, addressIn(t, v.Page(shell+"?attach=true"), "terminal", "data-socket"))
	harness.Contains(t, read("exit code 5"), "joined")

	address += "&command=/bin/sh"
	reader := visitWith(t, a, tokenFor(t, a, "bob", "", `namespace "default" { policy = "read" }`))
	reader.Ask(http.StatusForbidden, alloc+"/exec", nil)
	_, read = openTerminal(t, reader, address)
	read("Permission denied")
	foreign := &websocket.DialOptions{HTTPClient: v.Client, HTTPHeader: http.Header{"Origin": {"http://elsewhere.example"}}}
	if _, reply, err := websocket.Dial(t.Context(), v.Root+address, foreign); err == nil || reply.StatusCode != http.StatusForbidden {
		t.Errorf("another site's socket was not refused: %v", err)
	}

	// A shell gets its size and its keys, and ends with the session.
	socket, read := openTerminal(t, v, address)
	harness.Must(0, socket.Write(t.Context(), websocket.MessageText, []byte(`{"height": 31, "width": 97}`)))(t)
	harness.Must(0, socket.Write(t.Context(), websocket.MessageBinary, []byte("until [ \"$(stty size)\" = '31 97' ]; do sleep 0.05; done; echo $((6*7))!; exec sleep 4321\n")))(t)
	read("42!")
	v.Post("sign-out")
	read("Your session has ended")
	harness.Eventually(t, "the shell to end", func() error {
		if left := node.ProcessesWith("4321"); len(left) > 0 {
			return fmt.Errorf("processes %v are left", left)
		}
		return nil
	})

	// Each agent's log is its own, at a level that it does not write by itself.
	nodeID := harness.Get(t, a.API.Nodes())[0].ID
	for path, agent := range map[string]*harness.Agent{"clients/" + nodeID + "/monitor": node, "servers/" + a.Name + ".global/monitor": a} {
		page := admin.Page(path + "?level=trace")
		harness.Contains(t, harness.TextOf(t, page, "main"), "Log of "+agent.Name)
		source := addressIn(t, page, "log", "data-source")
		reader.Ask(http.StatusForbidden, source, nil)
		awaitLogLine(t, admin, source, agent)
	}
	admin.SeeMarkupAsText("servers/" + strings.ReplaceAll(harness.Markup, " ", "%20") + "/monitor")
}

// awaitLogLine has an agent log something, and fails unless a stream carries it.
func awaitLogLine(t *testing.T, v *harness.Visitor, source string, agent *harness.Agent) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	reply := harness.Must(v.Client.Do(harness.Must(http.NewRequestWithContext(ctx, http.MethodGet, v.Root+source, nil))(t)))(t)
	defer reply.Body.Close()
	agent.Signal(syscall.SIGHUP)
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		if strings.Contains(lines.Text(), "reload") {
			return
		}
	}
	t.Errorf("%s ended without a word of the reload", source)
}
