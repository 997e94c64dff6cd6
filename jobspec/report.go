package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// After this many errors a reader has enough to go on.
const maxErrors = 50

// report collects what is wrong with an object, each under the path of its block.
type report struct {
	path     []step
	errs     []error
	warnings []string

	// forPlan sends the mistakes in tasks' configs to configErrs.
	forPlan    bool
	configErrs []error
}

type step struct{ kind, name string }

// enter starts an inner block. The caller defers leave.
func (r *report) enter(kind, name string) { r.path = append(r.path, step{kind, name}) }

func (r *report) leave() { r.path = r.path[:len(r.path)-1] }

func (r *report) place() string {
	var parts []string
	for _, s := range r.path {
		if s.name != "" {
			s.kind += fmt.Sprintf(" %.128q", s.name)
		}
		parts = append(parts, s.kind)
	}
	if parts == nil {
		return ""
	}
	return strings.Join(parts, " > ") + ": "
}

func (r *report) fail(format string, args ...any) {
	if len(r.errs) < maxErrors {
		r.errs = append(r.errs, fmt.Errorf("%s%w", r.place(), fmt.Errorf(format, args...)))
	}
}

func (r *report) warn(format string, args ...any) {
	if len(r.warnings) < maxErrors {
		r.warnings = append(r.warnings, r.place()+fmt.Sprintf(format, args...))
	}
}

func (r *report) err() error { return errors.Join(r.errs...) }

// require fails with the message unless ok.
func (r *report) require(ok bool, message string) {
	if !ok {
		r.fail("%s", message)
	}
}

func (r *report) between(key string, value, low, high int) {
	if value < low || value > high {
		r.fail("%s must be from %d to %d, not %d", key, low, high, value)
	}
}

// A century is as good as forever, and can still be added to a time.
const maxDuration = 100 * 365 * day

// atLeast checks a duration, if it is set.
func (r *report) atLeast(key string, value *time.Duration, low time.Duration) {
	if value != nil && (*value < low || *value > maxDuration) {
		r.fail("%s must be from %v to 100 years, not %v", key, low, *value)
	}
}

// atMost checks the length of a list of blocks, and reports whether it passed.
func (r *report) atMost(what string, count, limit int) bool {
	if count > limit {
		r.fail("has %d %s; the limit is %d", count, what, limit)
	}
	return count <= limit
}

// nesting checks a free-form block. JSON can nest deeper than the state's codec.
func (r *report) nesting(key string, block map[string]any) {
	if deeperThan(hclfile.MaxDepth, block) {
		r.fail("%s is nested more than %d levels deep", key, hclfile.MaxDepth)
	}
}

func deeperThan(levels int, value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, inner := range value {
			if levels == 0 || deeperThan(levels-1, inner) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, func(inner any) bool { return levels == 0 || deeperThan(levels-1, inner) })
	}
	return false
}

func oneOf[S ~string](r *report, key string, value S, allowed ...S) {
	if slices.Contains(allowed, value) {
		return
	}
	var quoted []string
	for _, choice := range allowed {
		if choice != "" {
			quoted = append(quoted, strconv.Quote(string(choice)))
		}
	}
	r.fail("%s must be one of %s, not %.60q", key, strings.Join(quoted, ", "), string(value))
}

// unique fails for each name that two of the blocks share.
func unique[T any, K cmp.Ordered](r *report, kind string, blocks []T, name func(T) K) {
	if len(blocks) < 2 {
		return
	}
	seen := make(map[K]bool, len(blocks))
	for _, block := range blocks {
		if seen[name(block)] {
			r.fail("%s %#v is declared twice", kind, name(block))
		}
		seen[name(block)] = true
	}
}

const maxNameLength = 255

// text checks a free-form name: it must be there, and be printable.
func (r *report) text(key, value string) {
	switch {
	case value == "":
		r.fail("%s is missing", key)
	case len(value) > maxNameLength:
		r.fail("%s is longer than %d bytes", key, maxNameLength)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		r.fail("%s %q has a control character or is not UTF-8", key, value)
	}
}

var objectName = lazyregexp.New(`^[a-zA-Z0-9]([a-zA-Z0-9._-]{0,251}[a-zA-Z0-9])?$`)

// name checks the name of a queue or an object like it.
func (r *report) name(key, value string) {
	if !objectName.MatchString(value) {
		r.fail(`%s %.60q is not a name: use up to 253 letters, digits, "-", "_" and ".", with a letter or digit at each end`, key, value)
	}
}

// optionalName is [report.name] for a reference that may be left out.
func (r *report) optionalName(key, value string) {
	if value != "" {
		r.name(key, value)
	}
}
