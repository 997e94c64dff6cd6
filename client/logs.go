package client

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/logstore"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// newLogStore puts the store among the allocations' folders, since it takes their files by hard links.
func newLogStore(cfg *Config) *logstore.Store {
	return &logstore.Store{Dir: filepath.Join(cfg.AllocDir, ".logs"), MaxAge: cfg.LogRetention, MaxBytes: int64(cfg.LogRetentionMB) << 20}
}

func (c *Client) describeLogs(e *entry) *model.KeptLogs {
	alloc, status := e.Spec(), e.Status()
	logs := &model.KeptLogs{
		AllocID: e.ID, AllocName: alloc.Name, Namespace: alloc.Namespace, JobID: alloc.JobID, NodeID: c.NodeID(),
		Owner: alloc.Job.Owner, OwnerAccount: alloc.Job.OwnerAccount,
		Failed:  status.ClientStatus == model.ClientFailed || status.Interrupted && alloc.Job.Type.RunsOnce(),
		EndedAt: e.FinishedAt(),
	}
	for _, task := range alloc.Group().Tasks {
		if model.Value(task.LogConfig).Disabled {
			continue
		}
		logs.Tasks = append(logs.Tasks, task.Name)
		if task.Lifecycle == nil {
			logs.MainTasks = append(logs.MainTasks, task.Name)
		}
	}
	return logs
}

// keepLogs comes before an allocation's folder is removed. If it fails the folder still goes,
// since a node that can collect nothing soon runs nothing.
func (c *Client) keepLogs(e *entry) {
	logs := c.describeLogs(e)
	if len(logs.Tasks) == 0 {
		return
	}
	err := c.logs.Keep(logs, e.Dir, time.Now())
	if err != nil && e.Dir.RemoveAllButLogs() == nil { // the disk may have been too full
		err = c.logs.Keep(logs, e.Dir, time.Now())
	}
	if err != nil {
		c.logger.Error("an allocation's logs could not be kept", "alloc", e.ID, "error", err)
	}
}

// streamLog serves a task's log from its allocation's folder, or from the store once that has it.
func (c *Client) streamLog(w http.ResponseWriter, r *httpapi.Request) error {
	id, task, kind := r.PathValue("alloc"), r.Param("task"), r.Param("type")
	e := c.entry(id) // first: logs reach the store before their entry goes
	logs, dir, err := c.logs.Get(id)
	switch {
	case err != nil && e != nil:
		logs, dir = c.describeLogs(e), e.Dir
	case errors.Is(err, fs.ErrNotExist):
		return httpapi.Errorf(http.StatusNotFound, "Unknown allocation: it has not reached its node, or its logs are no longer kept")
	case err != nil:
		return err
	}
	if err := r.PermitJob(logs.Job()); err != nil {
		return err
	}
	switch kept := slices.Contains(logs.Tasks, task); {
	case !kept && e != nil && e.Spec().Group().Task(task) != nil:
		return httpapi.Errorf(http.StatusNotFound, "the logs of task %q are disabled", task)
	case !kept:
		return httpapi.BadRequest("unknown task name %q", task)
	case kind != "stdout" && kind != "stderr":
		return httpapi.BadRequest("the log's type must be stdout or stderr, not %q", kind)
	}
	ended := longEnded
	if e != nil {
		ended = e.Ended()
	}
	return stream(w, r, ended, false, func(s *allocdir.Stream) error { return s.Log(r.Context(), dir, task, kind) })
}

// longEnded stands for the end of an allocation that the node has forgotten.
var longEnded = func() <-chan struct{} {
	ended := make(chan struct{})
	close(ended)
	return ended
}()

// findLogs answers a server that searches the nodes for logs. Ended allocations that still have
// their folder count too, since the servers may have collected them a moment ago.
func (c *Client) findLogs(w http.ResponseWriter, r *http.Request) {
	query := nodeproto.DecodeLogsQuery(r.URL.Query())
	var found []*model.KeptLogs
	for _, e := range c.entries() {
		if !e.ended() {
			continue
		}
		if logs := c.describeLogs(e); len(logs.Tasks) > 0 && query.Matches(logs) {
			found = append(found, logs)
		}
	}
	kept, err := c.logs.Find(query.Matches)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	var reply model.KeptLogsResponse
	nodeproto.AddLogs(&reply, append(found, kept...))
	_ = json.NewEncoder(w).Encode(reply) // the server counts a broken reply as none
}
