package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/version"
)

// maxFormBytes is more than the largest job file takes once it is form-encoded.
const maxFormBytes = 8 << 20

// visit is one request to the UI. Every page's data embeds it, so its exported
// names are those that all templates share.
type visit struct {
	server *server
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	api    *api.Client
	rights *acl.ACL
	// session is the secret of the visitor's session, if they have one.
	session string
	// ended says that the visitor came with a session that is no more.
	ended bool
	// signInFailed marks a page that says why.
	signInFailed bool
	links        links
	// path is the page's, escaped and without /ui/.
	path  string
	query url.Values

	Regions []string
	// Still marks a page that is not refreshed.
	Still bool
}

// handle adds a route under /ui. A handler that fails has written nothing.
func (s *server) handle(pattern string, handler func(*visit) error) {
	s.mux.HandleFunc(strings.Replace(pattern, "/", "/ui/", 1), func(w http.ResponseWriter, r *http.Request) {
		v := &visit{
			server: s, w: w, r: r, ctx: r.Context(), api: s.api, rights: &acl.ACL{},
			path: strings.TrimPrefix(r.URL.EscapedPath(), "/ui/"), query: r.URL.Query(),
		}
		if v.query.Has("ott") && v.path != "sign-in" {
			// The cookie must be set from /ui/ itself: a browser scopes it to the folder that it came from.
			v.redirect(v.links.to("sign-in", "ott", v.Param("ott"), "next", v.With("ott", "")))
			return
		}
		err := v.begin()
		if err == nil && v.sessionLost() && !slices.Contains(outlastSessions, pattern) {
			err = errSessionEnded
		}
		if err == nil {
			defer v.endWithSession()()
			err = handler(v)
		}
		if err != nil {
			v.fail(err)
		}
	})
}

// page adds a route that renders a template.
func (s *server) page(pattern, template string, load func(*visit) (any, error)) {
	s.handle(pattern, func(v *visit) error {
		defer v.endWithoutLeader()()
		data, err := load(v)
		if cause := context.Cause(v.ctx); err != nil && errors.Is(cause, errNoLeader) {
			return cause
		} else if err != nil {
			return err
		}
		return v.render(http.StatusOK, template, data)
	})
}

// action adds a route that leads on to a page.
func (s *server) action(pattern string, act func(*visit) (next string, err error)) {
	s.handle(pattern, func(v *visit) error {
		next, err := act(v)
		if err == nil {
			v.redirect(next)
		}
		return err
	})
}

