package jobspec

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

func isDefaultIdentity(identity *model.WorkloadIdentity) bool {
	return identity.Name == "" || identity.Name == model.DefaultIdentity
}

// separateDefaultIdentity moves the default identity out of a task's identity blocks, to its own field.
func separateDefaultIdentity(t *model.Task) error {
	i := slices.IndexFunc(t.Identities, isDefaultIdentity)
	if i < 0 {
		return nil
	}
	if t.Identity != nil || slices.ContainsFunc(t.Identities[i+1:], isDefaultIdentity) {
		return errors.New("only one identity block can be the default one; give the others a name")
	}
	t.Identity = t.Identities[i]
	t.Identities = slices.Delete(t.Identities, i, i+1)
	return nil
}

type identityExtras struct {
	ServiceName string `hcl:"service_name,optional"`
}

func finishIdentity(_ *model.WorkloadIdentity, extras *identityExtras) error {
	if extras.ServiceName != "" {
		return errors.New("service_name is always that of the identity's service, and Nomad's servers fill it in; remove it")
	}
	return nil
}

// setIdentityDefaults spells each default one way, as the zero value. Nomad's exports spell them
// out, and running such a job must not restart the tasks of the same job from a file.
func setIdentityDefaults(t *model.Task) {
	_ = separateDefaultIdentity(t) // validation reports a second default identity
	if identity := t.Identity; identity != nil && isDefaultIdentity(identity) {
		identity.Name = ""
		identity.Audience = slices.DeleteFunc(identity.Audience, func(audience string) bool { return audience == model.APIAudience })
	}
	for _, identity := range append([]*model.WorkloadIdentity{t.Identity}, t.Identities...) {
		setChangeDefaults(identity)
	}
	if Equal(t.Identity, new(model.WorkloadIdentity)) {
		t.Identity = nil
	}
	if t.Vault != nil {
		omitDefaultCluster(&t.Vault.Cluster)
	}
	setConsulDefaults(t.Consul)
}

func setChangeDefaults(identity *model.WorkloadIdentity) {
	if identity == nil {
		return
	}
	if identity.ChangeMode == "noop" {
		identity.ChangeMode = ""
	}
	identity.ChangeSignal = strings.ToUpper(identity.ChangeSignal)
}

func setConsulDefaults(c *model.Consul) {
	if c == nil {
		return
	}
	omitDefaultCluster(&c.Cluster)
	if c.Namespace == "default" { // the free Consul takes no name for its one namespace
		c.Namespace = ""
	}
}

func omitDefaultCluster(name *string) {
	if *name == model.DefaultCluster {
		*name = ""
	}
}

// An identity's name becomes part of a file's and of a variable's.
var identityName = lazyregexp.New(`^[a-zA-Z0-9_-]{1,128}$`)

// minIdentityTTL leaves time to renew a token, whose expiry is counted in whole seconds.
const minIdentityTTL = 2 * time.Second

func (r *report) identities(t *model.Task) {
	if t.Identity != nil {
		r.require(t.Identity.Name == "", "an identity with a name belongs in Identities, not in Identity")
		r.taskIdentity(t, t.Identity)
	}
	if !r.atMost("identities", len(t.Identities), maxBlocks) {
		return
	}
	unique(r, "identity", t.Identities, func(identity *model.WorkloadIdentity) string { return identity.Name })
	for _, identity := range t.Identities {
		r.require(!isDefaultIdentity(identity), "only one identity block can be the default one; give the others a name")
		r.taskIdentity(t, identity)
	}
}

func (r *report) taskIdentity(t *model.Task, identity *model.WorkloadIdentity) {
	r.enter("identity", identity.Name)
	defer r.leave()
	r.token(identity)
	named := !isDefaultIdentity(identity)
	r.require(!named || identityName.MatchString(identity.Name), `name must be up to 128 letters, digits, "-" and "_"`)
	if named && len(identity.Audience) == 0 {
		r.warn("without aud, any system that is shown the token can pass it on to another")
	}
	r.require(!identity.Steps || !named && identity.Exposed(), "steps is for the default identity, and needs env or file")
	r.require(identity.Filepath == "" || identity.File, "filepath needs file = true")
	r.inside("filepath", identity.Filepath)
	oneOf(r, "change_mode", cmp.Or(identity.ChangeMode, "noop"), "noop", "restart", "signal")
	r.signal("change_signal", identity.ChangeSignal)
	r.require(identity.ChangeMode != "signal" || identity.ChangeSignal != "", `change_mode = "signal" needs a change_signal`)
	r.noEffect(identity.ChangeMode != "signal" && identity.ChangeSignal != "", "change_signal", `without change_mode = "signal"`)
	r.noEffect(identity.ChangeMode != "" && (identity.TTL == 0 || !identity.Exposed()), "change_mode", "without a ttl, and env or file")
	if identity.Env && identity.TTL > 0 && identity.ChangeMode != "restart" {
		r.warn(`the token in the task's environment expires after %v; set change_mode = "restart", or read it from its file`, identity.TTL)
	}
	logsIn := identity.Name == model.ConsulIdentity || identity.Name == t.VaultIdentity() && t.Vault != nil
	r.noEffect(named && !identity.Exposed() && !logsIn, "it", "without env or file")
}

// token checks what goes into an identity's token.
func (r *report) token(identity *model.WorkloadIdentity) {
	r.atMost("audiences", len(identity.Audience), maxBlocks)
	r.require(!slices.Contains(identity.Audience, ""), "an audience cannot be empty")
	if identity.TTL != 0 {
		r.atLeast("ttl", &identity.TTL, minIdentityTTL)
	}
}

func (r *report) serviceIdentity(s *model.Service) {
	r.consulCluster(s.Cluster)
	identity := s.Identity
	if identity == nil {
		return
	}
	r.enter("identity", "")
	defer r.leave()
	r.token(identity)
	r.noEffect(s.Provider != model.ProviderConsul, "it", `without provider = "consul"`)
	r.noEffect(identity.Exposed() || identity.Steps || identity.Filepath+identity.ChangeMode+identity.ChangeSignal != "",
		"any key but name, aud and ttl", "in the identity of a service, which only its node uses")
}

func (r *report) consulCluster(name string) {
	if name != "" {
		r.fail("cluster %q: an agent has one Consul, named %q; several are a feature of Nomad Enterprise that Caravan lacks", name, model.DefaultCluster)
	}
}

// ValidVaultName reports whether a Vault can have this name, which becomes part of an identity's.
func ValidVaultName(name string) bool { return name != "" && identityName.MatchString("vault_"+name) }
