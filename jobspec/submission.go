package jobspec

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// Submission returns what servers keep of a source: its text, and enough to read the same job from it again.
func (s Source) Submission() (*model.JobSubmission, error) {
	text := &model.JobSubmission{Source: string(s.Text), Format: string(s.Format), VariableFlags: s.Vars}
	hasEnv := slices.ContainsFunc(s.Env, func(pair string) bool { return strings.HasPrefix(pair, "NOMAD_VAR_") })
	switch {
	case s.Format != HCL2:
	case hasEnv || len(s.VarFiles) > 1:
		// These may override each other, which the lines of one file may not.
		inputs := s.inputs()
		inputs.Vars = nil
		values, err := hclfile.GivenValues(s.name(), s.Text, inputs)
		if err != nil {
			return nil, err
		}
		text.Variables = values.File()
	case len(s.VarFiles) == 1:
		text.Variables = string(s.VarFiles[0].Text) + "\n"
	}
	return text, nil
}

// GivenValues returns the values that a job's text was given for its variables, by file or by flag.
func GivenValues(text *model.JobSubmission) (hclfile.Values, error) {
	inputs := hclfile.Inputs{Vars: text.VariableFlags, VarFiles: []hclfile.File{{Path: "variables.hcl", Text: []byte(text.Variables)}}}
	return hclfile.GivenValues("input.hcl", []byte(text.Source), inputs)
}

// MayHoldSensitive reports, without parsing it, whether a job's text needs [WithoutSensitive].
func MayHoldSensitive(text *model.JobSubmission) bool {
	return text != nil && len(text.VariableFlags)+len(text.Variables) > 0 && strings.Contains(text.Source, "sensitive")
}

// WithoutSensitive returns a job's text without the values that were given for variables with
// sensitive = true, and with their names. Of a variables file that mentions one, only the values
// of the others are kept.
func WithoutSensitive(text *model.JobSubmission) *model.JobSubmission {
	names := hclfile.SensitiveVariables([]byte(text.Source))
	kept := *text
	kept.VariableFlags = maps.Clone(text.VariableFlags)
	withheld := slices.Clone(text.Withheld)
	for _, name := range names {
		if _, given := kept.VariableFlags[name]; given {
			withheld = append(withheld, name)
			delete(kept.VariableFlags, name)
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text.Variables, name) }) {
		values, err := GivenValues(&model.JobSubmission{Source: text.Source, Variables: text.Variables})
		if err != nil { // nothing tells the secret from the rest
			values, withheld = nil, names
		}
		for _, name := range names {
			if _, given := values[name]; given {
				withheld = append(withheld, name)
				delete(values, name)
			}
		}
		kept.Variables = values.File()
	}
	kept.Withheld = slices.Compact(slices.Sorted(slices.Values(withheld)))
	return &kept
}

// Restate returns the text of a job for a version that a server made from it by scaling or extending
// it: the same HCL, with the new counts and time limits. It is nil for JSON, which the version itself
// gives as well.
func Restate(text *model.JobSubmission, old, job *model.Job) *model.JobSubmission {
	if text == nil || hclfile.IsJSON([]byte(text.Source)) {
		return nil
	}
	restated := *text
	inJob := []hclfile.BlockName{{Type: "job"}}
	if job.MaxExecutionTime != old.MaxExecutionTime {
		restated.Source = restate(restated.Source, inJob, "max_execution_time", strconv.Quote(job.MaxExecutionTime.String()))
	}
	for _, group := range job.TaskGroups {
		was, inGroup := old.Group(group.Name), append(slices.Clip(inJob), hclfile.BlockName{Type: "group", Label: group.Name})
		if *group.Count != *was.Count {
			restated.Source = restate(restated.Source, inGroup, "count", strconv.Itoa(*group.Count))
		}
		if limit := model.Value(group.MaxRunDuration); limit != model.Value(was.MaxRunDuration) {
			restated.Source = restate(restated.Source, inGroup, "max_run_duration", strconv.Quote(limit.String()))
		}
	}
	return &restated
}

// restate sets an attribute or, where the text does not spell its block out, says so in a first line.
func restate(source string, path []hclfile.BlockName, name, value string) string {
	if edited, ok := hclfile.SetAttribute([]byte(source), path, name, value); ok {
		return string(edited)
	}
	block := path[len(path)-1]
	remark := fmt.Sprintf("# Changed since this file was submitted: in %s %q, %s = ", block.Type, block.Label, name)
	lines := slices.Collect(strings.Lines(strings.TrimPrefix(source, "\ufeff")))
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, remark) })
	return remark + value + "\n" + strings.Join(lines, "")
}
