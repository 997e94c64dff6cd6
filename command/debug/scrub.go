package debug

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/internal/machine/hostenv"
)

// scrubber removes the secrets that the API shows to whoever may read them, since a
// bundle goes to other people. Servers have already left out their own.
type scrubber struct{ tokens *strings.Replacer }

// newScrubber returns one that also removes the tokens that the capture itself uses.
func newScrubber(tokens ...string) scrubber {
	var pairs []string
	for _, token := range tokens {
		if token = strings.TrimSpace(token); token != "" {
			pairs = append(pairs, token, hostenv.Redacted)
		}
	}
	return scrubber{strings.NewReplacer(pairs...)}
}

// opaque are the fields in which users write what they like, and so often a secret.
var opaque = []string{"Args", "Body", "Config", "EmbeddedTmpl", "Env", "GetterHeaders", "GetterOptions", "Header", "HTTPAPIResponseHeaders"}

// A URL's query may be a signature or a key, as an artifact's often is.
var urlQuery = regexp.MustCompile(`(://[^\s?"]+\?)[^\s"\\]+`)

// Where there is no scheme, as in a check's path or in git@host:repo?sshkey=, a parameter goes by its name.
var secretParameter = regexp.MustCompile(`(?i)([?&][\w.-]*(?:key|token|secret|password|signature)[\w.-]*=)[^\s&"\\]+`)

// text removes credentials from URLs, and the tokens of this capture.
func (s scrubber) text(text string) string {
	if text = s.tokens.Replace(text); strings.Contains(text, "?") {
		text = secretParameter.ReplaceAllString(text, "${1}"+hostenv.Redacted)
	}
	if !strings.Contains(text, "://") {
		return text
	}
	return urlQuery.ReplaceAllString(hostenv.HideCredentials(text), "${1}"+hostenv.Redacted)
}

// json encodes a value without its secrets.
func (s scrubber) json(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // times in nanoseconds do not fit a float
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(s.tree("", tree, false))
	return bytes.TrimSpace(out.Bytes()), err
}

// tree scrubs the value of a field, in place. Below an opaque field, all text is hidden.
func (s scrubber) tree(field string, value any, hidden bool) any {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			value[name] = s.tree(name, inner, hidden || slices.Contains(opaque, name))
		}
	case []any:
		for i, inner := range value {
			value[i] = s.tree(field, inner, hidden)
		}
	case string:
		// A Payload that is text is a dispatched job's. Key is an event's or a taint's.
		if value != "" && (hidden || field == "Payload" || field != "Key" && hostenv.IsSecret(strings.Map(asVariable, field))) {
			return hostenv.Redacted
		}
		return s.text(value)
	}
	return value
}

// asVariable spells a key such as "db.api-key" as the name of an environment variable.
func asVariable(r rune) rune {
	if r == '.' || r == '-' {
		return '_'
	}
	return r
}
