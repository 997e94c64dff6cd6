package identity

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
)

// AddImplicit gives the tasks and services of a job that has just arrived the identities with which
// they will log in to Vault and Consul. So the stored job says all that a node needs to know, and a
// change to the servers' configuration reaches a job when it is next run.
//
// serversIssue says that the servers have a token of the default Vault with which to issue those of tasks.
func (c *Config) AddImplicit(job *model.Job, serversIssue bool) (warnings []string) {
	for _, group := range job.TaskGroups {
		c.addToServices(group.Services)
		for _, task := range group.Tasks {
			c.addToServices(task.Services)
			if task.Consul != nil || group.Consul != nil || len(task.Templates) > 0 {
				addToTask(task, model.ConsulIdentity, c.ConsulTasks)
			}
			if task.Vault == nil {
				continue
			}
			hasPolicies := len(task.Vault.Policies) > 0
			if !hasPolicies || task.Vault.Role != "" || !serversIssue || task.VaultCluster() != model.DefaultCluster {
				addToTask(task, task.VaultIdentity(), c.Vaults[task.VaultCluster()].Identity)
			}
			if hasPolicies && task.LogsInToVault() {
				warnings = append(warnings, fmt.Sprintf(
					"group %q > task %q > vault: policies has no effect, since the task logs in to Vault and gets those of its role", group.Name, task.Name))
			}
		}
	}
	return warnings
}

func addToTask(task *model.Task, name string, implicit *model.WorkloadIdentity) {
	if implicit != nil && task.IdentityNamed(name) == nil {
		identity := *implicit
		identity.Name = name
		task.Identities = append(task.Identities, &identity)
	}
}

func (c *Config) addToServices(services []*model.Service) {
	for _, service := range services {
		if c.ConsulServices != nil && service.Provider == model.ProviderConsul && service.Identity == nil {
			service.Identity = new(*c.ConsulServices)
		}
	}
}
