package endpoint

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	maxVariableBytes = 64 << 10
	// maxVariableBody leaves room for JSON to escape every byte.
	maxVariableBody = 8 * maxVariableBytes

	// Below jobVariables, tasks may read what is named after them.
	jobVariables = "nomad/jobs"
	jobTemplates = "nomad/job-templates"
)

var validPath = lazyregexp.New(`^[a-zA-Z0-9_~/-]{1,128}$`)

func (s *Server) variableRoutes() {
	query(s, "GET /v1/vars", acl.ListVariables, listVariables)
	query(s, "GET /v1/var/{path...}", acl.ReadVariable, s.readVariable)
	httpapi.HandleRaw(s.Mux, "PUT /v1/var/{path...}", acl.WriteVariable, s.putVariable, httpapi.MaxBody(maxVariableBody), httpapi.ReadsBody(),
		httpapi.Params("cas", "lock-acquire", "lock-renew", "lock-release"))
	httpapi.HandleRaw(s.Mux, "DELETE /v1/var/{path...}", acl.DestroyVariable, s.deleteVariable, httpapi.Params("cas"))
	query(s, "GET /v1/operator/keyring/keys", acl.Management, listRootKeys)
	httpapi.Handle(s.Mux, "PUT /v1/operator/keyring/rotate", acl.Management, s.rotateRootKey, httpapi.Params("full"))
	httpapi.Handle(s.Mux, "DELETE /v1/operator/keyring/key/{id}", acl.Management, s.deleteRootKey, httpapi.Params("force"))
}

func variableScope(v *state.SealedVariable) string {
	return acl.VariableScope(v.Header.Namespace, v.Header.Path)
}

// variablePath returns the path that the URL names, if the caller may be there.
func variablePath(r *request) (string, error) {
	path := strings.TrimSuffix(r.PathValue("path"), "/")
	if r.AllNamespaces() {
		return "", httpapi.BadRequest("a variable is in one namespace; name it in place of %q", model.AllNamespaces)
	}
	if !validPath.MatchString(path) {
		return "", httpapi.BadRequest("the path %.200q must be 1 to 128 letters, digits and the signs - _ ~ /", path)
	}
	return path, r.Permit(acl.VariableScope(r.Namespace, path))
}

func listVariables(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Variables.Index(tx)
	return httpapi.List(r, httpapi.Listing[*state.SealedVariable]{
		Key: func(v *state.SealedVariable) httpapi.Key {
			return httpapi.Key{Namespace: v.Header.Namespace, ID: v.Header.Path}
		},
		Scope: variableScope,
		View:  func(v *state.SealedVariable) any { return withLock(r, tx, &v.Header, "") },
	}, state.Variables.Prefix(tx, keyPrefix(r)))
}

func (s *Server) readVariable(r *request, tx state.ReadTx) (*model.Variable, error) {
	path, err := variablePath(r)
	if err != nil {
		return nil, err
	}
	sealed, err := find(r, tx, state.Variables, "variable", state.Key(r.Namespace, path))
	if err != nil {
		return nil, err
	}
	r.Index = sealed.Header.ModifyIndex
	v, err := s.Keys.Open(r.Context(), sealed)
	if err != nil {
		return nil, err
	}
	return withLock(r, tx, v, ""), nil
}

func checkVariable(v *model.Variable) error {
	below := func(root string) bool { return strings.HasPrefix(v.Path+"/", root+"/") }
	switch size := sizeOf(v.Items); {
	case below("nomad") && !below(jobVariables) && !below(jobTemplates):
		return httpapi.BadRequest("below nomad/, only %s and %s take variables", jobVariables, jobTemplates)
	case size > maxVariableBytes:
		return httpapi.BadRequest("the items have %d bytes, and the limit is %d", size, maxVariableBytes)
	}
	return nil
}

