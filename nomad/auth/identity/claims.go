package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Claims is what a token says of its holder. The names are Nomad's, so that a site's Vault roles
// and Consul binding rules carry over.
type Claims struct {
	jwt.Claims
	Namespace string `json:"nomad_namespace"`
	// JobID is what [jobName] returns.
	JobID   string `json:"nomad_job_id"`
	AllocID string `json:"nomad_allocation_id"`
	// Owner is the user who submitted the job, if the servers know one. Unlike the job's name, nobody can choose it.
	Owner string `json:"caravan_owner,omitempty"`
	// A token has either a Task or a Service.
	Task    string `json:"nomad_task,omitempty"`
	Service string `json:"nomad_service,omitempty"`

	VaultRole       string `json:"vault_role,omitempty"`
	VaultNamespace  string `json:"vault_namespace,omitempty"`
	ConsulNamespace string `json:"consul_namespace,omitempty"`
}

// ErrNotAsked is wrapped by the error for an identity that the job does not have.
var ErrNotAsked = errors.New("the job has no such identity")

// jobName is the name by which other systems grant a job its secrets. A dispatched or periodic job has
// its parent's. Any user may have taken the name of a job that runs as its owner, so that has the owner's in front.
func jobName(a *model.Allocation) string {
	name := cmp.Or(a.Job.ParentID, a.JobID)
	if a.Job.Confined() {
		return "~" + url.QueryEscape(a.Job.Owner) + "/" + name
	}
	return name
}

// claimsOf returns what all tokens of an allocation say. holder is a task or a service.
func (i *Issuer) claimsOf(a *model.Allocation, holder, identity string, audience []string) Claims {
	job := jobName(a)
	subject := strings.Join([]string{i.Region, a.Namespace, job, a.TaskGroup, holder, identity}, ":")
	return Claims{Claims: jwt.Claims{Subject: subject, Audience: audience}, Namespace: a.Namespace, JobID: job, AllocID: a.ID, Owner: a.Job.Owner}
}

// ForTask signs one of a task's identities. An empty name is the default one. It runs on the leader.
func (i *Issuer) ForTask(ctx context.Context, a *model.Allocation, node *model.Node, task *model.Task, name string) (string, error) {
	asked := task.IdentityNamed(name)
	if asked == nil {
		return "", fmt.Errorf("%w: %q of task %q", ErrNotAsked, name, task.Name)
	}
	claims := i.claimsOf(a, task.Name, cmp.Or(name, model.DefaultIdentity), asked.Audience)
	claims.Task = task.Name
	extra := map[string]any{}
	switch name {
	case "":
		claims.Audience = append([]string{model.APIAudience}, asked.Audience...)
	case model.ConsulIdentity:
		claims.ConsulNamespace = a.Group().ConsulNamespace(task.Name)
	case task.VaultIdentity():
		vault := model.Value(task.Vault)
		claims.VaultRole, claims.VaultNamespace = vault.Role, vault.Namespace
		values := claimValues(a, node, task, i.Region)
		for claim, template := range i.Vaults[task.VaultCluster()].Claims {
			extra[claim] = reference.ReplaceAllStringFunc(template, func(name string) string { return values[name] })
		}
	}
	return i.sign(ctx, claims, asked, extra)
}

// ForService signs the identity of a service of a task, or with no task of the group. name is as the
// node has expanded it. It runs on the leader.
func (i *Issuer) ForService(ctx context.Context, a *model.Allocation, task, name string) (string, error) {
	services := a.Group().Services
	if task != "" {
		services = model.Value(a.Group().Task(task)).Services
	}
	for _, service := range services {
		if service.Identity != nil && expandsTo(service.Name, name) {
			claims := i.claimsOf(a, name, cmp.Or(service.Identity.Name, "consul-service_"+name), service.Identity.Audience)
			claims.Service, claims.ConsulNamespace = name, a.Group().ConsulNamespace(task)
			return i.sign(ctx, claims, service.Identity, map[string]any{})
		}
	}
	return "", fmt.Errorf("%w: of service %q", ErrNotAsked, name)
}

var reference = regexp.MustCompile(`\$\{[^}]*\}`)

// expandsTo reports whether filling in the references of a template, such as "web-${meta.rack}", can give text.
func expandsTo(template, text string) bool {
	literals := reference.Split(template, -1)
	for n, literal := range literals {
		literals[n] = regexp.QuoteMeta(literal)
	}
	matches, _ := regexp.MatchString("^"+strings.Join(literals, ".*")+"$", text) // an invalid pattern matches nothing
	return matches
}

// claimValues returns what extra_claims may refer to.
func claimValues(a *model.Allocation, node *model.Node, task *model.Task, region string) map[string]string {
	vault := model.Value(task.Vault)
	return map[string]string{
		"${job.region}": region, "${job.namespace}": a.Namespace, "${job.id}": jobName(a), "${job.node_pool}": a.Job.NodePool,
		"${group.name}": a.TaskGroup, "${alloc.id}": a.ID, "${task.name}": task.Name,
		"${node.id}": node.ID, "${node.datacenter}": node.Datacenter, "${node.pool}": node.NodePool, "${node.class}": node.NodeClass,
		"${vault.cluster}": task.VaultCluster(), "${vault.namespace}": vault.Namespace, "${vault.role}": vault.Role,
	}
}

// CheckClaims reports a reference in extra_claims that stands for nothing.
func CheckClaims(claims map[string]string) error {
	known := claimValues(&model.Allocation{Job: new(model.Job)}, new(model.Node), new(model.Task), "")
	for _, claim := range slices.Sorted(maps.Keys(claims)) {
		for _, name := range reference.FindAllString(claims[claim], -1) {
			if _, ok := known[name]; !ok {
				return fmt.Errorf("the claim %q refers to %s, which is none of %s", claim, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
			}
		}
	}
	return nil
}
