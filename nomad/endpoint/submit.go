package endpoint

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/cron"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) submitRoutes() {
	const submit = acl.SubmitJob | acl.OwnJobs | acl.PerObject
	httpapi.HandleJSON(s.Mux, "PUT /v1/jobs/parse", acl.ParseJob|acl.SubmitJob, s.parseJob, httpapi.On(httpapi.AnyServer))
	httpapi.HandleJSON(s.Mux, "PUT /v1/validate/job", acl.ReadJob|submit, s.validateJob)
	httpapi.HandleJSON(s.Mux, "PUT /v1/jobs", submit, s.registerJob)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}", submit, s.registerJob)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/plan", submit, s.planJob)
	httpapi.HandleJSON(s.Mux, "PUT /v1/jobs/rerun", submit, s.rerunJob)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/extend", acl.SubmitJob, s.extendJob)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/revert", acl.SubmitJob, s.revertJob)
}

// Envelope is what Nomad's clients send beside a job. Tokens count only in
// headers, and there are no Sentinel policies to override.
type Envelope struct {
	Region, Namespace, SecretID string
	PolicyOverride              bool
}

type (
	validateRequest struct {
		model.JobValidateRequest
		Envelope
	}
	registerRequest struct {
		model.JobRegisterRequest
		Envelope
	}
	planRequest struct {
		model.JobPlanRequest
		Envelope
	}
)

// maxParses bounds memory: the worst file that the limits allow takes most of a gigabyte to read.
const maxParses = 2

func (s *Server) parseJob(r *request, in *model.JobParseRequest) (any, error) {
	if err := s.parses.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	defer s.parses.Release(1)
	source := jobspec.Source{Path: "input.hcl", Text: []byte(in.JobHCL)}
	if in.HCLv1 {
		source.Format = jobspec.HCL1
	}
	if in.Variables != "" {
		source.VarFiles = []jobspec.File{{Path: "variables.hcl", Text: []byte(in.Variables)}}
	}
	if !in.Canonicalize {
		job, err := jobspec.ParseToJSON(source)
		if err != nil {
			return nil, httpapi.BadRequest("%w", err)
		}
		return job, nil
	}
	job, err := jobspec.Parse(source)
	if err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	jobspec.SetDefaults(job)
	return job, nil
}

// receive settles which region and namespace a submitted job is for, checks that
// the caller may be there, and sets the job's defaults. The URL outranks the job.
func (s *Server) receive(r *request, job *model.Job, envelope Envelope) error {
	if job == nil {
		return httpapi.BadRequest(`the request has no job; send {"Job": {...}}`)
	}
	job.Namespace = cmp.Or(r.Param("namespace"), envelope.Namespace, job.Namespace, model.DefaultNamespace)
	if err := r.Permit(job.Namespace); err != nil && !r.ACL.Allows(job.Namespace, acl.OwnJobs) {
		return err
	}
	// Tools fill in the default region when they know of none.
	if region := cmp.Or(r.Param("region"), envelope.Region, job.Region); region != "" && region != s.Region && region != model.DefaultRegion {
		return httpapi.Elsewhere{Region: region}
	}
	job.Region = s.Region
	job.NodePool = cmp.Or(job.NodePool, defaultPool(model.Value(state.Namespaces.Get(s.Store.Read(), job.Namespace))))
	job.Priority = cmp.Or(job.Priority, s.Jobs.JobDefaultPriority)
	jobspec.SetDefaults(job)
	if id := r.PathValue("job"); id != "" && id != job.ID {
		return httpapi.BadRequest("the URL names job %q, and the body %q", id, job.ID)
	}
	return nil
}

// A validator checks a job's own rules: [jobspec.ValidateUpTo], or [jobspec.ValidateForPlan].
type validator func(job *model.Job, maxPriority int) (warnings []string, err error)

// admit is all that a job goes through between arriving and being stored or planned.
func (s *Server) admit(r *request, job *model.Job, envelope Envelope, check validator) (warnings []string, err error) {
	if err := s.receive(r, job, envelope); err != nil {
		return nil, err
	}
	if fields := jobspec.Unsupported(job); len(fields) > 0 {
		return nil, httpapi.BadRequest("Caravan does not support: %s", strings.Join(fields, "; "))
	}
	if warnings, err = s.validateNew(job, check); err != nil {
		return nil, httpapi.BadRequest("the job is invalid: %w", err)
	}
	vaultToken, secretEnv, personal := job.VaultToken, job.SecretEnv, jobspec.IsPersonal(job)
	jobspec.ClearServerFields(job)
	job.SparesOtherNamespaces = !r.ACL.Allows(job.Namespace, acl.EvictOtherNamespaces)
	if err := permitConnect(r, job); err != nil {
		return nil, err
	}
	if err := s.settleOwner(r, job, personal); err != nil {
		return nil, err
	}
	if job.Confined() && !r.ACL.Owns(job) {
		warnings = append(warnings, fmt.Sprintf("job %q belongs to %s, who can read this version, and it runs as them; purge it first to make it yours", job.ID, job.Owner))
	}
	if err := s.sealEnv(r, job, secretEnv); err != nil {
		return nil, err
	}
	if err := s.Notifications.Check(job); err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	if err := s.permitVault(r, job, vaultToken); err != nil {
		return nil, err
	}
	return warnings, cmp.Or(permitVolumes(r, job), s.permitPriority(r, s.Store.Read(), job), permitUnqueued(r, s.Store.Read(), job))
}

