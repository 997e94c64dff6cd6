// Package ui serves the web UI: pages rendered with html/template, which a little
// JavaScript keeps up to date.
//
// Invariants:
//   - It learns and changes nothing but through the agent's HTTP API, with the
//     visitor's session. What it knows of their rights only decides what it offers.
//   - The browser never holds a token. Its cookie and the key in a page's address together name a
//     session, which the API's port does not accept, and which ends with its token or at sign-out.
//   - A GET changes nothing in the cluster, and a POST from another site is refused. The WebSocket
//     of a terminal counts as a POST.
//   - Every URL that it writes is relative, so it works under any path prefix.
package ui

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// Config is the "ui" block of an agent's configuration.
type Config struct {
	Enabled bool `hcl:"enabled,optional"`
	// AllowedOrigins may send actions although they are not the agent's own origin.
	AllowedOrigins []string `hcl:"allowed_origins,optional"`
	Label          Label    `hcl:"label,block"`
}

// Label tells one cluster's pages from another's.
type Label struct {
	Text string `hcl:"text,optional"`
}

// Check finds mistakes in the block.
func (c Config) Check() error {
	_, err := c.Protection()
	return err
}

// Protection returns what refuses the writes that a browser sends from another site.
func (c Config) Protection() (*http.CrossOriginProtection, error) {
	protection := http.NewCrossOriginProtection()
	for _, origin := range c.AllowedOrigins {
		if err := protection.AddTrustedOrigin(strings.ToLower(strings.TrimSuffix(origin, "/"))); err != nil {
			return nil, fmt.Errorf("ui.allowed_origins takes origins such as https://nomad.example.com: %w", err)
		}
	}
	return protection, nil
}

// Agent is what the UI knows of the agent that serves it.
type Agent struct {
	Region string
	// Authenticate says what a token allows. It is nil while ACLs are off.
	Authenticate func(ctx context.Context, token string) (*acl.ACL, error)
	Log          hclog.Logger
	// EndsSessions has browsers' sessions end with this process. See seal.go.
	EndsSessions bool
}

type server struct {
	Agent
	label     string
	api       *api.Client
	sockets   *api.Client // is api for WebSockets
	origins   *http.CrossOriginProtection
	seal      cookieSeal
	mux       http.ServeMux
	templates templateCache
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

// Wrap returns a handler that serves the UI under /ui/, and leaves the rest to the agent's API.
func Wrap(agentAPI http.Handler, config Config, agent Agent) (_ http.Handler, err error) {
	if !config.Enabled {
		return agentAPI, nil
	}
	s := &server{Agent: agent, label: config.Label.Text}
	if s.origins, err = config.Protection(); err != nil {
		return nil, err
	}
	if agent.EndsSessions {
		if s.seal, err = newCookieSeal(); err != nil {
			return nil, err
		}
	}
	if s.api, err = api.New(api.Config{HTTPClient: inProcess(agentAPI, agent.Log)}); err != nil {
		return nil, err
	}
	if s.sockets, err = api.New(api.Config{HTTPClient: upgradable(agentAPI, agent.Log)}); err != nil {
		return nil, err
	}
	s.addRoutes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/" || r.URL.Path == "/ui":
			redirect(w, strings.TrimSuffix("ui/?"+r.URL.RawQuery, "?"))
		case strings.HasPrefix(r.URL.Path, "/ui/"):
			header := w.Header()
			header.Set("Content-Security-Policy", contentSecurityPolicy)
			header.Set("X-Content-Type-Options", "nosniff")
			header.Set("Referrer-Policy", "same-origin")
			header.Set("Cache-Control", "no-store")
			s.mux.ServeHTTP(w, takeKey(r))
		default:
			agentAPI.ServeHTTP(w, r)
		}
	}), nil
}

// redirect leaves a relative location as it is, which [http.Redirect] does not.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

