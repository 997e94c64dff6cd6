package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// A map has at most nodesPerMap nodes, and names them if it has at most namedNodes.
const nodesPerMap, namedNodes, gangChoices = 5000, 96, 200

type topologyPage struct {
	table[*dashboard.NodeRow]
	Topologies []*model.Topology
	Topology   *model.Topology
	Gangs      dashboard.Survey[*model.Workload]
	Colour     string
	Map        domain
	// Members counts the chosen gang's.
	Members int
}

// domain is a block, a rack or the like. It holds either domains or nodes.
type domain struct {
	Level, Name string
	Domains     []*domain
	Nodes       []tile
	Members     int
}

func showTopology(v *visit) (any, error) {
	page, f := topologyPage{table: newTable[*dashboard.NodeRow](v, "labels")}, &fetches{visit: v}
	page.perPage = nodesPerMap
	var members dashboard.Survey[*dashboard.AllocRow]
	fetch(f, &page.Topologies, v.api.Topologies())
	fetch(f, &page.Gangs, surveyWorkloads(v.everywhere()).With("gangs", true).With("standing", "reserved,admitted,evicting").With("limit", gangChoices))
	if gang := parseJobKey(v.Param("gang")); gang.ID != "" {
		fetch(f, &members, surveyAllocs(v.api.InNamespace(gang.Namespace)).
			With("job", gang.ID).With("standing", "reserved,pending,running,unknown").With("limit", dashboard.MaxSurveyRows))
	}
	if err := f.Wait(); err != nil {
		return nil, err
	}
	page.Topology = &model.Topology{Levels: []string{model.LabelDatacenter, model.LabelPool}}
	if i := slices.IndexFunc(page.Topologies, func(t *model.Topology) bool { return cmp.Or(v.Param("topology"), t.Name) == t.Name }); i >= 0 {
		page.Topology = page.Topologies[i]
	} else if v.Param("topology") != "" {
		return nil, refusal(http.StatusNotFound, "There is no topology %q.", v.Param("topology"))
	}
	levels := slices.DeleteFunc(slices.Clone(page.Topology.Levels), func(level string) bool { return level == model.HostLevel })
	route := api.V1("survey", "nodes")
	route.Params = map[string][]string{"label": levels}
	nodes, err := narrow(page.table, api.NewQuery[dashboard.NodeSurvey](v.api, route)).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	page.Survey, page.Members = nodes.Survey, members.Total
	if page.Colour = cmp.Or(v.Param("colour"), "cpu"); nodes.Devices.Total > 0 && v.Param("colour") == "" {
		page.Colour = "devices"
	}
	page.draw(levels, members.Rows)
	return page, nil
}

// draw sorts the nodes, which come in order of their labels, into domains.
func (p *topologyPage) draw(levels []string, members []*dashboard.AllocRow) {
	membersOn := map[string]int{}
	for _, a := range members {
		membersOn[a.NodeID]++
	}
	for _, n := range p.Rows {
		at := &p.Map
		for i, name := range n.Labels {
			if len(at.Domains) == 0 || at.Domains[len(at.Domains)-1].Name != name {
				at.Domains = append(at.Domains, &domain{Level: levels[i], Name: name})
			}
			at = at.Domains[len(at.Domains)-1]
			at.Members += membersOn[n.ID]
		}
		t := p.tile(n)
		if membersOn[n.ID] > 0 {
			t.Class, t.Note = t.Class+" member", t.Note+" · "+count(membersOn[n.ID], "member")
		}
		at.Nodes = append(at.Nodes, t)
	}
}

func (p *topologyPage) tile(n *dashboard.NodeRow) tile {
	t := tile{Link: p.links.client(n.ID), Name: n.Name, Class: tone(n.Standing), Note: string(n.Standing)}
	fill := n.CPU
	switch p.Colour {
	case "health":
		return t
	case "memory":
		fill = n.MemoryMB
	case "devices":
		fill = n.Devices
	}
	use := percent(fill.Fraction())
	if p.Colour == "devices" {
		use = describe.Fill(fill, strconv.Itoa)
	}
	heat := fmt.Sprint("heat", int(fill.Fraction()*4+0.999)) // any use at all is visible
	if n.Standing == dashboard.Standing(model.NodeReady) {
		t.Class, t.Note = heat, use
	} else {
		t.Class, t.Note = heat+" flagged "+t.Class, use+" · "+t.Note
	}
	return t
}

// Named reports whether there is room for the nodes' names.
func (p topologyPage) Named() bool { return len(p.Rows) <= namedNodes }
