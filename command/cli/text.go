package cli

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/term"
)

// Styled is a value that is printed in colour, where colour is wanted.
type Styled struct {
	code  string
	value any
}

// Bold marks a heading.
func Bold(value any) Styled { return Styled{"1", value} }

// Red marks a failure or a removal.
func Red(value any) Styled { return Styled{"31", value} }

// Green marks a success or an addition.
func Green(value any) Styled { return Styled{"32", value} }

// Yellow marks a warning or a change.
func Yellow(value any) Styled { return Styled{"33", value} }

// Status colours the status of any object by whether it is good or bad news.
func Status[S ~string](status S) Styled {
	switch status {
	case "running", "ready", "successful", "succeeded", "success", "alive", "healthy", "admitted":
		return Green(status)
	case "pending", "blocked", "paused", "unknown", "disconnected", "initializing", "waiting", "reserved":
		return Yellow(status)
	case "failed", "failure", "lost", "down", "unhealthy":
		return Red(status)
	}
	return Styled{value: status}
}

// As gives another value the same style.
func (s Styled) As(value any) Styled { return Styled{s.code, value} }

// paint wraps text in the style's escape codes.
func (s Styled) paint(text string, color bool) string {
	if !color || s.code == "" {
		return text
	}
	return "\x1b[" + s.code + "m" + text + "\x1b[0m"
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (c *Call) colors(w io.Writer) bool {
	if c.flags.forceColor && !c.Given("no-color") {
		return true
	}
	return !c.flags.noColor && IsTerminal(w)
}

// Printf prints a line on standard output. Arguments may be [Styled].
func (c *Call) Printf(format string, args ...any) { c.fprintf(c.Stdout, format+"\n", args) }

// Notef prints a line on standard error, which keeps it out of pipes.
func (c *Call) Notef(format string, args ...any) { c.fprintf(c.Stderr, format+"\n", args) }

// Done ends a command that changes something: it returns err, or if that is nil prints a line.
func (c *Call) Done(err error, format string, args ...any) error {
	if err == nil {
		c.Printf(format, args...)
	}
	return err
}

// Warn prints a warning, unless it is empty.
func (c *Call) Warn(warning string) {
	if warning != "" {
		c.Notef("%s %s", Yellow("Warning:"), warning)
	}
}

// Section prints a heading after an empty line.
func (c *Call) Section(title string) { c.Printf("\n%s", Bold(title)) }

func (c *Call) fprintf(w io.Writer, format string, args []any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = safeArg{styled(arg), c.colors(w)}
	}
	fmt.Fprintf(w, format, safe...)
}

func styled(value any) Styled {
	if s, ok := value.(Styled); ok {
		return s
	}
	return Styled{value: value}
}

// safeArg formats as its value does, but without control codes of the value's making.
type safeArg struct {
	Styled
	color bool
}

func (a safeArg) Format(state fmt.State, verb rune) {
	text := fmt.Sprintf(fmt.FormatString(state, verb), a.value)
	fmt.Fprint(state, a.paint(clean(text, "\n\t"), a.color))
}

// clean spells out the characters that would command a terminal or reorder what
// it shows, except those in keep.
func clean(text, keep string) string {
	var b strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func cleanLine(text string) string { return clean(text, "") }

// Text renders a value as tables do: pointers are followed, a time is local, a
// slice is joined with commas, and a map becomes sorted key=value pairs.
func Text(value any) string {
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return ""
	}
	if t, ok := v.Interface().(time.Time); ok {
		if t.Unix() <= 0 {
			return ""
		}
		return t.Local().Format(time.RFC3339)
	}
	var parts []string
	switch v.Kind() {
	case reflect.Slice:
		for _, element := range v.Seq2() {
			parts = append(parts, Text(element.Interface()))
		}
	case reflect.Map:
		for key, element := range v.Seq2() {
			parts = append(parts, Text(key.Interface())+"="+Text(element.Interface()))
		}
		slices.Sort(parts)
	default:
		return fmt.Sprint(v)
	}
	return strings.Join(parts, ",")
}

// shortID is the length at which IDs are still unique in practice.
const shortID = 8

// ID shortens a UUID, unless -verbose was given.
func (c *Call) ID(id string) string {
	if c.Verbose {
		return id
	}
	return id[:min(len(id), shortID)]
}

// Ago says how long ago a time in Unix nanoseconds was, or with -verbose when.
func (c *Call) Ago(unixNano int64) string {
	t := time.Unix(0, unixNano)
	if c.Verbose || unixNano == 0 {
		return Text(t)
	}
	if age := time.Since(t); age > -time.Second {
		return Span(max(age, 0)) + " ago"
	}
	return "in " + Span(time.Until(t))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellJoin returns a command line that a POSIX shell splits into these words.
func ShellJoin(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
