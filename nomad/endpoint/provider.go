package endpoint

import (
	"errors"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// useNativeServices applies default_service_provider = "nomad". Nomad's clients fill in
// "consul" before they send a job, so one that was written out cannot be told from the default.
func (s *Server) useNativeServices(job *model.Job) (warnings []string, err error) {
	if s.DefaultServiceProvider != model.ProviderNomad {
		return nil, nil
	}
	const because = `the servers have default_service_provider = "nomad"`
	for _, group := range job.TaskGroups {
		services := slices.Clone(group.Services)
		for _, task := range group.Tasks {
			services = append(services, task.Services...)
		}
		for _, service := range services {
			if service.Provider != model.ProviderConsul || service.Connect != nil { // only Consul has a mesh
				continue
			}
			service.Provider = model.ProviderNomad
			group.Constraints = slices.DeleteFunc(group.Constraints, isConsulImplied)
			for _, c := range service.Checks {
				if c.Type == "script" || c.Type == "grpc" {
					err = errors.Join(err, fmt.Errorf("service %q has a %s check, which needs Consul, and %s", service.Name, c.Type, because))
				}
				if c.InitialStatus != "" || c.SuccessBeforePassing != 0 || c.FailuresBeforeCritical != 0 || c.FailuresBeforeWarning != 0 {
					c.InitialStatus, c.SuccessBeforePassing, c.FailuresBeforeCritical, c.FailuresBeforeWarning = "", 0, 0, 0
					warnings = append(warnings, fmt.Sprintf(
						"initial_status, success_before_passing and failures_before_critical of service %q have no effect: %s", service.Name, because))
				}
			}
		}
	}
	return warnings, err
}

// isConsulImplied recognizes the constraint that Nomad's servers add to a group with Consul services.
func isConsulImplied(c *model.Constraint) bool {
	return c.LTarget == "${attr.consul.version}" && c.Operand == model.OpSemver && (c.RTarget == ">= 1.7.0" || c.RTarget == ">= 1.8.0")
}
