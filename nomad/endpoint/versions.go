package endpoint

import (
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const maxTagDescriptionBytes = 1 << 10

var (
	validTag  = lazyregexp.New(`^[^\pC/]+$`)
	allDigits = regexp.MustCompile(`^[0-9]+$`)
)

func (s *Server) versionRoutes() {
	query(s, "GET /v1/job/{job}/versions", acl.ReadJob, readJobVersions, httpapi.Params("diffs", "diff_version", "diff_tag"))
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/versions/{tag}/tag", acl.SubmitJob, s.tagVersion, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/job/{job}/versions/{tag}/tag", acl.SubmitJob, s.untagVersion)
}

func readJobVersions(r *request, tx state.ReadTx) (*model.JobVersionsResponse, error) {
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	base, err := diffBase(r, job)
	if err != nil {
		return nil, err
	}
	reply := new(model.JobVersionsResponse)
	for i, version := range job.Versions {
		reply.Versions = append(reply.Versions, job.Show(version))
		switch {
		case base != nil:
			reply.Diffs = append(reply.Diffs, jobspec.Diff(base, version.Spec))
		case i > 0 && r.Flag("diffs"):
			reply.Diffs = append(reply.Diffs, jobspec.Diff(version.Spec, job.Versions[i-1].Spec))
		}
	}
	return reply, nil
}

// diffBase returns the version that every other is to be compared with, or nil if the request names none.
func diffBase(r *request, job *jobstate.Record) (*model.Job, error) {
	switch tag, number := r.Param("diff_tag"), r.Param("diff_version"); {
	case tag != "" && number != "":
		return nil, httpapi.BadRequest("give diff_tag or diff_version, not both")
	case tag != "":
		if i := job.Tagged(tag); i >= 0 {
			return job.Versions[i].Spec, nil
		}
		return nil, httpapi.NotFound(fmt.Sprintf("tag %.200q", tag))
	case number == "":
		return nil, nil
	}
	number, err := r.Uint("diff_version")
	if err != nil {
		return nil, err
	}
	if version, kept := job.Version(number); kept {
		return version.Spec, nil
	}
	return nil, httpapi.NotFound(fmt.Sprintf("version %d", number))
}

func (s *Server) tagVersion(r *request, in *model.TagVersionRequest) (*model.JobResponse, error) {
	job, err := findJob(r, s.Store.Read())
	name := r.PathValue("tag")
	switch {
	case err != nil:
		return nil, err
	case utf8.RuneCountInString(name) > 128 || !validTag.MatchString(name) || allDigits.MatchString(name): // a number would be taken for a version
		return nil, httpapi.BadRequest("a tag is up to 128 printable characters other than a slash, and no number; not %.200q", name)
	case len(in.Description) > maxTagDescriptionBytes:
		return nil, httpapi.BadRequest("the description is longer than %d bytes", maxTagDescriptionBytes)
	case in.Latest && model.Value(in.Version) != 0:
		return nil, httpapi.BadRequest("give Version or Latest, not both")
	}
	command := state.TagVersion{Job: job.Key(), Name: name, Description: in.Description}
	if !in.Latest {
		command.Version = in.Version
	}
	return s.changeJob(r, job.Key(), command)
}

func (s *Server) untagVersion(r *request) (*model.JobResponse, error) {
	job, err := findJob(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	return s.changeJob(r, job.Key(), state.UntagVersion{Job: job.Key(), Name: r.PathValue("tag")})
}
