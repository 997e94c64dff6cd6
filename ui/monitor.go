package ui

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

var logLevels = []string{"error", "warn", "info", "debug", "trace"}

// monitorPage follows the log of a client's or a server's agent.
type monitorPage struct {
	*visit
	Name   string
	Trail  []crumb
	Levels []string
	Level  string
	Source string
}

func showMonitor(v *visit) (any, error) {
	page := monitorPage{visit: v, Name: v.arg("server"), Levels: logLevels, Level: cmp.Or(v.Param("level"), "info")}
	if !v.rights.AllowsSomewhere(acl.ReadAgent) {
		return nil, refusal(http.StatusForbidden, "This token may not read an agent's log.")
	}
	if !slices.Contains(logLevels, page.Level) {
		return nil, refusal(http.StatusBadRequest, "There is no log level %q.", page.Level)
	}
	page.Source = v.links.to("agent-log", "node", v.arg("node"), "server", v.arg("server"), "level", page.Level)
	page.Trail = []crumb{{Text: "Servers", Link: v.links.to("servers")}}
	if id := v.arg("node"); id != "" {
		page.Name = id
		if v.rights.AllowsSomewhere(acl.ReadNode) {
			node, err := v.api.Node(id).Get(v.ctx)
			if err != nil {
				return nil, err
			}
			page.Name = node.Name
		}
		page.Trail = []crumb{{Text: "Clients", Link: v.links.to("clients")}, {Text: page.Name, Link: v.links.client(id)}}
	}
	return page, nil
}

// ServerLog leads to the log of a server, which only its own region knows by name.
func (v *visit) ServerLog(name, region string) string {
	return v.linksIn(region).under("servers", name+"."+region, []string{"monitor"})
}

func streamAgentLog(v *visit) error {
	route := api.V1("agent", "monitor").With("node_id", v.Param("node")).With("server_id", v.Param("server"))
	log, err := v.api.Open(v.ctx, route.With("log_level", v.Param("level")).With("plain", true))
	if err != nil {
		return err
	}
	defer log.Close()
	v.sendText(log)
	return nil
}