func (s *Server) putVariable(w http.ResponseWriter, r *request) error {
	var in model.Variable
	if err := r.Decode(&in); err != nil {
		return err
	}
	r.Namespace = cmp.Or(r.Param("namespace"), in.Namespace, r.Namespace)
	path, pathErr := variablePath(r)
	index, indexErr := checkIndex(r)
	write, writeErr := s.chooseWrite(r)
	if err := cmp.Or(pathErr, indexErr, writeErr); err != nil {
		return err
	}
	v, err := write(r, &model.Variable{Namespace: r.Namespace, Path: path, Items: in.Items, Lock: in.Lock}, index)
	if err != nil {
		return s.explainConflict(w, r, path, err)
	}
	return r.Reply(w, http.StatusOK, v)
}

func (s *Server) storeVariable(r *request, v *model.Variable, checkIndex *uint64) (*model.Variable, error) {
	lock := model.Value(v.Lock)
	switch {
	case len(v.Items) == 0:
		return nil, httpapi.BadRequest("a variable needs at least one item")
	case lock.ID == "" && lock != model.VariableLock{}:
		return nil, httpapi.BadRequest("a Lock without an ID needs the parameter lock-acquire")
	}
	if err := cmp.Or(checkVariable(v), s.checkLockTimes(v)); err != nil {
		return nil, err
	}
	sealed, err := s.Keys.Seal(r.Context(), v)
	if err != nil {
		return nil, err
	}
	result, err := s.commit(r, state.PutVariable{Variable: sealed, CheckIndex: checkIndex, LockID: lock.ID})
	return withLock(r, s.Store.Read(), s.written(v, result), lock.ID), err
}

// storedHeader returns a copy of what is stored at v's path, without items.
func storedHeader(tx state.ReadTx, v *model.Variable) *model.Variable {
	if stored := state.Variables.Get(tx, state.Key(v.Namespace, v.Path)); stored != nil {
		return new(stored.Header)
	}
	return &model.Variable{Namespace: v.Namespace, Path: v.Path}
}

// written returns a variable as a command left it. Another write may have come since.
func (s *Server) written(v *model.Variable, result state.Result) *model.Variable {
	reply := storedHeader(s.Store.Read(), v)
	reply.Items, reply.ModifyIndex = v.Items, result.Index
	return reply
}

func (s *Server) deleteVariable(w http.ResponseWriter, r *request) error {
	path, pathErr := variablePath(r)
	index, indexErr := checkIndex(r)
	if err := cmp.Or(pathErr, indexErr); err != nil {
		return err
	}
	if _, err := s.commit(r, state.DeleteVariable{Namespace: r.Namespace, Path: path, CheckIndex: index}); err != nil {
		return s.explainConflict(w, r, path, err)
	}
	return r.Reply(w, http.StatusNoContent, nil)
}

// explainConflict answers a failed check of an index or a lock with what is stored, as far as
// the caller may read it. It returns any other error.
func (s *Server) explainConflict(w http.ResponseWriter, r *request, path string, err error) error {
	if !errors.Is(err, state.ErrConflict) {
		return err
	}
	tx, current := s.Store.Read(), &model.Variable{Namespace: r.Namespace, Path: path}
	if sealed := state.Variables.Get(tx, state.Key(r.Namespace, path)); sealed != nil {
		current = &sealed.Header
		if r.ACL.Allows(variableScope(sealed), acl.ReadVariable) {
			if current, err = s.Keys.Open(r.Context(), sealed); err != nil {
				return err
			}
		}
	}
	return r.Reply(w, http.StatusConflict, withLock(r, tx, current, ""))
}

func listRootKeys(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.RootKeys, httpapi.Listing[*model.RootKeyMeta]{
		Key: func(k *model.RootKeyMeta) httpapi.Key { return httpapi.Key{Order: k.CreateIndex, ID: k.KeyID} },
	})
}

func (s *Server) rotateRootKey(r *request) (*model.KeyRotateResponse, error) {
	key, err := s.Keys.Rotate(r.Context())
	if err == nil && r.Flag("full") {
		err = s.Keys.Reseal(r.Context())
	}
	r.Index = s.Store.Read().Index()
	return &model.KeyRotateResponse{Key: key}, err
}

func (s *Server) deleteRootKey(r *request) (nothing, error) {
	if r.Flag("force") {
		return nil, httpapi.BadRequest("Caravan does not support the parameter force: a key is removed only when nothing depends on it")
	}
	return s.write(r, state.DeleteRootKey{KeyID: r.PathValue("id")})
}