func (s *server) addRoutes() {
	s.mux.HandleFunc("GET /ui/static/{digest}/{file...}", serveStatic)
	s.handle("/", func(v *visit) error {
		v.Still = true
		return refusal(http.StatusNotFound, "There is no page at this address.")
	})
	s.page("GET /{$}", "overview", firstPage)
	s.page("GET /overview", "overview", overview)

	s.handle("GET /sign-in", signInPage)
	s.handle("POST /sign-in", withoutKey(signIn))
	s.handle("GET /sign-in-with", withoutKey(beginSignIn))
	s.action("GET /"+callbackPage, returnFromProvider)
	s.handle("GET /signed-in", withoutKey(completeSignIn))
	s.action("POST /sign-out", signOut)

	s.page("GET /jobs", "jobs", listJobs)
	s.page("GET /jobs/run", "run", editJob)
	s.handle("POST /jobs/run", submitJob)
	s.page("GET /jobs/{job}", "job", showJobOrItsLogs)
	s.page("GET /jobs/{job}/versions", "job-versions", showVersions)
	s.page("GET /jobs/{job}/events", "job-events", showEvents)
	s.page("GET /jobs/{job}/definition", "job-definition", showDefinition)
	s.page("GET /jobs/{job}/edit", "run", editJob)
	s.action("POST /jobs/{job}/{verb}", changeJob)

	s.page("GET /allocations", "allocations", listAllocs)
	s.page("GET /allocations/{alloc}", "allocation", showAlloc)
	s.page("GET /allocations/{alloc}/logs", "allocation-logs", showLogs)
	s.page("GET /allocations/{alloc}/files", "allocation-files", showFiles)
	s.handle("GET /allocations/{alloc}/stream", streamLog)
	s.handle("GET /allocations/{alloc}/download", downloadFile)
	s.action("POST /allocations/{alloc}/{verb}", changeAlloc)

	s.page("GET /clients", "clients", listClients)
	s.page("GET /clients/{node}", "client", showClient)
	s.action("POST /clients/{node}/{verb}", changeClient)
	s.page("GET /servers", "servers", listServers)
	s.handle("GET /pulse", sendPulse)
	s.page("GET /topology", "topology", showTopology)

	s.page("GET /queues", "queues", listQueues)
	s.page("GET /queues/{queue}", "queue", showQueue)
	s.action("POST /queues/{queue}/{verb}", changeQueue)

	s.addResearcherRoutes()
	s.addOperatorRoutes()
	s.addCatalogueRoutes()
	s.addAccessRoutes()
	s.addNomadRoutes()
}

// addNomadRoutes leads the addresses of Nomad's UI to the pages that have the same matter.
func (s *server) addNomadRoutes() {
	s.action("GET /jobs/{job}/{rest...}", func(v *visit) (string, error) {
		job := v.jobKey()
		if v.arg("rest") == "deployments" {
			return v.links.job(job.Namespace, job.ID, "events"), nil
		}
		return v.links.job(job.Namespace, job.ID), nil
	})
	s.action("GET /allocations/{alloc}/{rest...}", func(v *visit) (string, error) {
		alloc := "allocations/" + segment(v.arg("alloc"))
		first, rest, _ := strings.Cut(v.arg("rest"), "/")
		switch second, path, _ := strings.Cut(rest, "/"); {
		case first == "fs":
			return v.links.to(alloc+"/files", "path", rest), nil
		case second == "fs":
			return v.links.to(alloc+"/files", "path", first+"/"+path), nil
		case second == "logs":
			return v.links.to(alloc+"/logs", "task", first), nil
		}
		return v.links.to(alloc), nil
	})
	s.action("GET /clients/{node}/{rest...}", func(v *visit) (string, error) { return v.links.client(v.arg("node")), nil })
	for pattern, page := range map[string]string{
		"/jobs/{$}": "jobs", "/clients/{$}": "clients", "/servers/": "servers",
	} {
		s.action("GET "+pattern, func(v *visit) (string, error) { return v.links.to(page), nil })
	}
}
