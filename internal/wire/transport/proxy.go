package transport

import (
	"crypto/rand"
	"net/http"
	"time"
)

// failoverWait is how long a request waits for any server to be reachable.
const failoverWait = 5 * time.Second

// ServeHTTP has a server answer r, with the caller's token and nothing of the
// node's. If that server fails it tries another, under the same request ID.
func (l *Link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	replay, hop := NewReplay(r), map[string]string{HeaderRequestID: rand.Text()}
	var (
		err      error
		deadline time.Time
	)
	for next := replay.Next(); next != nil; next = replay.Next() {
		if err = Relay(w, next, l, hop, nil); err == nil {
			return
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(failoverWait)
		} else if time.Now().After(deadline) {
			break
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-r.Context().Done():
			return
		}
	}
	http.Error(w, err.Error(), http.StatusInternalServerError)
}
