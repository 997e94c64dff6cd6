// Package connect turns the connect blocks of a job into the tasks and ports that they need.
// Those are then like any others: they are placed, diffed and charged to a queue.
//
// Invariants:
//   - The result depends on the job alone, and expanding it again changes nothing.
//   - Any job is taken, however invalid. Validation comes afterwards, and names its mistakes.
package connect

import (
	"regexp"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// Expand changes a job that has its defaults, and gives what it adds the defaults too.
func Expand(job *model.Job) {
	if !job.UsesConnect() {
		return
	}
	for _, g := range job.TaskGroups {
		if len(g.Services)+len(g.Tasks) <= maxParts {
			expandGroup(job, g)
		}
	}
	jobspec.SetDefaults(job)
}

// maxParts is more services and tasks than a valid group has. It bounds the searches among them.
const maxParts = 2000

func expandGroup(job *model.Job, g *model.TaskGroup) {
	ports := portsOf(g)
	for _, s := range g.Services {
		if s.Connect != nil {
			s.Name = fillIn(job, g, s.Name)
		}
		switch role := s.ConnectRole(); role {
		case "":
		case model.ConnectNative:
			markNativeTask(g, s)
		case model.ConnectSidecar:
			addProxyTask(g, s)
			ports.add(s.SidecarPort())
		default:
			addProxyTask(g, s)
			if len(g.Networks) > 0 {
				addGatewayPorts(s, ports)
			}
			if !onHostNetwork(g) {
				bindInsideNetwork(s)
			}
		}
	}
	for _, s := range g.Services {
		if s.ConnectRole() == model.ConnectSidecar {
			exposeChecks(s, ports)
		}
	}
}

var reference = regexp.MustCompile(`\$\{(?:env\.)?(NOMAD_[^${}]+)\}`)

// fillIn replaces those run-time variables in a service's name that are the same for all of a group's members.
func fillIn(job *model.Job, g *model.TaskGroup, name string) string {
	return reference.ReplaceAllStringFunc(name, func(match string) string {
		variable := reference.FindStringSubmatch(match)[1]
		known := map[string]string{"NOMAD_JOB_ID": job.ID, "NOMAD_JOB_NAME": job.Name, "NOMAD_GROUP_NAME": g.Name, "NOMAD_NAMESPACE": job.Namespace, "NOMAD_REGION": job.Region}
		if value, found := known[variable]; found {
			return value
		}
		if key, isMeta := strings.CutPrefix(variable, "NOMAD_META_"); isMeta {
			for _, meta := range []map[string]string{g.Meta, job.Meta} {
				// A long value makes no valid name, and many of them would make a huge one.
				if value, found := meta[key]; found && len(value) <= maxServiceName {
					return value
				}
			}
		}
		return match
	})
}

const maxServiceName = 63

func onHostNetwork(g *model.TaskGroup) bool {
	return len(g.Networks) == 0 || g.Networks[0].Mode == "" || g.Networks[0].Mode == "host"
}

// markNativeTask gives the task of a native service its kind. A group's only task of its own need not be named.
func markNativeTask(g *model.TaskGroup, s *model.Service) {
	var own []*model.Task
	for _, t := range g.Tasks {
		if t.Kind == "" || strings.HasPrefix(t.Kind, string(model.ConnectNative)) {
			own = append(own, t)
		}
	}
	if s.TaskName == "" && len(own) == 1 {
		s.TaskName = own[0].Name
	}
	for _, t := range own {
		if t.Name == s.TaskName {
			t.Kind = s.ConnectKind()
		}
	}
}
