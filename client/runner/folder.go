package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
)

// buildFolder has no tear-down: the folder stays until the client collects it.
func (a *Alloc) buildFolder(_, _ context.Context) error {
	if err := a.Dir.Build(a.taskNames()); err != nil {
		return fmt.Errorf("building the allocation's folder: %w", err)
	}
	return nil
}

func (a *Alloc) mountSecrets(_, _ context.Context) error {
	for _, spec := range a.Spec().Group().Tasks {
		if getsSecrets(spec) {
			if err := a.Dir.MountSecrets(spec.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// discardSecrets also covers what a task wrote itself, in a folder that was not held in memory.
func (a *Alloc) discardSecrets(context.Context) error {
	err := a.Dir.DiscardAllSecrets()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.tasks {
		t.record.VaultToken = "" // the record is stored again as the allocation ends
	}
	return err
}

// getsSecrets reports whether the agent may write secrets for the task. Only then is
// its secrets folder worth a mount, each of which slows the start of every container.
func getsSecrets(spec *model.Task) bool {
	downloadsSecrets := slices.ContainsFunc(spec.Artifacts, func(a *model.Artifact) bool {
		return strings.Contains(strings.ToLower(a.RelativeDest), allocdir.Secrets) // ${NOMAD_SECRETS_DIR} too
	})
	identityFile := slices.ContainsFunc(spec.ExposedIdentities(), func(identity *model.WorkloadIdentity) bool { return identity.File })
	return downloadsSecrets || len(spec.Templates) > 0 || spec.Vault != nil || identityFile || spec.IdentityNamed(model.ConsulIdentity) != nil || spec.Kind != ""
}
