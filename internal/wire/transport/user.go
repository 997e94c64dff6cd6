package transport

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// headerSocketUser carries a [model.SocketUser] from agent to agent. Only a session sets or reads it, so
// it means nothing on the HTTP port, and there is no credential that a node could keep and replay.
const headerSocketUser = hopPrefix + "User"

// NodeProof identifies the holder of a node's secret without giving the secret away.
func NodeProof(id, secret string) string {
	sum := sha256.Sum256([]byte(id + " " + secret))
	return hex.EncodeToString(sum[:])
}

type socketUserKey struct{}

// WithSocketUser has every request that is sent over a session with ctx speak for a user.
func WithSocketUser(ctx context.Context, user *model.SocketUser) context.Context {
	return context.WithValue(ctx, socketUserKey{}, user)
}

// SocketUserOf returns who a request comes from, or nil if it did not start at a Unix socket.
func SocketUserOf(ctx context.Context) *model.SocketUser {
	user, _ := ctx.Value(socketUserKey{}).(*model.SocketUser)
	return user
}

// sendSocketUser makes a request name the user of its context, and nobody that its sender named.
func sendSocketUser(out *http.Request) {
	user := SocketUserOf(out.Context())
	if user == nil && out.Header.Get(headerSocketUser) == "" {
		return
	}
	header := http.Header{}
	for name, values := range out.Header {
		if name != headerSocketUser {
			header[name] = values
		}
	}
	if user != nil {
		data, _ := json.Marshal(user) // it has only text and numbers
		header.Set(headerSocketUser, base64.StdEncoding.EncodeToString(data))
	}
	out.Header = header
}

// receiveSocketUsers puts the user that a request names in its context. node is nil if the other
// end is a server. A node's claim is marked as coming from that node. Unless the other end is believed,
// the request goes on with only its token.
func receiveSocketUsers(next http.Handler, node *model.Voucher, believed bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text := r.Header.Get(headerSocketUser)
		if text == "" {
			next.ServeHTTP(w, r)
			return
		}
		if !believed {
			next.ServeHTTP(w, r.WithContext(acl.WithDoubtedCaller(r.Context())))
			return
		}
		user := new(model.SocketUser)
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil || json.Unmarshal(data, user) != nil {
			http.Error(w, "the header "+headerSocketUser+" is damaged", http.StatusBadRequest)
			return
		}
		if node != nil {
			user.OnServer, user.Node = false, node
		}
		next.ServeHTTP(w, r.WithContext(WithSocketUser(r.Context(), user)))
	})
}
