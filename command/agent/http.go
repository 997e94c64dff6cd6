package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/ui"
)

// serveHTTP answers the HTTP port until ctx ends.
func (a *agent) serveHTTP(ctx context.Context) error {
	host := ui.Agent{Region: a.cfg.Region, Log: a.log.Named("ui")}
	host.EndsSessions = a.cfg.Server.Standalone && !a.cfg.TLSConfig.HTTP // with several agents, a proxy may pick any for a page
	if a.cfg.ACL.Enabled {
		host.Authenticate = a.mux.Authenticate
	}
	handler, err := ui.Wrap(http.HandlerFunc(a.route), a.cfg.UI, host)
	if err != nil {
		return err
	}
	if handler, err = a.guardFromBrowsers(refuseSessions(handler)); err != nil {
		return err
	}
	server := &http.Server{
		Handler:     a.identifySocketUsers(handler),
		ConnContext: rememberPeer,
		// It bounds the TLS handshake too. Bodies and replies may be long streams.
		ReadHeaderTimeout: a.cfg.Limits.HTTPSHandshakeTimeout,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          a.log.Named("http").StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	listening, ctx := errgroup.WithContext(ctx)
	for _, listener := range a.listeners {
		listening.Go(func() error { return server.Serve(listener) })
	}
	<-ctx.Done()
	// Writes get a moment to be answered. Blocking queries and streams are then cut.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // its error would be that of a listener, which Serve returns
	}
	if err := listening.Wait(); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// refuseSessions keeps the web UI's cookie from serving as a token. The UI's own calls do not pass here.
func refuseSessions(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix((&httpapi.Request{Request: r}).Token(), model.SessionPrefix) {
			http.Error(w, "Permission denied: a session of the web UI is not a token", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// route picks who answers a request to the HTTP port.
func (a *agent) route(w http.ResponseWriter, r *http.Request) {
	for name, value := range a.cfg.HTTPAPIResponseHeaders {
		w.Header().Set(name, value)
	}
	if r.URL.Path == "/v1/client/metadata" && r.ContentLength != 0 {
		r = nameNodeInURL(r)
	}
	switch {
	case a.client != nil && a.forOwnNode(r):
		a.client.Handler().ServeHTTP(w, r)
	case a.server != nil || a.mux.Serves(r) || !isAPI(r.URL.Path):
		a.mux.ServeHTTP(w, r)
	default:
		a.link.ServeHTTP(w, r)
	}
}

func isAPI(path string) bool {
	return strings.HasPrefix(path, "/v1/") || strings.HasPrefix(path, "/.well-known/")
}

// nameNodeInURL serves the one client route on which Nomad's CLI names the node in the body.
func nameNodeInURL(r *http.Request) *http.Request {
	var body struct{ NodeID string }
	replay := transport.NewReplay(r)
	_ = json.NewDecoder(io.LimitReader(replay.Next().Body, 1<<20)).Decode(&body) // the handler reports a bad body
	r = replay.Next().Clone(r.Context())
	if query := r.URL.Query(); body.NodeID != "" && query.Get("node_id") == "" {
		query.Set("node_id", body.NodeID)
		r.URL.RawQuery = query.Encode()
	}
	return r
}

// forOwnNode reports whether r is a client route about this node or one of its allocations.
func (a *agent) forOwnNode(r *http.Request) bool {
	rest, ok := strings.CutPrefix(r.URL.Path, "/v1/client/")
	if !ok {
		return false
	}
	query, segments := r.URL.Query(), strings.Split(rest, "/")
	switch region := query.Get("region"); {
	case region != "" && region != a.cfg.Region:
		return false
	case segments[0] == "allocation" && len(segments) > 1:
		return a.client.HasAlloc(segments[1])
	case segments[0] == "fs":
		return a.client.HasAlloc(segments[len(segments)-1])
	}
	return query.Get("node_id") == "" || query.Get("node_id") == a.client.NodeID()
}

// sessionHandler answers what servers send to this node over its own connection.
func (a *agent) sessionHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v1/agent/") || r.URL.Path == "/v1/metrics" {
			a.mux.ServeHTTP(w, r)
		} else {
			a.client.Handler().ServeHTTP(w, r)
		}
	})
}

// clientMux holds the routes of an agent that is no server, and so asks one about tokens.
func (a *agent) clientMux() *httpapi.Mux {
	mux := &httpapi.Mux{Log: a.log.Named("http")}
	if a.cfg.ACL.Enabled {
		mux.Authenticate = a.client.Servers().Authenticate
	}
	return mux
}
