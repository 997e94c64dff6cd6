package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// ACLConfig says whether tokens are checked, and how they are made.
type ACLConfig struct {
	Enabled bool
	// AuthoritativeRegion keeps policies, roles and global tokens. The default is this region.
	AuthoritativeRegion string
	// MinTokenTTL and MaxTokenTTL bound the life of a token that expires.
	MinTokenTTL, MaxTokenTTL time.Duration
	// ResetFile allows a second bootstrap if it holds the index of the first.
	ResetFile string
	// HasSocket means that root can reach this server without a token, so nobody else may bootstrap.
	HasSocket bool
	// Dev is the agent's -dev.
	Dev bool
}

func (c ACLConfig) withDefaults(region string) ACLConfig {
	c.AuthoritativeRegion = cmp.Or(c.AuthoritativeRegion, region)
	c.MinTokenTTL, c.MaxTokenTTL = cmp.Or(c.MinTokenTTL, time.Minute), cmp.Or(c.MaxTokenTTL, 24*time.Hour)
	return c
}

var (
	errUnknownToken = fmt.Errorf("%w: ACL token not found", acl.ErrDenied)
	errExpiredToken = fmt.Errorf("%w: ACL token expired", acl.ErrDenied)
	errACLDisabled  = httpapi.BadRequest("ACL support disabled")
)

// authenticate returns what the holder of a token, or of a workload identity, may do now.
// A caller who shows neither is the account that came to a socket, if any.
func (s *Server) authenticate(ctx context.Context, secret string) (*acl.ACL, error) {
	tx := s.Store.Read()
	if user := transport.SocketUserOf(ctx); user != nil && (secret == "" || !s.ACL.Enabled) {
		if rights, err := s.socketACL(tx, user); rights != nil || err != nil {
			return rights, err
		}
	}
	if !s.ACL.Enabled {
		return acl.WithoutACLs(s.ACL.Dev), nil
	}
	if secret == "" {
		return &acl.ACL{Rules: s.compile(tx, []string{model.AnonymousPolicy})}, nil
	}
	return s.holderOf(ctx, tx, secret)
}

// holderOf returns what a secret allows, whether or not ACLs are on.
func (s *Server) holderOf(ctx context.Context, tx state.ReadTx, secret string) (*acl.ACL, error) {
	if token := state.TokenWithSecret(tx, secret); token != nil {
		if token.SessionOf != "" && !token.Expired(time.Now()) {
			token = state.Tokens.Get(tx, token.SessionOf)
		}
		if token == nil || token.Expired(time.Now()) {
			return nil, errExpiredToken
		}
		if token.Socket != nil {
			return s.standInACL(tx, token)
		}
		return &acl.ACL{
			Accessor: token.AccessorID, User: token.User, Account: token.Account, Groups: token.Groups,
			Management: token.Type == model.ManagementToken, Rules: s.compile(tx, policiesOf(tx, token)),
		}, nil
	}
	return s.authenticateWorkload(ctx, tx, secret)
}

// authenticateAnywhere allows for a follower that is shown a token before it has heard of it.
func (s *Server) authenticateAnywhere(ctx context.Context, secret string) (*acl.ACL, error) {
	rights, err := s.authenticate(ctx, secret)
	if err != nil && s.Cluster.CatchUp(ctx) {
		return s.authenticate(ctx, secret)
	}
	return rights, err
}

// policiesOf names a token's policies, those of its roles included.
func policiesOf(tx state.ReadTx, token *model.ACLToken) []string {
	names := slices.Clip(token.Policies)
	for _, link := range token.Roles {
		for _, policy := range model.Value(state.Roles.Get(tx, link.ID)).Policies {
			names = append(names, policy.Name)
		}
	}
	return names
}

// taskACL lets a task find services, read its job's variables, and do whatever
// the policies that are attached to it allow. A child job counts as its parent.
//
// Any user may have taken the name of a job that runs as its owner. So such a job gets no
// variables by its name, and only the policies that name its owner too.
func (s *Server) taskACL(tx state.ReadTx, a *model.Allocation, task string) *acl.ACL {
	job := cmp.Or(a.Job.ParentID, a.JobID)
	var attached []string
	for policy := range state.Policies.All(tx) {
		if to := policy.JobACL; to != nil && to.Namespace == a.Namespace && to.JobID == job &&
			(to.Owner == a.Job.Owner || to.Owner == "" && !a.Job.Confined()) &&
			cmp.Or(to.Group, a.TaskGroup) == a.TaskGroup && cmp.Or(to.Task, task) == task {
			attached = append(attached, policy.Name)
		}
	}
	rules := s.compile(tx, attached)
	rules.Grant(a.Namespace, acl.ReadServices)
	path := ""
	for _, segment := range []string{jobVariables, "/" + job, "/" + a.TaskGroup, "/" + task} {
		// A name that cannot be in a path, such as "*", must not become a pattern.
		path += segment
		if validPath.MatchString(path) && !a.Job.Confined() {
			rules.Grant(acl.VariableScope(a.Namespace, path), acl.ReadVariable|acl.ListVariables)
		}
	}
	rights := &acl.ACL{Accessor: "alloc:" + a.ID, Rules: rules}
	if own := a.Group().Task(task); own != nil && model.Value(own.Identity).Steps {
		rights.StepsIn = acl.RefOf(a.Job, own)
	}
	return rights
}

// compile adds up policies. A name with no policy grants nothing.
func (s *Server) compile(tx state.ReadTx, names []string) acl.Rules {
	rules := acl.Rules{}
	for _, name := range names {
		if policy := state.Policies.Get(tx, name); policy != nil {
			rules.Merge(s.parsePolicy(policy.Rules))
		}
	}
	return rules
}

// maxCachedPolicies is more than most clusters have. Past it, a request only takes longer.
const maxCachedPolicies = 4096

// parsePolicy is cached by the policy's text, so its answer cannot be out of date.
func (s *Server) parsePolicy(text string) acl.Rules {
	rules, cached := s.policies.Get(text)
	if !cached {
		rules, _ = acl.Parse(text) // it was checked when stored; if not, it grants nothing
		s.policies.Add(text, rules)
	}
	return rules
}

// writeACL commits a change to ACLs, in the authoritative region if all regions share it.
func (s *Server) writeACL(r *request, shared bool, command state.Command) (state.Result, error) {
	if err := s.checkACLRegion(shared); err != nil {
		return state.Result{}, err
	}
	return s.commit(r, command)
}

func (s *Server) checkACLRegion(shared bool) error {
	switch {
	case !s.ACL.Enabled:
		return errACLDisabled
	case shared && s.ACL.AuthoritativeRegion != s.Region:
		return httpapi.Elsewhere{Region: s.ACL.AuthoritativeRegion}
	}
	return nil
}

// aclQuery adds a read that has no meaning while ACLs are off.
func aclQuery[Out any](s *Server, pattern string, need acl.Capability, handler func(*request, state.ReadTx) (Out, error), options ...httpapi.Option) {
	query(s, pattern, need, func(r *request, tx state.ReadTx) (out Out, err error) {
		if !s.ACL.Enabled {
			return out, errACLDisabled
		}
		return handler(r, tx)
	}, options...)
}