// validateNew runs the mutators on a job that has just arrived, and validates it.
func (s *Server) validateNew(job *model.Job, check validator) ([]string, error) {
	changes, err := s.mutate(job)
	if err != nil {
		return nil, err
	}
	warnings, err := s.validate(s.Store.Read(), job, check)
	return append(changes, warnings...), err
}

// validate adds the rules of the job's namespace and of the cluster to the job's own.
func (s *Server) validate(tx state.ReadTx, job *model.Job, check validator) (warnings []string, err error) {
	if warnings, err = check(job, s.Jobs.JobMaxPriority); err != nil {
		return warnings, err
	}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Resources.MemoryMaxMB != 0 && !state.SchedulerConfig(tx).MemoryOversubscriptionEnabled {
				warnings = append(warnings, fmt.Sprintf("memory_max of task %q has no effect until memory oversubscription is enabled in the scheduler configuration", task.Name))
			}
		}
	}
	unlimited, err := checkRunLimits(state.WithRunTimes(tx, job))
	if err != nil {
		return warnings, err
	}
	warnings = append(warnings, unlimited...)
	warnings = append(warnings, s.killLimits.warnings(tx, job)...)
	if p := job.Periodic; p != nil && *p.Enabled && !job.IsParameterized() && cron.NextLaunch(job, time.Now()).IsZero() {
		warnings = append(warnings, "the periodic schedule names no time in the future, so nothing will be launched")
	}
	if warning := s.rules.warning(tx, job); warning != "" {
		warnings = append(warnings, warning)
	}
	warnings = append(warnings, s.fleet.warnings(tx, job)...)
	return warnings, obeysNamespace(model.Value(state.Namespaces.Get(tx, job.Namespace)), job)
}

