package ui

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

func changeJob(v *visit) (next string, err error) {
	key := v.jobKey()
	next = v.links.job(key.Namespace, key.ID)
	switch v.arg("verb") {
	case "stop":
		if _, err = v.api.StopJob(v.ctx, key.ID, api.StopOptions{}); err == nil {
			err = stopLaunches(v, key.ID)
		}
	case "start":
		err = startJob(v, key.ID)
	case "rerun":
		_, err = v.api.RerunJob(v.ctx, model.JobRerunRequest{JobID: key.ID, OnlyFailed: v.field("only-failed") != ""})
	case "suspend":
		_, err = v.api.SuspendJob(v.ctx, key.ID)
	case "resume":
		_, err = v.api.ResumeJob(v.ctx, key.ID)
	case "launch":
		_, err = v.api.ForcePeriodic(v.ctx, key.ID)
	case "promote":
		var there *api.Client
		if there, err = v.api.WhereJobRuns(v.ctx, key.ID); err == nil {
			_, err = there.PromoteDeployment(v.ctx, v.field("deployment"))
		}
	case "scale":
		err = scaleJob(v, key.ID)
	case "revert":
		if err = revertJob(v, key.ID); err == nil {
			err = stopLaunches(v, key.ID)
		}
	case "dispatch":
		return dispatchJob(v, key)
	default:
		err = v.noSuchAction()
	}
	return next, err
}

func (v *visit) number(field string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(v.field(field)))
	if err != nil || n < 0 {
		return 0, badField(field, "The %s must be a whole number, not %q.", field, v.field(field))
	}
	return n, nil
}

// stopLaunches stops the jobs that one has launched and that have not ended, if the form asks for that.
func stopLaunches(v *visit, parent string) error {
	if v.field("launches") == "" {
		return nil
	}
	jobs, err := v.api.Jobs().Prefix(parent + "/").Get(v.ctx)
	errs := []error{err}
	for _, job := range jobs {
		if job.ParentID == parent && job.Status != model.JobDead {
			_, err := v.api.StopJob(v.ctx, job.ID, api.StopOptions{})
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// overtaken words the conflict of an action with a change that came after a version of a job. The API
// speaks of indexes there.
func (v *visit) overtaken(id string, version uint64, err error) error {
	if !errors.Is(err, api.ErrConflict) {
		return err
	}
	if job, readErr := v.api.Job(id).Get(v.ctx); readErr != nil || job.Version == version {
		return err
	}
	return refusal(http.StatusConflict, "Someone changed this job in the meantime, so nothing was done. Look at it again first.")
}

func startJob(v *visit, id string) error {
	job, err := v.api.Job(id).Get(v.ctx)
	if err != nil {
		return err
	}
	source, err := optional(v.api.JobSubmission(id, job.Version).Get(v.ctx))
	if err != nil {
		return err
	}
	job.Stop = false
	_, err = v.api.RegisterJob(v.ctx, model.JobRegisterRequest{Job: job, Submission: source, EnforceIndex: true, JobModifyIndex: job.JobModifyIndex})
	return v.overtaken(id, job.Version, err)
}

func scaleJob(v *visit, id string) error {
	count, err := v.number("count")
	if err != nil {
		return err
	}
	target := map[string]string{model.TargetGroup: v.field("group")}
	_, err = v.api.ScaleJob(v.ctx, id, model.ScalingRequest{Count: &count, Target: target, Message: "Scaled in the web UI"})
	return err
}

// revertJob holds the form to the version that was current when its dialog said what would happen.
func revertJob(v *visit, id string) error {
	version, err := v.number("version")
	if err != nil {
		return err
	}
	request := model.JobRevertRequest{JobVersion: uint64(version)}
	if v.field("current") != "" {
		current, err := v.number("current")
		if err != nil {
			return err
		}
		request.EnforcePriorVersion = new(uint64(current))
	}
	_, err = v.api.RevertJob(v.ctx, id, request)
	if request.EnforcePriorVersion == nil {
		return err
	}
	return v.overtaken(id, *request.EnforcePriorVersion, err)
}

func dispatchJob(v *visit, parent model.JobKey) (string, error) {
	request := model.JobDispatchRequest{Payload: []byte(v.field("payload")), Meta: map[string]string{}}
	for name := range v.r.PostForm {
		if key, isMeta := strings.CutPrefix(name, "meta."); isMeta && v.field(name) != "" {
			request.Meta[key] = v.field(name)
		}
	}
	child, err := v.api.DispatchJob(v.ctx, parent.ID, request, "")
	return v.links.job(parent.Namespace, child.DispatchedJobID), err
}
