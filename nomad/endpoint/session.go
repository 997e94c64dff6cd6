package endpoint

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// A session of the web UI is stored as a token that has no rights of its own. So every agent knows
// it, it reaches the same regions as the token that it stands for, and it is collected when it expires.
const (
	maxSessionLife = 7 * 24 * time.Hour
	// maxSessions bounds those of one token. Signing in once more ends the oldest.
	maxSessions = 32
)

func (s *Server) openSession(r *request) (*model.SessionResponse, error) {
	tx, now := s.Store.Read(), time.Now().UTC()
	token := state.TokenWithSecret(tx, r.Token())
	if err := s.checkACLRegion(model.Value(token).Global); err != nil {
		return nil, err
	}
	if token == nil || token.SessionOf != "" {
		return nil, httpapi.BadRequest("a session is opened with a token")
	}
	open := slices.SortedFunc(state.SessionsOf(tx, token.AccessorID), func(a, b *model.ACLToken) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	var oldest []string
	for _, session := range open[min(len(open), maxSessions-1):] {
		oldest = append(oldest, session.AccessorID)
	}
	if len(oldest) > 0 {
		if _, err := s.commit(r, state.DeleteACLs{Tokens: oldest}); err != nil {
			return nil, err
		}
	}
	expires := now.Add(maxSessionLife)
	if token.Expired(expires) {
		expires = *token.ExpirationTime
	}
	secret := model.SessionPrefix + rand.Text() + rand.Text() // the UI keeps the halves apart, and each must be unguessable
	result, err := s.commit(r, state.PutACLs{ACLs: state.ACLs{Tokens: []*model.ACLToken{{
		AccessorID: uuid.NewString(), SecretID: secret, Name: "session", Type: model.ClientToken,
		SessionOf: token.AccessorID, Global: token.Global, CreateTime: now, ExpirationTime: &expires,
	}}}})
	return &model.SessionResponse{Secret: model.Value(state.Tokens.Get(s.Store.Read(), result.Value)).SecretID}, err
}
