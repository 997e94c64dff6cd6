// Package hostenv says which of the agent's environment variables are its own
// secrets. The one list governs what tasks inherit and what diagnostics show.
package hostenv

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

// Names are matched by their words, since no list of products stays complete.
var secretName = regexp.MustCompile(
	`(?i)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|LICEN[CS]E|(^|_|API|ACCESS|SECRET|PRIVATE)KEY|(^|_)(AUTH|PASS)|_PWD)(_|$)`)

// IsSecret reports whether a variable of this name may hold a credential.
func IsSecret(name string) bool { return secretName.MatchString(name) }

// Public returns the process's environment without its secrets and the denied names.
func Public(denied ...string) map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); name != "" && !IsSecret(name) && !slices.Contains(denied, name) {
			env[name] = value
		}
	}
	return env
}
