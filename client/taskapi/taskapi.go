// Package taskapi serves the agent's HTTP API on a Unix socket in a task's secrets folder. So a
// task reaches the API from any network, and needs no certificate.
//
// Invariant: every request must show a valid token, even while ACLs are off. The socket must not
// open the API to a task that the network or mutual TLS keeps away from it.
package taskapi

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// maxConnections keeps one task from using up the agent's descriptors. Further ones wait.
const maxConnections = 100

// Guard returns the handler for all tasks' sockets. It passes requests on to api once the servers know their token.
func Guard(api http.Handler, servers *nodeproto.Client) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := (&httpapi.Request{Request: r}).Token()
		if token == "" {
			http.Error(w, "the Task API needs a token; give the task identity { env = true }, and send NOMAD_TOKEN", http.StatusUnauthorized)
			return
		}
		_, err := nodeproto.CheckToken.Call(r.Context(), servers, &nodeproto.TokenRequest{Secret: token})
		switch {
		case nodeproto.Refused(err):
			http.Error(w, "Permission denied: the servers do not accept the token", http.StatusForbidden)
		case err != nil:
			http.Error(w, "the token cannot be checked: "+err.Error(), http.StatusServiceUnavailable)
		case !strings.HasPrefix(r.URL.Path, "/v1/") && !strings.HasPrefix(r.URL.Path, "/.well-known/"):
			http.NotFound(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

// Serve answers on a task's socket until stop is called.
func Serve(ctx context.Context, dir allocdir.Dir, task string, handler http.Handler) (stop func(), _ error) {
	listener, err := dir.Listen(filepath.Join(task, allocdir.Secrets), allocdir.APISocket)
	if err != nil {
		return nil, fmt.Errorf("opening %s/%s: %w", allocdir.Secrets, allocdir.APISocket, err)
	}
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 5 * time.Minute,
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }) // it ends only by Close
	return func() {
		_ = server.Close() // its error would be that of closing the listener
		serving.Wait()
	}, nil
}
