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

// Shown returns the process's environment as diagnostics may show it.
func Shown() map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); IsSecret(name) {
			env[name] = Redacted
		} else {
			env[name] = HideCredentials(value)
		}
	}
	return env
}
