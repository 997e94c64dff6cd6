// Package lazyregexp compiles a regular expression when it is first used.
//
// Every run of the binary initializes every package, and scripts run it once for each job. A pattern
// with a count, such as [a-z]{1,128}, takes over 100 KB to compile, and most commands use none of them.
package lazyregexp

import (
	"regexp"
	"sync"
)

// Regexp has the methods of [regexp.Regexp] that the project uses.
type Regexp struct{ compiled func() *regexp.Regexp }

// New is [regexp.MustCompile], but panics only at the first use of a bad pattern.
func New(pattern string) Regexp {
	return Regexp{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

// Match is [regexp.Regexp.Match].
func (r Regexp) Match(text []byte) bool { return r.compiled().Match(text) }

// MatchString is [regexp.Regexp.MatchString].
func (r Regexp) MatchString(text string) bool { return r.compiled().MatchString(text) }

// FindStringSubmatch is [regexp.Regexp.FindStringSubmatch].
func (r Regexp) FindStringSubmatch(text string) []string {
	return r.compiled().FindStringSubmatch(text)
}

// FindAllStringSubmatch is [regexp.Regexp.FindAllStringSubmatch].
func (r Regexp) FindAllStringSubmatch(text string, n int) [][]string {
	return r.compiled().FindAllStringSubmatch(text, n)
}
