package endpoint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) actionRoutes() {
	query(s, "GET /v1/job/{job}/actions", acl.ReadJob, listActions)
	httpapi.HandleRaw(s.Mux, "GET /v1/job/{job}/action", acl.AllocExec, s.runAction, httpapi.On(httpapi.AnyServer), httpapi.Enters,
		httpapi.Params("action", "allocID", "group", "task", "command", "tty", "ws_handshake"))
}

func listActions(r *request, tx state.ReadTx) ([]model.JobAction, error) {
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	actions := []model.JobAction{}
	for _, group := range job.Spec().TaskGroups {
		for _, task := range group.Tasks {
			for _, action := range task.Actions {
				actions = append(actions, model.JobAction{Action: *action, TaskName: task.Name, TaskGroupName: group.Name})
			}
		}
	}
	return actions, nil
}

// runAction turns the request into one to run the action's command, which the node checks like any other.
func (s *Server) runAction(w http.ResponseWriter, r *request) error {
	key, err := jobKey(r)
	if err != nil {
		return err
	}
	// Nomad's client sends an empty list, since one function of it runs commands and actions.
	if command := r.Param("command"); command != "" && command != "null" && command != "[]" {
		return httpapi.BadRequest("an action has its own command, so the parameter command must be empty")
	}
	id := r.Param("allocID")
	if id == "" {
		return httpapi.BadRequest("name an allocation with allocID")
	}
	a := state.Allocs.Get(knowing(r.Context(), s, state.Allocs, id), id)
	if a == nil || a.JobKey() != key || cmp.Or(r.Param("group"), a.TaskGroup) != a.TaskGroup {
		return httpapi.NotFound("alloc")
	}
	if err := r.PermitJob(a.Job); err != nil {
		return err
	}
	task, name := r.Param("task"), r.Param("action")
	var action *model.Action
	if spec := a.Group().Task(task); spec != nil {
		action = spec.Action(name)
	}
	if action == nil {
		return httpapi.NotFound(fmt.Sprintf("action %.200q of task %.200q", name, task))
	}
	command, err := json.Marshal(append([]string{action.Command}, action.Args...))
	if err != nil {
		return err
	}

	params := url.Values{"task": {task}, "command": {string(command)}, "tty": {r.Param("tty")}}
	if r.Flag("ws_handshake") {
		params.Set("ws_handshake", "true")
	}
	exec := r.Clone(r.Context())
	exec.URL.Path, exec.URL.RawPath, exec.URL.RawQuery = "/v1/client/allocation/"+a.ID+"/exec", "", params.Encode()
	return s.ToNode(w, exec, a.NodeID)
}
