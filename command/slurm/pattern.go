package slurm

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// This file expands the patterns of --output, --error and --input, such as "%x-%4a.log".

var patternPart = regexp.MustCompile(`%(\d*)(.?)|[^%]+`)

// patternVariables gives the variable that each letter stands for, and its value if that is not set.
var patternVariables = map[string]struct {
	name, otherwise string
	numeric         bool
}{
	"j": {"SLURM_JOB_ID", "", true},
	"A": {"SLURM_ARRAY_JOB_ID", "$SLURM_JOB_ID", true},
	"a": {"SLURM_ARRAY_TASK_ID", "4294967294", true},
	"t": {"SLURM_PROCID", "0", true},
	"n": {"SLURM_NODEID", "0", true},
	"s": {"SLURM_STEP_ID", "batch", false},
	"N": {"SLURMD_NODENAME", "", false},
	"u": {"SLURM_JOB_USER", "", false},
	"x": {"SLURM_JOB_NAME", "", false},
}

// maxPadding is Slurm's.
const maxPadding = 10

// walkPattern joins what literal and variable make of a pattern's parts.
func walkPattern(pattern string, literal func(string) string, variable func(letter string, width int) string) (string, error) {
	if strings.Contains(pattern, `\`) { // which turns the patterns off
		return literal(strings.ReplaceAll(pattern, `\`, "")), nil
	}
	var b strings.Builder
	for _, part := range patternPart.FindAllStringSubmatch(pattern, -1) {
		width, _ := strconv.Atoi(part[1]) // none is zero
		switch letter := part[2]; {
		case part[0][0] != '%':
			b.WriteString(literal(part[0]))
		case letter == "%":
			b.WriteString(literal("%"))
		case letter == "J":
			b.WriteString(variable("j", min(width, maxPadding)) + variable("J", 0))
		case patternVariables[letter].name == "":
			return "", fmt.Errorf("%q in the file name %q is no pattern; a percent sign is written %%%%", part[0], pattern)
		case patternVariables[letter].numeric:
			b.WriteString(variable(letter, min(width, maxPadding)))
		default:
			b.WriteString(variable(letter, 0))
		}
	}
	return b.String(), nil
}

// patternWord returns a word that bash expands to a batch script's file.
func patternWord(pattern string) (string, error) {
	return walkPattern(pattern, quote, func(letter string, width int) string {
		if letter == "J" { // the suffix of a step
			return ""
		}
		v := patternVariables[letter]
		word := `"${` + v.name + ":-" + v.otherwise + `}"`
		if width > 0 {
			return fmt.Sprintf(`"$(printf %%0%dd %s)"`, width, word)
		}
		return word
	})
}

// expandPattern returns the file of a process that has these variables.
func expandPattern(pattern string, env map[string]string) (string, error) {
	return walkPattern(pattern, strings.Clone, func(letter string, width int) string {
		if step := env["SLURM_STEP_ID"]; letter == "J" && step != "" {
			return "." + step
		}
		v := patternVariables[letter]
		value, set := env[v.name]
		if !set {
			value = strings.Replace(v.otherwise, "$SLURM_JOB_ID", env["SLURM_JOB_ID"], 1)
		}
		return strings.Repeat("0", max(0, width-len(value))) + value
	})
}

// usesJobName reports whether a pattern has %x in it. A bad pattern is refused when it is expanded.
func usesJobName(pattern string) (uses bool) {
	_, _ = walkPattern(pattern, strings.Clone, func(letter string, _ int) string {
		uses = uses || letter == "x"
		return ""
	})
	return uses
}
