//go:build linux

package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func statusOf(t *testing.T, method, address string, header ...string) int {
	t.Helper()
	req := harness.Must(http.NewRequestWithContext(t.Context(), method, address, nil))(t)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	reply := harness.Must(http.DefaultClient.Do(req))(t)
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestWebPagesCannotUseAnAgentOnLoopback(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: `ui { allowed_origins = ["https://ops.example"] }`})
	for _, c := range []struct {
		want         int
		method, path string
		header       []string
	}{
		{403, "POST", "/v1/system/gc", []string{"Sec-Fetch-Site", "cross-site"}},
		{403, "POST", "/v1/system/gc", []string{"Sec-Fetch-Site", "same-site"}}, // a notebook on another port
		{403, "DELETE", "/v1/job/x", []string{"Origin", "http://other.example"}},
		{403, "GET", "/v1/client/gc", []string{"Sec-Fetch-Site", "cross-site"}},
		{403, "GET", "/v1/client/allocation/x/exec", []string{"Origin", "http://other.example", "Upgrade", "websocket", "Connection", "Upgrade"}},
		{403, "GET", "/v1/jobs", []string{"Host", "rebound.example:4646"}},
		{403, "GET", "/ui/", []string{"Host", "localhost.rebound.example"}},
		{200, "GET", "/v1/jobs", []string{"Host", "LOCALHOST:4646"}},
		{200, "GET", "/v1/jobs", []string{"Host", "[::1]:4646"}},
		{200, "GET", "/v1/jobs", []string{"Host", "ops.example"}},
		{200, "POST", "/v1/system/gc", []string{"Sec-Fetch-Site", "cross-site", "Origin", "https://ops.example"}},
		{200, "POST", "/v1/system/gc", nil},
	} {
		if got := statusOf(t, c.method, a.URL+c.path, c.header...); got != c.want {
			t.Errorf("%s %s with %q: status %d, want %d", c.method, c.path, c.header, got, c.want)
		}
	}
}

func TestASessionIsNoTokenAndEndsWithOne(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "acl { enabled = true }"})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	a.Submit(harness.Job{ID: "web", Script: "echo up; exec sleep 600"})
	stream := "allocations/" + a.AwaitAllocs("web", model.ClientRunning, 1)[0].ID + "/stream?task=main&type=stdout"
	token := harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ManagementToken}))(t)

	for how, end := range map[string]func(*harness.Visitor){
		"signing out": func(v *harness.Visitor) { v.Post("sign-out") },
		"revoking": func(*harness.Visitor) {
			harness.Must(0, a.API.DeleteToken(t.Context(), token.AccessorID))(t)
			token = harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ManagementToken}))(t)
		},
	} {
		v := harness.NewVisitor(t, a)
		v.Post("sign-in", "token", token.SecretID)
		ui := harness.Must(url.Parse(v.Root))(t)
		cookies := v.Client.Jar.Cookies(ui)
		for _, secret := range []string{cookies[0].Value, model.SessionPrefix + cookies[0].Value} {
			if got := statusOf(t, "GET", a.URL+"/v1/jobs", "X-Nomad-Token", secret); got != http.StatusForbidden || strings.Contains(secret, token.SecretID) {
				t.Errorf("the cookie serves as a token: status %d", got)
			}
		}
		// Whoever listens on another port of the host is sent the cookie, and anybody may see an address.
		withCookie, withKey := harness.NewVisitor(t, a), harness.NewVisitor(t, a)
		withCookie.Client.Jar, withKey.Root = v.Client.Jar, v.Root
		for _, half := range []*harness.Visitor{withCookie, withKey} {
			if page, at := half.Ask(http.StatusOK, "jobs", nil); !strings.HasPrefix(at, "sign-in") || strings.Contains(page, `data-session="open"`) {
				t.Errorf("half of a session leads to %s", half.Root+at)
			}
		}
		v.Client.Timeout = harness.Patience
		open := harness.Must(v.Client.Get(v.Root + stream))(t)
		defer open.Body.Close()
		harness.Must(open.Body.Read(make([]byte, 1)))(t)

		end(v)
		for buffer := make([]byte, 64); ; {
			if _, err := open.Body.Read(buffer); err != nil {
				if strings.Contains(err.Error(), "Timeout") {
					t.Errorf("a stream outlasts %s", how)
				}
				break
			}
		}
		v.Client.Jar.SetCookies(ui, cookies) // as one who had copied it would
		if _, at := v.Ask(http.StatusOK, "jobs", nil); !strings.HasPrefix(at, "sign-in") {
			t.Errorf("after %s the cookie still leads to %s", how, at)
		}
	}
}
