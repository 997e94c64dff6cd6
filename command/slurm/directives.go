package slurm

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// readDirectives returns the options of a script's #SBATCH lines, which end at its first command.
func readDirectives(script string, options []option) (settings, error) {
	given, number := settings{}, 0
	for line := range strings.Lines(script) {
		number++
		if text := strings.TrimSpace(line); text != "" && text[0] != '#' {
			break
		}
		rest, isDirective := strings.CutPrefix(line, "#SBATCH")
		if !isDirective {
			rest, isDirective = strings.CutPrefix(line, "#SLURM ") // an old spelling, which Slurm still obeys
		}
		if !isDirective {
			continue
		}
		found, err := readDirective(rest, options)
		if err != nil {
			return nil, fmt.Errorf("line %d of the script: %w", number, err)
		}
		given = layered(given, found)
	}
	return given, nil
}

// refuseOtherDirectives refuses those of PBS and LSF, which Slurm would obey too.
func refuseOtherDirectives(script string, given settings) error {
	for line := range strings.Lines(script) {
		text := strings.TrimSpace(line)
		if given.has("ignore-pbs") || text != "" && text[0] != '#' {
			break
		}
		if strings.HasPrefix(line, "#PBS ") || strings.HasPrefix(line, "#BSUB ") {
			return fmt.Errorf("%q is not supported; write it as #SBATCH, or give --ignore-pbs", text)
		}
	}
	return nil
}

func readDirective(text string, options []option) (settings, error) {
	words, err := directiveWords(text)
	if err != nil {
		return nil, err
	}
	found, others, err := parseOptions(options, words, false)
	if err == nil && len(others) > 0 {
		err = fmt.Errorf("%q is not an option; a value with spaces needs quotes, and a heterogeneous job is not supported", others[0])
	}
	return found, err
}

// directiveWords splits a line at spaces outside quotes, up to a #. No shell sees it, so nothing is expanded.
func directiveWords(text string) (words []string, _ error) {
	var word strings.Builder
	var quote rune
	inWord, escaped := false, false
line:
	for _, r := range text {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\':
			inWord, escaped = true, true
		case r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			inWord, quote = true, r
		case r == '#':
			break line
		case !unicode.IsSpace(r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			words = append(words, word.String())
			word.Reset()
			inWord = false
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}
