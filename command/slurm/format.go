package slurm

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// field is something that squeue or sinfo can print about a T.
type field[T any] struct {
	// letter is for --format, and name for --Format. Either may be missing.
	letter       byte
	name, header string
	value        func(T) string
}

// always is the value of a field for a setting that Caravan lacks. It describes how Caravan behaves.
func always[T any](value string) func(T) string { return func(T) string { return value } }

// column is a field as a format asks for it, with the text that follows. The first may have only text.
type column[T any] struct {
	field[T]
	width  int
	right  bool
	suffix string
}

var (
	letterFormat = lazyregexp.New(`%(\.?)(-?\d{0,4})(.?)([^%]*)`)
	nameFormat   = lazyregexp.New(`^([\w-]+)(?:(:)(\.?)(\d{0,4})(.*))?$`)
)

// parseFormat reads --format, such as "%.8i %j".
func parseFormat[T any](format string, fields []field[T]) ([]column[T], error) {
	lead, _, _ := strings.Cut(format, "%")
	columns := []column[T]{{suffix: lead}}
	for _, part := range letterFormat.FindAllStringSubmatch(format, -1) {
		if part[3] == "%" {
			columns[len(columns)-1].suffix += "%" + part[4]
			continue
		}
		at := slices.IndexFunc(fields, func(f field[T]) bool { return f.letter != 0 && string(f.letter) == part[3] })
		if at < 0 || strings.HasPrefix(part[3]+part[4], "all") {
			return nil, fmt.Errorf("the format's field %q is unknown, or not supported by Caravan", strings.TrimSpace(part[0]))
		}
		width, _ := strconv.Atoi(strings.TrimPrefix(part[2], "-")) // none is zero
		columns = append(columns, column[T]{field: fields[at], width: width, right: part[1] != "", suffix: part[4]})
	}
	return columns, nil
}

// namedWidth is that of a field of --Format which gives none.
const namedWidth = 20

// parseNamedFormat reads --Format, such as "JobID:.8,Name:30".
func parseNamedFormat[T any](format string, fields []field[T]) (columns []column[T], _ error) {
	for item := range strings.SplitSeq(format, ",") {
		part := nameFormat.FindStringSubmatch(item)
		at := slices.IndexFunc(fields, func(f field[T]) bool { return part != nil && strings.EqualFold(f.name, part[1]) })
		if at < 0 {
			return nil, fmt.Errorf("the format's field %q is unknown, or not supported by Caravan", item)
		}
		width := namedWidth
		if part[2] != "" {
			width, _ = strconv.Atoi(part[4]) // none is zero
		}
		columns = append(columns, column[T]{field: fields[at], width: width, right: part[3] != "", suffix: part[5]})
	}
	return columns, nil
}

// columnsOf reads whichever format was given.
func columnsOf[T any](given settings, usual string, fields []field[T]) ([]column[T], error) {
	if given.has("Format") {
		return parseNamedFormat(given["Format"], fields)
	}
	return parseFormat(cmp.Or(given["format"], usual), fields)
}

// printable keeps another user's job name from steering the terminal, or passing for a line of its own.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, text)
}

// fitted cuts or pads text to a width, unless that is zero.
func fitted(text string, width int, right bool) string {
	if width == 0 {
		return text
	}
	if right {
		return fmt.Sprintf("%*.*s", width, width, text)
	}
	return fmt.Sprintf("%-*.*s", width, width, text)
}

// isDuration reports whether text is such as 1-02:00:00.
func isDuration(text string) bool {
	return strings.Contains(text, ":") && strings.Trim(text, "0123456789:-") == ""
}

func printColumns[T any](to io.Writer, columns []column[T], rows []T, header bool) error {
	w := bufio.NewWriter(to)
	line := func(text func(column[T]) string) {
		for _, c := range columns {
			if c.value != nil {
				cell, width := printable(text(c)), c.width
				if isDuration(cell) && width > 0 { // cut short, it would read as another
					width = max(width, len(cell))
				}
				fmt.Fprint(w, fitted(cell, width, c.right))
			}
			fmt.Fprint(w, c.suffix)
		}
		fmt.Fprintln(w)
	}
	if header {
		line(func(c column[T]) string { return c.header })
	}
	for _, r := range rows {
		line(func(c column[T]) string { return c.value(r) })
	}
	return w.Flush()
}

// sortRows orders rows by a list of letters, such as "P,-t".
func sortRows[T any](rows []T, keys []string, fields []field[T]) error {
	for _, key := range slices.Backward(keys) {
		letter, direction := strings.TrimLeft(key, "+-"), 1
		if strings.HasPrefix(key, "-") {
			direction = -1
		}
		at := slices.IndexFunc(fields, func(f field[T]) bool { return f.letter != 0 && string(f.letter) == letter })
		if at < 0 {
			return fmt.Errorf("--sort: the field %q is unknown, or not supported by Caravan", key)
		}
		compare := compareNatural
		if letter == "m" {
			compare = compareMemory
		}
		slices.SortStableFunc(rows, func(a, b T) int { return direction * compare(fields[at].value(a), fields[at].value(b)) })
	}
	return nil
}

// compareMemory puts 500M before 2G.
func compareMemory(a, b string) int {
	x, _ := parseMemory(a) // "n/a" is zero
	y, _ := parseMemory(b)
	return cmp.Compare(x, y)
}

// compareNatural puts numbers and durations in order, which for them goes by length first.
func compareNatural(a, b string) int {
	x, _ := utf8.DecodeRuneInString(a)
	y, _ := utf8.DecodeRuneInString(b)
	if unicode.IsDigit(x) && unicode.IsDigit(y) {
		a, aRest, _ := strings.Cut(a, "_")
		b, bRest, _ := strings.Cut(b, "_")
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b), cmp.Compare(len(aRest), len(bRest)), cmp.Compare(aRest, bRest))
	}
	return cmp.Compare(a, b)
}
