package endpoint

import (
	"cmp"
	"net/http"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Each renewal is a write, so a TTL cannot be very short.
const minLockTTL, maxLockTime = time.Second, 24 * time.Hour

// variableWrite carries out one kind of write, and returns what to reply.
type variableWrite func(r *request, v *model.Variable, checkIndex *uint64) (*model.Variable, error)

// chooseWrite returns the write that the request's parameters ask for.
func (s *Server) chooseWrite(r *request) (variableWrite, error) {
	var asked []variableWrite
	if r.Flag("lock-acquire") {
		asked = append(asked, s.acquireLock)
	}
	if r.Flag("lock-renew") {
		asked = append(asked, s.renewLock)
	}
	if r.Flag("lock-release") {
		asked = append(asked, s.releaseLock)
	}
	switch {
	case len(asked) == 0:
		return s.storeVariable, nil
	case len(asked) > 1:
		return nil, httpapi.BadRequest("give only one of lock-acquire, lock-renew and lock-release")
	case r.Param("cas") != "" && !r.Flag("lock-acquire"):
		return nil, httpapi.BadRequest("cas cannot be used with lock-renew or lock-release, which go by the lock's ID")
	}
	return asked[0], nil
}

func lockTime(name, text string, least time.Duration) (time.Duration, error) {
	d, err := time.ParseDuration(cmp.Or(text, model.DefaultLockTime.String()))
	if err != nil || d < least || d > maxLockTime {
		return 0, httpapi.BadRequest("a lock's %s must be a duration from %v to %v, not %.50q", name, least, maxLockTime, text)
	}
	return d, nil
}

func (s *Server) acquireLock(r *request, v *model.Variable, checkIndex *uint64) (*model.Variable, error) {
	asked := model.Value(v.Lock)
	ttl, ttlErr := lockTime("TTL", asked.TTL, minLockTTL)
	delay, delayErr := lockTime("LockDelay", asked.LockDelay, 0)
	if err := cmp.Or(ttlErr, delayErr, checkVariable(v)); err != nil {
		return nil, err
	}
	sealed, err := s.Keys.Seal(r.Context(), v)
	if err != nil {
		return nil, err
	}
	result, err := s.commit(r, state.AcquireLock{
		Variable: sealed, KeepItems: len(v.Items) == 0, CheckIndex: checkIndex, TTL: ttl, Delay: delay, LockID: asked.ID,
	})
	if err != nil {
		return nil, err
	}
	reply := s.written(v, result)
	reply.Lock = &model.VariableLock{ID: result.Value, TTL: ttl.String(), LockDelay: delay.String()}
	return reply, nil
}

// renewLock does not look at the items, since Nomad's client repeats those that it acquired the lock with.
func (s *Server) renewLock(r *request, v *model.Variable, _ *uint64) (*model.Variable, error) {
	id := model.Value(v.Lock).ID
	if err := s.checkLockTimes(v); err != nil {
		return nil, err
	}
	if _, err := s.commit(r, state.RenewLock{Namespace: v.Namespace, Path: v.Path, LockID: id}); err != nil {
		return nil, err
	}
	tx := s.Store.Read()
	return withLock(r, tx, storedHeader(tx, v), id), nil
}

func (s *Server) releaseLock(r *request, v *model.Variable, _ *uint64) (*model.Variable, error) {
	if len(v.Items) > 0 {
		return nil, httpapi.BadRequest("lock-release takes no Items; write them first, with the lock's ID")
	}
	result, err := s.commit(r, state.ReleaseLock{Namespace: v.Namespace, Path: v.Path, LockID: model.Value(v.Lock).ID})
	return s.written(v, result), err
}

// checkLockTimes refuses a holder who asks for other times than its lock has.
func (s *Server) checkLockTimes(v *model.Variable) error {
	asked, held := model.Value(v.Lock), state.Locks.Get(s.Store.Read(), state.Key(v.Namespace, v.Path))
	if held == nil || held.ID != asked.ID {
		return nil // the command refuses it
	}
	differs := func(text string, stored time.Duration) bool {
		d, err := time.ParseDuration(text)
		return text != "" && (err != nil || d != stored)
	}
	if differs(asked.TTL, held.TTL) || differs(asked.LockDelay, held.Delay) {
		return httpapi.BadRequest("a lock's TTL and LockDelay cannot change while it is held")
	}
	return nil
}

// withLock returns v with its lock, if it has one. The lock's ID is its holder's secret: it is
// shown only to a caller who has presented it, or to an administrator, who may have to release it.
func withLock(r *request, tx state.ReadTx, v *model.Variable, presented string) *model.Variable {
	lock := state.Locks.Get(tx, state.Key(v.Namespace, v.Path))
	if lock == nil {
		return v
	}
	shown := *v
	shown.Lock = &model.VariableLock{TTL: lock.TTL.String(), LockDelay: lock.Delay.String()}
	if lock.ID == presented || r.Method == http.MethodGet && r.ACL.Management {
		shown.Lock.ID = lock.ID
	}
	return &shown
}
