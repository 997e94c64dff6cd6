package agent

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/agentlog"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

type rawHandler = func(http.ResponseWriter, *httpapi.Request) error

// onNamedAgent has the agent that ?node_id or ?server_id names answer. By default that is
// this one, or a server of the ?region if that is another.
func (a *agent) onNamedAgent(here rawHandler) rawHandler {
	return func(w http.ResponseWriter, r *httpapi.Request) error {
		node, server := r.Param("node_id"), r.Param("server_id")
		switch {
		case node != "" && server != "":
			return httpapi.BadRequest("give node_id or server_id, not both")
		case node+server == "" && (r.Param("region") == "" || r.Param("region") == a.cfg.Region), a.client != nil && node == a.client.NodeID():
			return here(w, r)
		case a.server == nil:
			a.link.ServeHTTP(w, r.Request)
			return nil
		}
		if passed, err := a.server.ToAgent(w, r); passed || err != nil {
			return err
		}
		return here(w, r)
	}
}

// monitor streams the agent's log until the caller leaves.
func (a *agent) monitor(w http.ResponseWriter, r *httpapi.Request) error {
	level, err := agentlog.ParseLevel(r.Param("log_level"))
	if err != nil {
		return httpapi.BadRequest("%w", err)
	}
	if r.Flag("log_include_location") {
		return httpapi.BadRequest("Caravan does not support the parameter log_include_location")
	}
	asJSON, plain := r.Flag("log_json"), r.Flag("plain")
	watcher := a.log.Watch(r.Context(), level, asJSON)
	w.Header().Set("Content-Type", "application/json")
	if plain {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	out, frames := http.NewResponseController(w), json.NewEncoder(w)
	heartbeat := time.NewTicker(10 * time.Second) // keeps proxies from closing a quiet stream
	defer heartbeat.Stop()
	for out.Flush() == nil { // it reports a failed write too
		var line []byte
		select {
		case line = <-watcher.Lines():
		case <-heartbeat.C:
		case <-r.Context().Done():
			return nil
		}
		if n := watcher.Dropped(); n > 0 {
			format := "[WARN]  monitor: dropped %d lines because the reader is slow\n"
			if asJSON {
				format = `{"@level":"warn","@module":"monitor","@message":"dropped %d lines because the reader is slow"}` + "\n"
			}
			line = fmt.Appendf(line, format, n)
		}
		if plain {
			_, _ = w.Write(line)
		} else {
			_ = frames.Encode(model.StreamFrame{Data: line})
		}
	}
	return nil
}

// profile serves one of Go's profiles. They show secrets, so without ACLs they need enable_debug.
func (a *agent) profile(w http.ResponseWriter, r *httpapi.Request) error {
	if !a.cfg.EnableDebug && !a.cfg.ACL.Enabled {
		return httpapi.Errorf(http.StatusForbidden, "Permission denied: profiles need enable_debug, or ACLs")
	}
	switch name := r.PathValue("profile"); name {
	case "":
		pprof.Index(w, r.Request)
	case "cmdline":
		return httpapi.Errorf(http.StatusForbidden, "Permission denied: the command line may hold keys")
	case "profile":
		pprof.Profile(w, r.Request)
	case "symbol":
		pprof.Symbol(w, r.Request)
	case "trace":
		pprof.Trace(w, r.Request)
	default:
		pprof.Handler(name).ServeHTTP(w, forNamedProfile(r.Request))
	}
	return nil
}

// forNamedProfile returns the request to give Go's handler of a profile such as heap. In Nomad's
// API, ?seconds is only the length of a CPU profile or a trace, and its CLI sends that for every
// profile. Go would answer with the difference over that time, as it still does below /debug.
func forNamedProfile(r *http.Request) *http.Request {
	if !strings.HasPrefix(r.URL.Path, "/v1/") {
		return r
	}
	params := r.URL.Query()
	params.Del("seconds")
	whole := r.Clone(r.Context())
	whole.URL.RawQuery, whole.Form = params.Encode(), nil
	return whole
}
