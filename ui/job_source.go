package ui

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

type definitionPage struct {
	jobHead
	model.JobSubmission
}

func showDefinition(v *visit) (any, error) {
	head, err := loadJob(v, "definition")
	if err != nil {
		return nil, err
	}
	source, err := sourceOf(v, head.Job)
	return definitionPage{head, source}, err
}

// sourceOf returns the text that a job was made from, or else the job as JSON. All the values that its
// variables were given are in Variables.
func sourceOf(v *visit, job *model.Job) (model.JobSubmission, error) {
	source, err := optional(v.api.JobSubmission(job.ID, job.Version).Get(v.ctx))
	if err != nil {
		return model.JobSubmission{}, err
	} else if source != nil {
		source.Variables, source.VariableFlags = variablesOf(source), nil
		return *source, nil
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // the template does
	err = encoder.Encode(job)
	return model.JobSubmission{Source: text.String()}, err
}

// variablesOf returns one variables file that has the effect of a submission's file and flags.
func variablesOf(source *model.JobSubmission) string {
	if len(source.VariableFlags) == 0 {
		return source.Variables
	}
	if values, err := jobspec.GivenValues(source); err == nil {
		return values.File()
	}
	// Other tools may keep what cannot be read here. It is all shown, and a plan says what is wrong with it.
	text := source.Variables
	for _, name := range slices.Sorted(maps.Keys(source.VariableFlags)) {
		text += "\n" + name + " = " + strconv.Quote(source.VariableFlags[name])
	}
	return strings.TrimSpace(text)
}
