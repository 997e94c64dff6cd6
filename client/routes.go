package client

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/csi"
	"github.com/caravan-scheduler/nomad/client/runner"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Handler serves /v1/client/, and to servers also the data of migrating disks, searches for logs and storage plugins.
// The agent's public port must pass it nothing but /v1/client/.
func (c *Client) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, relayed := strings.CutPrefix(r.URL.Path, nodeproto.AllocDataPath); relayed {
			c.exportData(w, id)
			return
		}
		if r.URL.Path == nodeproto.PingPath {
			c.answerPing(w)
			return
		}
		if r.URL.Path == nodeproto.FindLogsPath {
			c.findLogs(w, r)
			return
		}
		if csi.Serves(r) {
			c.host.CSI.ServeHTTP(w, r)
			return
		}
		c.mux.ServeHTTP(w, r)
	})
}

func (c *Client) routes() *httpapi.Mux {
	m := &httpapi.Mux{Log: c.logger, Audit: c.agent.Audit, Statuses: map[error]int{
		fs.ErrNotExist: http.StatusNotFound, fs.ErrInvalid: http.StatusBadRequest, fs.ErrPermission: http.StatusForbidden, allocdir.ErrForbidden: http.StatusForbidden,
		runner.ErrUnknownTask: http.StatusNotFound, runner.ErrNotRunning: http.StatusConflict, driver.ErrInvalid: http.StatusBadRequest,
	}}
	m.Authenticate = c.host.Servers.Authenticator(c.agent.ACLEnabled, c.agent.Dev)
	local := httpapi.On(httpapi.Local)
	named := httpapi.Params("node_id") // whoever passed the request on has obeyed it
	const perJob = acl.OwnJobs | acl.PerObject
	const readFS, lifecycle = acl.ReadFS | perJob, acl.AllocLifecycle | perJob

	httpapi.Handle(m, "GET /v1/client/stats", acl.ReadNode, c.hostStats, local, named)
	httpapi.Handle(m, "GET /v1/client/metadata", acl.ReadNode, c.readMeta, local, named)
	httpapi.HandleJSON(m, "PUT /v1/client/metadata", acl.WriteNode, c.applyMeta, local, named)
	for _, method := range []string{http.MethodGet, http.MethodPut} {
		httpapi.Handle(m, method+" /v1/client/gc", acl.WriteNode, c.collectAll, local, named)
		httpapi.Handle(m, method+" /v1/client/allocation/{alloc}/gc", acl.SubmitJob|perJob, c.collectOne, local, httpapi.Stops)
	}
	httpapi.Handle(m, "GET /v1/client/allocation/{alloc}/stats", acl.ReadJob|perJob, c.allocStats, local, httpapi.Params("task"))
	httpapi.Handle(m, "GET /v1/client/allocation/{alloc}/checks", acl.ReadJob|perJob, c.checks, local)
	httpapi.HandleJSON(m, "PUT /v1/client/allocation/{alloc}/signal", lifecycle, c.signal, local)
	httpapi.HandleJSON(m, "PUT /v1/client/allocation/{alloc}/restart", lifecycle, c.restart, local)
	// A browser sends its token inside the websocket, so the handler checks it.
	httpapi.HandleRaw(m, "GET /v1/client/allocation/{alloc}/exec", acl.Public, c.exec, local, httpapi.Enters, httpapi.Params("task", "command", "tty", "attach", "resumable", "ws_handshake"))
	httpapi.HandleRaw(m, "GET /v1/client/allocation/{alloc}/port", acl.AllocExec|perJob, c.forwardPort, local, httpapi.Enters, httpapi.Params("port"))

	httpapi.Handle(m, "GET /v1/client/fs/ls/{alloc}", readFS, c.listFiles, local, httpapi.Params("path"))
	httpapi.Handle(m, "GET /v1/client/fs/stat/{alloc}", readFS, c.statFile, local, httpapi.Params("path"))
	httpapi.HandleRaw(m, "GET /v1/client/fs/cat/{alloc}", readFS, c.readFile, local, httpapi.Params("path", "offset", "limit"))
	httpapi.HandleRaw(m, "GET /v1/client/fs/readat/{alloc}", readFS, c.readFile, local, httpapi.Params("path", "offset", "limit"))
	httpapi.HandleRaw(m, "GET /v1/client/fs/stream/{alloc}", readFS, c.streamFile, local, httpapi.Params("path", "origin", "offset", "follow", "plain"))
	httpapi.HandleRaw(m, "GET /v1/client/fs/logs/{alloc}", readFS|acl.ReadLogs, c.streamLog, local, named, httpapi.Params("task", "type", "origin", "offset", "follow", "plain"))
	return m
}

