package slurm

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// argument says what follows an option.
type argument int

const (
	none argument = iota
	required
	// optional is given only as --name=value or -xvalue.
	optional
	// list is required, and an option that is repeated adds to it.
	list
)

type option struct {
	name   string
	letter byte
	takes  argument
	// variable sets the option from the environment, after a prefix such as SBATCH_.
	variable string
}

// settings holds the options that were given, by their long names.
type settings map[string]string

func (s settings) has(name string) bool {
	_, given := s[name]
	return given
}

// list returns the items of a value that is separated by commas.
func (s settings) list(name string) []string {
	return strings.FieldsFunc(s[name], func(r rune) bool { return r == ',' })
}

// admits reports whether a value is in an option's list, or the option was not given.
func (s settings) admits(name, value string) bool {
	return !s.has(name) || slices.Contains(s.list(name), value)
}

// count returns an option's positive number, or zero if it was not given.
func (s settings) count(name string) (int, error) {
	if !s.has(name) {
		return 0, nil
	}
	n, err := parseCount(s[name])
	if err != nil || n == 0 {
		return 0, fmt.Errorf("--%s: %q is not a number from 1 to %d", name, s[name], maxCount)
	}
	return n, nil
}

// maxCount keeps the products of nodes, tasks and CPUs far from overflowing.
const maxCount = 1_000_000

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > maxCount {
		return 0, fmt.Errorf("%q is not a number from 0 to %d", text, maxCount)
	}
	return n, nil
}

func (s settings) set(o option, value string) {
	if o.takes == list && s[o.name] != "" {
		value = s[o.name] + "," + value
	}
	s[o.name] = value
}

// parseOptions reads a command line as getopt_long does: letters may be joined, and names cut short.
func parseOptions(options []option, words []string, verbatim bool) (given settings, args []string, err error) {
	p := &optionParser{options: options, words: words, given: settings{}}
	for len(p.words) > 0 && err == nil {
		switch word := p.next(); {
		case word == "--":
			return p.given, append(args, p.words...), nil
		case strings.HasPrefix(word, "--"):
			err = p.long(word[2:])
		case strings.HasPrefix(word, "-") && word != "-":
			err = p.letters(word[1:])
		case verbatim:
			return p.given, append([]string{word}, p.words...), nil
		default:
			args = append(args, word)
		}
	}
	return p.given, args, err
}

type optionParser struct {
	options []option
	words   []string
	given   settings
}

func (p *optionParser) next() string {
	word := p.words[0]
	p.words = p.words[1:]
	return word
}

func (p *optionParser) long(word string) error {
	name, value, attached := strings.Cut(word, "=")
	var matches []option
	for _, o := range p.options {
		if o.name == name {
			matches = []option{o}
			break
		}
		if strings.HasPrefix(o.name, name) {
			matches = append(matches, o)
		}
	}
	switch {
	case len(matches) == 0:
		return unknownOption("--" + name)
	case len(matches) > 1:
		return fmt.Errorf("option '--%s' is ambiguous: it may be --%s or --%s", name, matches[0].name, matches[1].name)
	case attached && matches[0].takes == none:
		return fmt.Errorf("option '--%s' takes no value", matches[0].name)
	}
	return p.take(matches[0], value, attached)
}

func (p *optionParser) letters(word string) error {
	for i := range len(word) {
		at := slices.IndexFunc(p.options, func(o option) bool { return o.letter == word[i] })
		if at < 0 {
			return unknownOption("-" + word[i:i+1])
		}
		if o := p.options[at]; o.takes != none {
			return p.take(o, word[i+1:], i+1 < len(word))
		}
		p.given.set(p.options[at], "")
	}
	return nil
}

func (p *optionParser) take(o option, value string, attached bool) error {
	if !attached && (o.takes == required || o.takes == list) {
		if len(p.words) == 0 {
			return fmt.Errorf("option '--%s' requires a value", o.name)
		}
		value = p.next()
	}
	p.given.set(o, value)
	return nil
}

func unknownOption(name string) error {
	return fmt.Errorf("option '%s' is unknown, or not supported by Caravan; --help lists those that are", name)
}

// fromEnvironment returns the options that variables with this prefix set.
func fromEnvironment(options []option, prefix string) settings {
	given := settings{}
	for _, o := range options {
		if value := os.Getenv(prefix + o.variable); o.variable != "" && value != "" {
			given[o.name] = value
		}
	}
	return given
}

// refuseVariables refuses those that stand for options which a program lacks.
func refuseVariables(prefix string, names []string) error {
	for _, name := range names {
		if os.Getenv(prefix+name) != "" {
			return fmt.Errorf("the variable %s%s is not supported by Caravan; unset it", prefix, name)
		}
	}
	return nil
}

func describeOptions(options []option) string {
	var b strings.Builder
	for _, o := range options {
		letter := "   "
		if o.letter != 0 {
			letter = "-" + string(o.letter) + ","
		}
		value := map[argument]string{required: "=VALUE", optional: "[=VALUE]", list: "=LIST"}[o.takes]
		fmt.Fprintf(&b, "  %s --%s%s\n", letter, o.name, value)
	}
	return b.String()
}