func permitVolumes(r *request, job *model.Job) error {
	for _, group := range job.TaskGroups {
		if err := permitCSI(r, job, group); err != nil {
			return err
		}
		for name, volume := range group.Volumes {
			if volume.IsCSI() {
				continue
			}
			need := acl.MountReadWrite
			if volume.ReadOnly && !jobspec.SharesMounts(group, name) {
				need = acl.MountReadOnly
			}
			if err := r.Require(volume.Source, need); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOpen applies reject_job_registration, which only a management token gets past.
func (s *Server) checkOpen(r *request) error {
	if state.SchedulerConfig(s.Store.Read()).RejectJobRegistration && (!s.ACL.Enabled || !r.ACL.Management) {
		return httpapi.Errorf(http.StatusForbidden, "the cluster takes no new work: reject_job_registration is set in the scheduler configuration")
	}
	return nil
}

func (s *Server) checkEvalPriority(priority int) error {
	if priority < 0 || priority > s.Jobs.JobMaxPriority {
		return httpapi.BadRequest("the evaluation's priority must be between 1 and %d, not %d", s.Jobs.JobMaxPriority, priority)
	}
	return nil
}

// bullets joins warnings into the one text that Nomad's clients print.
func bullets(warnings []string) string {
	if len(warnings) == 0 {
		return ""
	}
	return "* " + strings.Join(warnings, "\n* ")
}

func (s *Server) validateJob(r *request, in *validateRequest) (*model.JobValidateResponse, error) {
	if err := s.receive(r, in.Job, in.Envelope); err != nil {
		return nil, err
	}
	warnings, err := s.validateNew(in.Job, jobspec.ValidateUpTo)
	for _, field := range jobspec.Unsupported(in.Job) {
		warnings = append(warnings, field+" is not supported, so the job would be refused")
	}
	reply := &model.JobValidateResponse{DriverConfigValidated: true, Warnings: bullets(warnings)}
	if err != nil {
		reply.Error, reply.ValidationErrors = err.Error(), strings.Split(err.Error(), "\n")
	}
	return reply, nil
}

func (s *Server) registerJob(r *request, in *registerRequest) (*model.JobResponse, error) {
	secret, namedOwner := holdsToken(in.Submission, in.Job), model.Value(in.Job).Owner
	if in.CoresAsShares {
		coresToShares(s.Store.Read(), in.Job)
	}
	warnings, err := s.admit(r, in.Job, in.Envelope, jobspec.ValidateUpTo)
	if err := cmp.Or(err, s.checkOpen(r), s.checkEvalPriority(in.EvalPriority)); err != nil {
		return nil, err
	}
	if err := checkMeansOwner(r, in.Job, namedOwner); err != nil {
		return nil, err
	}
	if err := s.checkPriority(r, s.Store.Read(), in.Job.Namespace, in.EvalPriority); err != nil {
		return nil, err
	}
	if in.MustFit {
		if warnings, err = s.requireFit(in.Job, warnings); err != nil {
			return nil, err
		}
	}
	command := state.RegisterJob{Job: in.Job, Submission: in.Submission, EvalPriority: in.EvalPriority, PreserveCounts: in.PreserveCounts}
	command.WhileLive = in.WhileLive
	if in.EnforceIndex {
		command.EnforceIndex = &in.JobModifyIndex
	}
	if secret {
		command.Submission = nil
		warnings = append(warnings, "the job's file is not kept, since it holds a Vault or Consul token")
	} else if text := in.Submission; text != nil && len(text.Source)+len(text.Variables)+sizeOf(text.VariableFlags) > s.Jobs.maxSourceBytes() {
		command.Submission = nil
		if limit := s.Jobs.maxSourceBytes(); limit > 0 {
			warnings = append(warnings, fmt.Sprintf("the job's file is not kept, since it is larger than %d bytes", limit))
		}
	}
	if command.Submission, err = s.withoutSensitive(r, command.Submission); err != nil {
		return nil, err
	}
	before := state.Job(s.Store.Read(), in.Job.Key())
	reply, err := s.storeJob(r, in.Job, command)
	if hasRun(before, reply.JobModifyIndex) {
		warnings = append(warnings, fmt.Sprintf(`this version of the job has already run, so nothing was started. To run it again, use "nomad job rerun %s".`, in.Job.ID))
	}
	reply.Warnings = bullets(warnings)
	return reply, err
}

// hasRun reports whether a job, as it was before a submission, is finished batch work that the submission left as it was.
func hasRun(job *jobstate.Record, modifyIndex uint64) bool {
	return job != nil && job.Spec().JobModifyIndex == modifyIndex && job.Spec().Type.RunsOnce() && job.Status == model.JobDead && !job.Spec().Stop
}

// withoutSensitive may parse the text, and so waits its turn like any other parse.
func (s *Server) withoutSensitive(r *request, text *model.JobSubmission) (*model.JobSubmission, error) {
	if !jobspec.MayHoldSensitive(text) {
		return text, nil
	}
	if err := s.parses.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	defer s.parses.Release(1)
	return jobspec.WithoutSensitive(text), nil
}

func sizeOf(items map[string]string) (bytes int) {
	for key, value := range items {
		bytes += len(key) + len(value)
	}
	return bytes
}

// changeJob commits a command that changes a job.
func (s *Server) changeJob(r *request, key model.JobKey, command state.Command) (*model.JobResponse, error) {
	result, err := s.commit(r, command)
	reply := &model.JobResponse{EvalID: result.EvalID, JobModifyIndex: result.Index}
	if result.EvalID != "" {
		reply.EvalCreateIndex = result.Index
	}
	// A command may leave the version as it was.
	if job := state.Job(s.Store.Read(), key); job != nil {
		reply.JobModifyIndex = min(result.Index, job.Spec().JobModifyIndex)
		reply.JobNumber = job.Spec().Number
	}
	return reply, err
}

func (s *Server) revertJob(r *request, in *model.JobRevertRequest) (*model.JobResponse, error) {
	tx := s.Store.Read()
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	command := state.RevertJob{Job: job.Key(), Version: in.JobVersion, EnforcePriorVersion: in.EnforcePriorVersion, Submitter: r.ACL.Accessor}
	// What an old version may do depends on who brings it back, and when.
	if version, kept := job.Version(in.JobVersion); kept {
		if version.Spec.Confined() != job.Spec().Confined() {
			return nil, httpapi.BadRequest("of version %d and the current one, only one runs as the job's owner; submit the job again instead", in.JobVersion)
		}
		if err := r.ACL.CheckActing(version.Spec, acl.SubmitJob); err != nil {
			return nil, err
		}
		if _, err := s.validate(tx, version.Spec, jobspec.ValidateUpTo); err != nil {
			return nil, httpapi.BadRequest("version %d is no longer valid: %w", in.JobVersion, err)
		}
		if err := cmp.Or(
			permitConnect(r, version.Spec), permitVolumes(r, version.Spec), s.permitPriority(r, tx, version.Spec),
			permitUnqueued(r, tx, version.Spec), s.permitVault(r, version.Spec, in.VaultToken), s.checkOpen(r),
		); err != nil {
			return nil, err
		}
		return s.storeJob(r, version.Spec, command)
	}
	return s.changeJob(r, job.Key(), command)
}