// permitted returns the allocation that the request names, if the caller may use the route on it.
func (c *Client) permitted(r *httpapi.Request) (*entry, error) {
	e := c.entry(r.PathValue("alloc"))
	if e == nil {
		return nil, errUnknownAlloc
	}
	return e, r.PermitJob(e.Spec().Job)
}

var errUnknownAlloc = httpapi.Errorf(http.StatusNotFound, "Unknown allocation: it has not reached its node, or its folder has been collected")

func (c *Client) readMeta(*httpapi.Request) (*model.NodeMetaResponse, error) { return c.meta(), nil }

// metaKey is what a job can refer to as ${meta.KEY}.
var metaKey = lazyregexp.New(`^[\pL_][\pL\pN_-]*(\.[\pL\pN_-]+)*$`)

func (c *Client) applyMeta(r *httpapi.Request, in *model.NodeMetaRequest) (*model.NodeMetaResponse, error) {
	if in.NodeID != "" && in.NodeID != c.NodeID() {
		return nil, httpapi.BadRequest("this is node %s; name another with ?node_id", c.NodeID())
	}
	if len(in.Meta) == 0 {
		return nil, httpapi.BadRequest("Meta has no keys to set or unset")
	}
	for key := range in.Meta {
		if !metaKey.MatchString(key) {
			return nil, httpapi.BadRequest("the metadata key %q is not a name, or names joined by dots", key)
		}
	}
	if err := c.setMeta(in.Meta); err != nil {
		return nil, err
	}
	return c.readMeta(r)
}

func (c *Client) collectAll(*httpapi.Request) (_ struct{}, err error) {
	for _, e := range c.entries() {
		if e.collectable() {
			err = errors.Join(err, c.remove(e))
		}
	}
	return struct{}{}, err
}

func (c *Client) collectOne(r *httpapi.Request) (none struct{}, _ error) {
	e, err := c.permitted(r)
	if err != nil {
		return none, err
	}
	if !e.collectable() {
		return none, httpapi.Errorf(http.StatusConflict, "allocation %s has not ended, so it cannot be collected", e.ID)
	}
	return none, c.remove(e)
}

func (c *Client) checks(r *httpapi.Request) (map[string]model.CheckResult, error) {
	e, err := c.permitted(r)
	if err != nil {
		return nil, err
	}
	results := map[string]model.CheckResult{}
	for _, result := range e.Checks() {
		results[result.ID] = result
	}
	return results, nil
}

func (c *Client) signal(r *httpapi.Request, in *model.AllocSignalRequest) (none struct{}, _ error) {
	e, err := c.permitted(r)
	if err != nil {
		return none, err
	}
	return none, e.Signal(r.Context(), in.Task, strings.ToUpper(cmp.Or(in.Signal, "SIGKILL")))
}

func (c *Client) restart(r *httpapi.Request, in *model.AllocRestartRequest) (none struct{}, _ error) {
	switch e, err := c.permitted(r); {
	case err != nil:
		return none, err
	case in.AllTasks && in.TaskName != "":
		return none, httpapi.BadRequest("a restart is of one task or of all tasks, not both")
	case in.AllTasks:
		return none, e.RestartAll()
	default:
		return none, e.Restart(in.TaskName)
	}
}

// exportData answers a server that relays a migrating disk. It has checked who is asking.
func (c *Client) exportData(w http.ResponseWriter, id string) {
	e := c.entry(id)
	if e == nil {
		http.Error(w, errUnknownAlloc.Error(), http.StatusNotFound)
		return
	}
	if err := e.Export(w); err != nil {
		// The stream lacks its end marker, which tells the other node.
		c.logger.Warn("sending an allocation's data", "alloc", id, "error", err)
	}
}
