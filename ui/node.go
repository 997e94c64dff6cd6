package ui

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

type clientsPage struct {
	table[*model.NodeRow]
	Load model.NodeLoad
}

func listClients(v *visit) (any, error) {
	t := newTable[*model.NodeRow](v, "name")
	nodes, err := narrow(t, v.api.SurveyNodes()).Get(v.ctx)
	t.Survey = nodes.Survey
	return clientsPage{t, nodes.NodeLoad}, err
}

type clientPage struct {
	*visit
	Node   *model.Node
	Load   model.NodeLoad
	Allocs table[*model.AllocRow]
	Events []event
}

func showClient(v *visit) (any, error) {
	node, err := v.api.Node(v.arg("node")).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	load, err := v.api.SurveyNodes().With("node", node.ID).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	page := clientPage{visit: v, Node: node, Load: load.NodeLoad}
	for _, e := range node.Events {
		page.Events = append(page.Events, event{Time: e.Timestamp.UnixNano(), Kind: e.Subsystem, Message: e.Message})
	}
	page.Events = timeline(page.Events)
	page.Allocs, err = optional(loadTable(v, "age", v.everywhere().SurveyAllocs().With("node", node.ID)))
	return page, err
}

// Taints are those of the agent's configuration and those of operators.
func (p clientPage) Taints() []model.Taint { return slices.Concat(p.Node.Taints, p.Node.AddedTaints) }

func changeClient(v *visit) (next string, err error) {
	switch id, verb := v.arg("node"), v.arg("verb"); verb {
	case "drain":
		var spec *model.DrainSpec
		if spec, err = drainSpec(v); err == nil {
			_, err = v.api.DrainNode(v.ctx, id, model.NodeDrainRequest{DrainSpec: spec})
		}
	case "cancel-drain":
		_, err = v.api.DrainNode(v.ctx, id, model.NodeDrainRequest{MarkEligible: true})
	case string(model.Eligible), string(model.Ineligible):
		_, err = v.api.SetEligibility(v.ctx, id, model.Eligibility(verb))
	default:
		err = v.noSuchAction()
	}
	return v.links.client(v.arg("node")), err
}

func drainSpec(v *visit) (spec *model.DrainSpec, err error) {
	spec = &model.DrainSpec{IgnoreSystemJobs: v.field("keep-system") != ""}
	if v.field("force") != "" {
		spec.Deadline = -time.Second
	} else if text := strings.Join(strings.Fields(v.field("deadline")), ""); text != "" {
		if spec.Deadline, err = time.ParseDuration(text); err != nil || spec.Deadline <= 0 {
			return nil, refusal(http.StatusBadRequest, "The deadline must be a time such as 30m or 2h, or empty for none, not %q.", text)
		}
	}
	return spec, nil
}

type serverRow struct {
	Name, Region, Datacenter, Address, Version string
	Standing                                   model.Standing
	Leader                                     bool
}

// listServers searches and sorts by itself, since servers are few.
func listServers(v *visit) (any, error) {
	members, err := v.api.Members().Get(v.ctx)
	if err != nil {
		return nil, err
	}
	leaders := map[string]string{}
	for _, region := range v.Regions {
		// This page matters most when a region has no leader, or cannot be reached.
		ctx, cancel := v.briefly()
		leaders[region], _ = v.api.InRegion(region).Leader().Stale().Get(ctx)
		cancel()
	}
	t := newTable[serverRow](v, "name")
	t.Standings = map[model.Standing]int{}
	for _, m := range members.Members {
		region := m.Tags["region"]
		row := serverRow{
			Name: strings.TrimSuffix(m.Name, "."+region), Region: region, Datacenter: m.Tags["dc"], Version: m.Tags["caravan"],
			Address: net.JoinHostPort(cmp.Or(m.Tags["rpc_addr"], m.Addr), m.Tags["port"]), Standing: model.Standing(m.Status),
		}
		row.Leader = row.Address == leaders[region]
		if text := strings.Join(slices.Collect(maps.Values(row.columns())), " "); strings.Contains(strings.ToLower(text), strings.ToLower(v.Param("q"))) {
			if t.Standings[row.Standing]++; cmp.Or(v.Param("status"), m.Status) == m.Status {
				t.Rows = append(t.Rows, row)
			}
		}
	}
	column, reverse := t.sorting()
	slices.SortFunc(t.Rows, func(a, b serverRow) int {
		return cmp.Or(strings.Compare(a.columns()[column], b.columns()[column]), strings.Compare(a.Name, b.Name))
	})
	if t.Total = len(t.Rows); reverse {
		slices.Reverse(t.Rows)
	}
	return t, nil
}

func (s serverRow) columns() map[string]string {
	return map[string]string{
		"name": s.Name, "standing": string(s.Standing), "region": s.Region, "datacenter": s.Datacenter, "address": s.Address, "version": s.Version,
	}
}
