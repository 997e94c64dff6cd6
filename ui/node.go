package ui

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

type clientsPage struct {
	table[*dashboard.NodeRow]
	Load dashboard.NodeLoad
}

func listClients(v *visit) (any, error) {
	t := newTable[*dashboard.NodeRow](v, "name")
	nodes, err := narrow(t, surveyNodes(v.api)).Get(v.ctx)
	t.Survey = nodes.Survey
	return clientsPage{t, nodes.NodeLoad}, err
}

type clientPage struct {
	*visit
	Node *model.Node
	Load dashboard.NodeLoad
	// Silent says that the client is out of touch, so that what it last reported may no longer hold.
	Silent     bool
	Allocs     table[*dashboard.AllocRow]
	Events     []event
	deviceUses map[string]dashboard.Use
}

func showClient(v *visit) (any, error) {
	node, err := v.api.Node(v.arg("node")).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	survey, err := surveyNodes(v.api).With("node", node.ID).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	page := clientPage{visit: v, Node: node, Silent: !node.InTouch() || !v.answers(node)}
	for _, row := range survey.Rows {
		page.Load, page.deviceUses = row.NodeLoad, row.DeviceUses
	}
	for _, e := range node.Events {
		page.Events = append(page.Events, event{Time: e.Timestamp.UnixNano(), Kind: e.Subsystem, Message: e.Message})
	}
	page.Events = timeline(page.Events)
	page.Allocs, err = optional(loadTable(v, "age", surveyAllocs(v.everywhere()).With("node", node.ID)))
	return page, err
}

// answers reports whether a client can be reached now. The servers wait out its heartbeat before they say so.
func (v *visit) answers(node *model.Node) bool {
	ctx, cancel := v.briefly()
	defer cancel()
	_, err := v.api.NodeStats(node.ID).Get(ctx)
	return err == nil || statusOf(err) < http.StatusInternalServerError
}

// Standing is the node's, unless the servers have yet to notice that it is silent.
func (p clientPage) Standing() dashboard.Standing {
	if p.Silent && p.Node.InTouch() {
		return "not answering"
	}
	return dashboard.NodeStanding(p.Node)
}

// StatusTime is when the node's status last changed.
func (p clientPage) StatusTime() time.Time { return time.Unix(p.Node.StatusUpdatedAt, 0) }

// Health returns a word for a driver or device, which is the reported one only while the client answers.
func (p clientPage) Health(healthy bool) string {
	switch {
	case p.Silent:
		return "unknown"
	case healthy:
		return "healthy"
	}
	return "unhealthy"
}

// GroupHealth sums up a group of devices by the worst that is true of it or of any of them.
func (p clientPage) GroupHealth(group *model.DeviceGroup) string {
	allWell := !slices.ContainsFunc(group.Instances, func(d *model.Device) bool { return !d.Schedulable() })
	if verdict := p.Node.DeviceHealth(group).State; allWell && !p.Silent {
		return string(verdict)
	}
	return p.Health(false)
}

// DeviceTiles shows each device of a group with its use and its health.
func (p clientPage) DeviceTiles(group *model.DeviceGroup) (tiles []tile) {
	verdict := p.Node.DeviceHealth(group)
	for _, device := range group.Instances {
		health, reason := p.Health(device.Schedulable()), device.HealthDescription
		if health == "healthy" {
			health, reason = string(verdict.State), verdict.Reason
		}
		note := string(p.deviceUses[group.DeviceName(device)]) + " · " + health
		if reason != "" && health != "healthy" && !p.Silent {
			note += ": " + reason
		}
		tiles = append(tiles, tile{Class: tone(health), Name: device.ID, Note: note})
	}
	return tiles
}

// DrainDeadline is what the drain's dialog starts from: for a drain under way, the time that it has left.
func (p clientPage) DrainDeadline() string {
	switch drain := p.Node.DrainStrategy; {
	case drain == nil:
		return "1h"
	case drain.ForceDeadline.IsZero():
		return ""
	default:
		return max(time.Until(drain.ForceDeadline).Round(time.Second), time.Second).String()
	}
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
		err = cancelDrain(v, id)
	case string(model.Eligible), string(model.Ineligible):
		_, err = v.api.SetEligibility(v.ctx, id, model.Eligibility(verb))
	default:
		err = v.noSuchAction()
	}
	return v.links.client(v.arg("node")), err
}

// cancelDrain leaves a client as open or as closed as it was before the drain.
func cancelDrain(v *visit, id string) error {
	node, err := v.api.Node(id).Get(v.ctx)
	if err != nil || node.DrainStrategy == nil {
		return err
	}
	_, err = v.api.DrainNode(v.ctx, id, model.NodeDrainRequest{MarkEligible: !node.DrainStrategy.WasIneligible})
	return err
}

func drainSpec(v *visit) (spec *model.DrainSpec, err error) {
	spec = &model.DrainSpec{IgnoreSystemJobs: v.field("keep-system") != ""}
	if v.field("force") != "" {
		spec.Deadline = -time.Second
	} else if text := strings.Join(strings.Fields(v.field("deadline")), ""); text != "" {
		if spec.Deadline, err = time.ParseDuration(text); err != nil || spec.Deadline <= 0 {
			return nil, badField("deadline", "The deadline must be in hours, minutes and seconds, such as 30m or 24h, or empty for none, not %q.", text)
		}
	}
	return spec, nil
}
