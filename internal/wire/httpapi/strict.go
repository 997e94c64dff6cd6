package httpapi

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// The parameters that a route takes without naming them.
var (
	commonParams = []string{"namespace", "region", "stale", "pretty"}
	// Any read may be asked to wait. One that cannot answers at once, as a blocking read is free to.
	readParams = []string{"index", "wait"}
	listParams = []string{"prefix", "filter", "reverse", "per_page", "next_token"}
)

// Params names the query parameters of a route, beyond those of every route, read and list. Any
// other is refused. A name that ends in "..." may be given several times.
func Params(names ...string) Option {
	return func(r *Route) { r.Params = append(r.Params, names...) }
}

// ReadsBody marks a route whose handler reads the body itself. [HandleJSON] implies it.
// Other routes refuse a body that asks for anything.
func ReadsBody() Option { return func(r *Route) { r.readsBody = true } }

// Relayed marks a route that passes its requests on to a node, which checks their parameters and fields.
func Relayed() Option { return func(r *Route) { r.Relayed = true } }

// accepted returns the name of every parameter that the route takes.
func (r *Route) accepted() []string {
	names := slices.Clone(commonParams)
	if r.Method == http.MethodGet {
		names = append(names, readParams...)
	}
	if r.Lists {
		names = append(names, listParams...)
	}
	for _, name := range r.Params {
		names = append(names, strings.TrimSuffix(name, "..."))
	}
	return names
}

// refuseUnknown refuses a request that asks for something that its handler would not look at.
func (r *Request) refuseUnknown() error {
	if r.route.lenient {
		return nil
	}
	if err := r.checkParams(); err != nil {
		return err
	}
	if r.route.readsBody || r.ContentLength == 0 {
		return nil
	}
	return r.Decode(new(struct{}))
}

func (r *Request) checkParams() error {
	if r.URL.RawQuery == "" {
		return nil
	}
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return BadRequest("invalid query: %w", err)
	}
	accepted := r.route.accepted()
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if !slices.Contains(accepted, name) {
			return BadRequest("%s %s does not support the parameter %.200q%s", r.route.Method, r.route.Path, name, hclfile.Suggest(name, accepted))
		}
		if len(slices.Compact(params[name])) > 1 && !slices.Contains(r.route.Params, name+"...") {
			return BadRequest("the parameter %s is given more than once, with different values", name)
		}
	}
	return nil
}

// repeatsURL accepts the fields in which Nomad's clients say again what the URL and headers say.
func (r *Request) repeatsURL(name string, value any) (bool, error) {
	var said string
	switch name {
	case "JobID":
		said = r.PathValue("job")
	case "NodeID":
		said = r.PathValue("node")
	case "DeploymentID":
		said = r.PathValue("id")
	case "Namespace":
		said = r.Namespace
	case "Region":
		if value == model.DefaultRegion {
			return true, nil
		}
		if value != r.Param("region") {
			return false, BadRequest("the field Region counts only in the URL, as ?region")
		}
		return true, nil
	case "SecretID", "AuthToken":
		if value != r.Token() {
			return false, BadRequest("the field %s counts only as the header X-Nomad-Token", name)
		}
		return true, nil
	}
	if said == "" {
		return false, nil
	}
	if value != said {
		return false, BadRequest("the field %s is %.200v, and the URL says %q", name, value, said)
	}
	return true, nil
}
