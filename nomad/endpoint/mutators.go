package endpoint

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec/connect"
)

// A mutator changes a job that has arrived to be validated, planned or registered. The job has its
// defaults, and may still be invalid. Given its own result a mutator changes nothing, so that a job
// can be read back and run again.
type mutator func(*model.Job) (warnings []string, err error)

// mutators lists them in the order in which they run. Validation, the caller's rights and quota
// all come afterwards, and so cover what they add.
func (s *Server) mutators() []mutator {
	return []mutator{
		s.useNativeServices,
		addConnectProxies,
		s.addIdentities, // last, so that added tasks get theirs
	}
}

// mutate stops at the first mutator that fails.
func (s *Server) mutate(job *model.Job) (warnings []string, _ error) {
	for _, change := range s.mutators() {
		more, err := change(job)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, more...)
	}
	return warnings, nil
}

func addConnectProxies(job *model.Job) ([]string, error) {
	connect.Expand(job)
	return nil, nil
}

func (s *Server) addIdentities(job *model.Job) ([]string, error) {
	return s.Identity.AddImplicit(job, s.Vault != nil), nil
}
