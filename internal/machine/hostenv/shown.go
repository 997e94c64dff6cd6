package hostenv

import (
	"os"
	"regexp"
	"strings"
)

// Redacted stands in diagnostics for what they may not show.
const Redacted = "<redacted>"

var urlCredentials = regexp.MustCompile(`://[^/\s]*@`)

// HideCredentials removes the user and password of any URL in text, such as a proxy's.
func HideCredentials(text string) string {
	return urlCredentials.ReplaceAllLiteralString(text, "://"+Redacted+"@")
}

// Shown returns the process's environment as diagnostics may show it: with the values of only
// what is [Public].
func Shown(denied ...string) map[string]string {
	env, public := map[string]string{}, Public(denied...)
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if value, ok := public[name]; ok {
			env[name] = HideCredentials(value)
		} else {
			env[name] = Redacted
		}
	}
	return env
}