// begin settles who is asking, and about which region.
func (v *visit) begin() (err error) {
	if v.server.origins.Check(v.r) != nil {
		return refusal(http.StatusBadRequest, "This action came from another site, so it was refused. "+
			"If %q is a proxy of yours, add it to ui.allowed_origins.", v.r.Header.Get("Origin"))
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if err := v.r.ParseForm(); err != nil {
		return refusal(http.StatusBadRequest, "The form cannot be read: %v.", err)
	}
	if err := v.identify(); err != nil {
		return err
	}
	if v.Regions, err = v.api.Regions().Get(v.ctx); err != nil {
		return err
	}
	return v.enter(v.Param("region"))
}

// enter points the visit's requests and links at a region.
func (v *visit) enter(region string) error {
	if region == "" || region == v.server.Region {
		return nil
	} else if !slices.Contains(v.Regions, region) {
		return refusal(http.StatusNotFound, "There is no region %q.", region)
	}
	v.api, v.links = v.api.InRegion(region), links{region}
	return nil
}

func refusal(status int, format string, args ...any) error {
	return &api.Error{StatusCode: status, Message: fmt.Sprintf(format, args...)}
}

// statusOf returns the status with which a page reports an error.
func statusOf(err error) int {
	if reply, ok := errors.AsType[*api.Error](err); ok {
		return reply.StatusCode
	}
	return http.StatusInternalServerError
}

// fieldError is the refusal of what was typed in one field of a form, beside which a dialog shows it.
type fieldError struct {
	error
	field string
}

func (e fieldError) Unwrap() error { return e.error }

func badField(name, format string, args ...any) error {
	return fieldError{refusal(http.StatusBadRequest, format, args...), name}
}

// moved is the answer of a page that is at another address.
type moved string

func (m moved) Error() string { return "the page is at " + string(m) }

type failure struct {
	*visit
	Status  int
	Message string
	// Field names the one that was refused, if one was.
	Field string
}

func (v *visit) fail(err error) {
	if link, ok := errors.AsType[moved](err); ok {
		v.redirect(string(link))
		return
	}
	page := failure{visit: v, Status: statusOf(err), Message: err.Error()}
	if refused, ok := errors.AsType[fieldError](err); ok {
		page.Field = refused.field
	}
	if page.Status == http.StatusForbidden && v.Anonymous() && v.r.Method == http.MethodGet {
		v.redirect(v.links.to("sign-in", "next", v.With()))
		return
	}
	// What is missing or out of reach may come back.
	v.Still = v.Still || page.Status < 500 && page.Status != http.StatusNotFound || v.r.Method != http.MethodGet
	if err := v.render(page.Status, "error", page); err != nil {
		http.Error(v.w, page.Message, page.Status)
	}
}

func (v *visit) redirect(link string) { redirect(v.w, v.Root()+link) }

// arg returns a part of the path.
func (v *visit) arg(name string) string { return v.r.PathValue(name) }

// field returns a field of a posted form, with the line ends that were typed.
func (v *visit) field(name string) string {
	return strings.ReplaceAll(v.r.PostForm.Get(name), "\r\n", "\n")
}

func (v *visit) noSuchAction() error {
	return refusal(http.StatusNotFound, "There is no action %q.", v.arg("verb"))
}

// Param returns a query parameter.
func (v *visit) Param(name string) string { return v.query.Get(name) }

// Root leads from the page to /ui/, which all links are relative to.
func (v *visit) Root() string { return "./" + strings.Repeat("../", strings.Count(v.path, "/")) }

// Path is the link to the page without its parameters.
func (v *visit) Path() string { return "./" + v.path }

// Section is the first segment of the path.
func (v *visit) Section() string {
	section, _, _ := strings.Cut(v.path, "/")
	return section
}

// With links to this page with parameters, given as name and value, changed. Empty ones are left out.
func (v *visit) With(pairs ...string) string {
	query := maps.Clone(v.query)
	for pair := range slices.Chunk(pairs, 2) {
		if query.Set(pair[0], pair[1]); pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return strings.TrimSuffix(v.Path()+"?"+query.Encode(), "?")
}

// Region is the one that is being looked at.
func (v *visit) Region() string { return cmp.Or(v.links.region, v.server.Region) }

// Label is the cluster's, from the agent's configuration.
func (v *visit) Label() string { return v.server.label }

// Release is the agent's version.
func (v *visit) Release() string { return version.Number }

// Theme is "light", "dark", or empty to follow the system.
func (v *visit) Theme() string { return v.cookie("caravan-theme") }

func (v *visit) cookie(name string) string {
	if cookie, err := v.r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// abilities are the capabilities that templates ask about. Each matches the API's route.
var abilities = map[string]acl.Capability{
	"list-jobs": acl.ListJobs, "read-job": acl.ReadJob, "submit": acl.SubmitJob, "scale": acl.SubmitJob | acl.ScaleJob,
	"dispatch": acl.DispatchJob, "launch": acl.SubmitJob | acl.DispatchJob,
	"logs": acl.ReadLogs | acl.ReadFS, "files": acl.ReadFS, "restart": acl.AllocLifecycle,
	"read-node": acl.ReadNode, "write-node": acl.WriteNode, "read-queue": acl.ReadQueue, "operate-queue": acl.OperateQueue,

	"exec": acl.AllocExec, "write-queue": acl.WriteQueue, "read-agent": acl.ReadAgent, "read-usage": acl.ReadJob | acl.OperateQueue,
	"list-variables": acl.ListVariables, "write-variables": acl.WriteVariable, "read-services": acl.ReadServices,
	"list-volumes": acl.CSIListVolume | acl.CSIReadVolume, "list-plugins": acl.ListPlugins, "read-plugin": acl.ReadPlugin,
}

// Can reports whether the visitor has an ability in a namespace or queue, or without one, anywhere.
func (v *visit) Can(ability string, scope ...string) (bool, error) {
	need, known := abilities[ability]
	if !known {
		return false, fmt.Errorf("there is no ability %q", ability)
	}
	// A page about one job is shown under the policy "own" only if the job is the visitor's.
	if need&acl.OverOwnJobs != 0 {
		need |= acl.OwnJobs
	}
	if len(scope) == 0 {
		return v.rights.AllowsSomewhere(need), nil
	}
	return v.rights.Allows(scope[0], need), nil
}
