package endpoint

import (
	"cmp"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// taskRoutes are what a node asks for on behalf of its tasks. Each has the task's
// own rights, and no more.
func (s *Server) taskRoutes() {
	forNodes(s, nodeproto.IssueVaultToken, httpapi.Leader, s.issueVaultToken)
	forNodes(s, nodeproto.IssueConnectToken, httpapi.Leader, s.issueConnectToken)
	forNodes(s, nodeproto.ReadSecretEnv, httpapi.Local, s.readSecretEnv)
	forNodes(s, nodeproto.ReadServices, httpapi.Local, s.readTaskServices)
	forNodes(s, nodeproto.ReadVariable, httpapi.Local, s.readTaskVariable)
	forNodes(s, nodeproto.ListVariables, httpapi.Local, s.listTaskVariables)
}

// task is a task that a node speaks for.
type task struct {
	alloc  *model.Allocation
	rights *acl.ACL
	// namespace is the one that its query is about.
	namespace string
}

func (s *Server) findTask(tx state.ReadTx, node *model.Node, q *nodeproto.TaskQuery) (task, error) {
	a, err := ownAlloc(tx, node, q.AllocID)
	if err != nil {
		return task{}, err
	}
	if a.Ended() || a.Group().Task(q.Task) == nil {
		return task{}, fmt.Errorf("%w: allocation %s runs no task %q", acl.ErrDenied, a.ID, q.Task)
	}
	t := task{alloc: a, rights: acl.Unrestricted, namespace: cmp.Or(q.Namespace, a.Namespace)}
	if s.ACL.Enabled {
		t.rights = s.taskACL(tx, a, q.Task)
	}
	return t, nil
}

func (t task) require(scope string, need acl.Capability) error {
	if t.rights.Allows(scope, need) {
		return nil
	}
	return fmt.Errorf("%w: the task needs %v for %q; attach a policy to job %q", acl.ErrDenied, need, scope, t.alloc.JobID)
}

// awaitForTask repeats a task's read, which returns its index, until that is newer than the task's.
func awaitForTask[Out any](s *Server, r *request, node *model.Node, q *nodeproto.TaskQuery, read func(state.ReadTx, task) (*Out, uint64, error)) (*Out, error) {
	knowing(r.Context(), s, state.Allocs, q.AllocID)
	return await(s, r, func(tx state.ReadTx) (*Out, bool, error) {
		t, err := s.findTask(tx, node, q)
		if err != nil {
			return nil, false, err
		}
		reply, index, err := read(tx, t)
		return reply, index > q.Index, err
	})
}

func (s *Server) readTaskServices(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.ServicesReply, error) {
	return awaitForTask(s, r, node, q, func(tx state.ReadTx, t task) (*nodeproto.ServicesReply, uint64, error) {
		instances := state.ServicesNamed(tx, t.namespace, q.Name)
		if q.Name == "" {
			instances = where(state.Services.All(tx), func(s *model.ServiceRegistration) bool { return s.Namespace == t.namespace })
		}
		listed, index := state.Listed(tx, instances)
		return &nodeproto.ServicesReply{Index: index, Services: listed}, index, t.require(t.namespace, acl.ReadServices)
	})
}

func forTemplate(v *model.Variable) *nodeproto.Variable {
	return &nodeproto.Variable{
		Namespace: v.Namespace, Path: v.Path, Items: v.Items,
		CreateTime: v.CreateTime, ModifyTime: v.ModifyTime, CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex,
	}
}

func (s *Server) readTaskVariable(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.VariablesReply, error) {
	return awaitForTask(s, r, node, q, func(tx state.ReadTx, t task) (*nodeproto.VariablesReply, uint64, error) {
		if err := t.require(acl.VariableScope(t.namespace, q.Name), acl.ReadVariable); err != nil {
			return nil, 0, err
		}
		reply := &nodeproto.VariablesReply{Index: state.Variables.Index(tx)}
		if sealed := state.Variables.Get(tx, state.Key(t.namespace, q.Name)); sealed != nil {
			v, err := s.Keys.Open(r.Context(), sealed)
			if err != nil {
				return nil, 0, err
			}
			reply.Index, reply.Variables = v.ModifyIndex, []*nodeproto.Variable{forTemplate(v)}
		}
		return reply, reply.Index, nil
	})
}

func (s *Server) listTaskVariables(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.VariablesReply, error) {
	return awaitForTask(s, r, node, q, func(tx state.ReadTx, t task) (*nodeproto.VariablesReply, uint64, error) {
		reply := &nodeproto.VariablesReply{Index: state.Variables.Index(tx)}
		for v := range state.Variables.Prefix(tx, state.Key(t.namespace, q.Name)) {
			if t.rights.Allows(variableScope(v), acl.ListVariables) {
				reply.Variables = append(reply.Variables, forTemplate(&v.Header))
			}
		}
		return reply, reply.Index, nil
	})
}
