package autojoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/internal/machine/hostenv"
)

// provider is one way to find servers.
type provider struct {
	// keys are all that it takes, besides "provider".
	keys []string
	// check finds the mistakes that show without contacting anything.
	check func(*query) error
	find  func(context.Context, *query) ([]string, error)
}

var providers = map[string]provider{"aws": awsProvider, "azure": azureProvider, "gce": gceProvider, "srv": srvProvider}

// secretKey is the one key, of any provider, whose value is secret.
const secretKey = "secret_access_key"

// query is one parsed string. It serves one lookup.
type query struct {
	provider
	values map[string]string
	// shown is the string without its secrets.
	shown string
	// secrets are those of the string, and the credentials that the lookup has got so far.
	secrets []string
}

func parse(entry string) (*query, error) {
	key, rest, _ := strings.Cut(entry, "=")
	if strings.TrimSpace(key) == "exec" {
		return parseCommand(rest)
	}
	values, err := parsePairs(entry)
	if err != nil {
		return nil, err
	}
	name := values["provider"]
	delete(values, "provider")
	chosen, known := providers[name]
	switch {
	case name == "":
		return nil, errors.New("an entry with an equals sign needs provider=, or must start with exec=")
	case !known:
		return nil, fmt.Errorf("the provider %q is not supported; use aws, azure, gce or srv, or exec= with a program that prints the addresses", name)
	}
	q := &query{provider: chosen, values: values, shown: "provider=" + name}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(q.keys, key) {
			return nil, fmt.Errorf("provider=%s has no key %q; it takes %s", name, key, strings.Join(q.keys, ", "))
		}
		q.shown += " " + key + "=" + showValue(key, values[key])
	}
	q.conceal(values[secretKey])
	if err := cmp.Or(q.checkEndpoint(), q.check(q)); err != nil {
		return nil, fmt.Errorf("provider=%s: %w", name, err)
	}
	return q, nil
}

func showValue(key, value string) string {
	switch {
	case key == secretKey:
		return hostenv.Redacted
	case value == "" || strings.ContainsAny(value, ` "'\=`):
		return strconv.Quote(value)
	}
	return value
}

func (q *query) checkEndpoint() error {
	if q.values["endpoint"] == "" {
		return nil
	}
	u, err := url.Parse(q.endpoint(""))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return errors.New(`endpoint must be a URL without a password or a query, such as "https://api.example"`)
	}
	return nil
}

// endpoint returns the URL of the provider's API, without a slash at its end.
func (q *query) endpoint(otherwise string) string {
	address := cmp.Or(q.values["endpoint"], otherwise)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	return strings.TrimSuffix(address, "/")
}

// require refuses a query that lacks one of the keys.
func (q *query) require(keys ...string) error {
	for _, key := range keys {
		if q.values[key] == "" {
			return fmt.Errorf("%s is required", key)
		}
	}
	return nil
}

// together refuses a query that has only one of two keys.
func (q *query) together(one, other string) error {
	if (q.values[one] == "") != (q.values[other] == "") {
		return fmt.Errorf("give both %s and %s, or neither", one, other)
	}
	return nil
}

// oneOf refuses a value, if there is one, that is not among the choices.
func (q *query) oneOf(key string, choices ...string) error {
	if value := q.values[key]; value != "" && !slices.Contains(choices, value) {
		return fmt.Errorf("%s must be one of %s, not %q", key, strings.Join(choices, ", "), value)
	}
	return nil
}

// conceal keeps secrets out of the lookup's error. A service may quote the request that it
// refuses, as Amazon's do with a session token, and a program may print its arguments.
func (q *query) conceal(secrets ...string) {
	for _, secret := range secrets {
		if secret != "" {
			q.secrets = append(q.secrets, secret, url.QueryEscape(secret))
		}
	}
}

// maxErrorBytes keeps a proxy's whole web page out of the log.
const maxErrorBytes = 1000

// explain returns the text of a lookup's error, fit for a log.
func (q *query) explain(err error) string {
	// The longest goes first, since one secret may hold another.
	slices.SortFunc(q.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range q.secrets {
		pairs = append(pairs, secret, hostenv.Redacted)
	}
	text := strings.NewReplacer(pairs...).Replace(err.Error())
	if len(text) > maxErrorBytes {
		return strings.ToValidUTF8(text[:maxErrorBytes], "") + "..."
	}
	return text
}
