package slurm

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// maxHosts is ten times the nodes of the largest cluster.
const maxHosts = 100_000

var (
	// hostExpression is one name of a list, in which commas may stand inside brackets.
	hostExpression = regexp.MustCompile(`(?:[^\s,\[]|\[[^\]]*\]?)+`)
	hostRange      = lazyregexp.New(`^(\d{1,9})(?:-(\d{1,9}))?$`)
	numberedHost   = lazyregexp.New(`^(.*?)(\d{1,9})$`)
)

// expandHosts turns "n[01-03,7],gpu1" into names, in the order given.
func expandHosts(text string) (names []string, err error) {
	for _, expression := range hostExpression.FindAllString(text, -1) {
		names, err = appendHosts(names, "", expression)
		if err != nil {
			return nil, fmt.Errorf("the host list %.80q %w", text, err)
		}
	}
	return names, nil
}

func appendHosts(names []string, done, rest string) (_ []string, err error) {
	prefix, rest, ranged := strings.Cut(rest, "[")
	if !ranged {
		if len(names) == maxHosts {
			return nil, fmt.Errorf("has more than %d names", maxHosts)
		}
		return append(names, done+prefix), nil
	}
	ranges, rest, closed := strings.Cut(rest, "]")
	for item := range strings.SplitSeq(ranges, ",") {
		ends := hostRange.FindStringSubmatch(item)
		if ends == nil || !closed {
			return nil, fmt.Errorf("has the bad range %.40q", item)
		}
		first, _ := strconv.Atoi(ends[1])
		last := first
		if ends[2] != "" {
			last, _ = strconv.Atoi(ends[2])
		}
		if last < first {
			return nil, fmt.Errorf("has the range %s, which runs backwards", item)
		}
		for n := first; n <= last; n++ {
			names, err = appendHosts(names, fmt.Sprintf("%s%s%0*d", done, prefix, len(ends[1]), n), rest)
			if err != nil {
				return nil, err
			}
		}
	}
	return names, nil
}

// compressHosts is the reverse of expandHosts. It keeps the order, which is that of the ranks.
func compressHosts(names []string) string {
	var expressions []string
	for len(names) > 0 {
		prefix, _, numbered := splitHost(names[0])
		var numbers []string
		for _, name := range names {
			other, digits, ok := splitHost(name)
			if !numbered || !ok || other != prefix {
				break
			}
			numbers = append(numbers, digits)
		}
		if len(numbers) < 2 {
			expressions, names = append(expressions, names[0]), names[1:]
			continue
		}
		expressions, names = append(expressions, prefix+"["+joinRanges(numbers)+"]"), names[len(numbers):]
	}
	return strings.Join(expressions, ",")
}

func splitHost(name string) (prefix, digits string, numbered bool) {
	parts := numberedHost.FindStringSubmatch(name)
	if parts == nil {
		return name, "", false
	}
	return parts[1], parts[2], true
}

func joinRanges(numbers []string) string {
	var ranges []string
	for len(numbers) > 0 {
		first, _ := strconv.Atoi(numbers[0])
		run := 1
		for run < len(numbers) && numbers[run] == fmt.Sprintf("%0*d", len(numbers[0]), first+run) {
			run++
		}
		text := numbers[0]
		if run > 1 {
			text += "-" + numbers[run-1]
		}
		ranges, numbers = append(ranges, text), numbers[run:]
	}
	return strings.Join(ranges, ",")
}

// compareHosts puts n2 before n10.
func compareHosts(a, b string) int {
	aPrefix, aDigits, _ := splitHost(a)
	bPrefix, bDigits, _ := splitHost(b)
	return cmp.Or(cmp.Compare(aPrefix, bPrefix), compareNatural(aDigits, bDigits))
}
