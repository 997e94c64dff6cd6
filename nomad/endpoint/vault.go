package endpoint

import (
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/vault"
)

var errNoVault = httpapi.BadRequest("the job has a vault block, and Vault is not enabled in the servers' configuration")

// whyNoIssuer explains why a task that does not log in to Vault cannot have a token.
func (s *Server) whyNoIssuer() error {
	if _, enabled := s.Identity.Vaults[model.DefaultCluster]; !enabled {
		return errNoVault
	}
	return httpapi.BadRequest("this version of the job needs a Vault token from the servers, which have none any more; run the job again, and its tasks will log in")
}

// vaultError tells a refusal from a Vault that may answer later.
func vaultError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, vault.ErrRefused):
		return httpapi.Errorf(http.StatusForbidden, "%v", err)
	}
	return httpapi.Errorf(http.StatusBadGateway, "calling Vault: %v", err)
}

// permitVault checks that a job's tasks can, and on the word of this token may, have their policies.
func (s *Server) permitVault(r *request, job *model.Job, token string) error {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Vault == nil {
				continue
			}
			_, enabled := s.Identity.Vaults[task.VaultCluster()]
			if enabled && task.LogsInToVault() {
				continue // Vault's role says what it may have
			}
			if task.VaultCluster() != model.DefaultCluster {
				return httpapi.BadRequest("task %q asks for the Vault cluster %q, and the servers' configuration enables no vault block of that name", task.Name, task.VaultCluster())
			}
			if s.Vault == nil {
				return s.whyNoIssuer()
			}
			if err := s.Vault.Permit(r.Context(), token, task.Vault); err != nil {
				return vaultError(err)
			}
		}
	}
	return nil
}

func (s *Server) issueVaultToken(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.IdentityReply, error) {
	t, err := s.findTask(s.Store.Read(), node, q)
	if err != nil {
		return nil, err
	}
	if s.Vault == nil {
		return nil, s.whyNoIssuer()
	}
	token, err := s.Vault.Issue(r.Context(), t.alloc, q.Task)
	return &nodeproto.IdentityReply{Token: token}, vaultError(err)
}

var tokenSetting = regexp.MustCompile(`(?m)(^|[{,])\s*("?(vault|consul)_token"?\s*[=:]|"(Vault|Consul)Token"\s*:\s*"[^"])`)

// holdsToken reports whether a job's file or variables have its Vault or Consul token, which must not be stored.
func holdsToken(text *model.JobSubmission, job *model.Job) bool {
	if text == nil || job == nil {
		return false
	}
	parts := append(slices.Collect(maps.Values(text.VariableFlags)), text.Source, text.Variables)
	for _, token := range []string{job.VaultToken, job.ConsulToken} {
		if token != "" && slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(part, token) }) {
			return true
		}
	}
	// The file's own may have been overridden by a flag.
	return (strings.Contains(text.Source, "_token") || strings.Contains(text.Source, `Token"`)) && tokenSetting.MatchString(text.Source)
}
