package transport

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/yamux"
)

// frameChecker fails the test for a write that is not one whole frame of a bounded size.
type frameChecker struct {
	net.Conn
	t *testing.T
}

func (c frameChecker) Write(p []byte) (int, error) {
	body := 0
	if p[1] == 0 {
		body = int(binary.BigEndian.Uint32(p[8:]))
	}
	if len(p) != 12+body || body > maxFrame {
		c.t.Errorf("a write of %d bytes holds a frame with a body of %d", len(p), body)
	}
	return c.Conn.Write(p)
}

func TestRepliesGoAsWholeSmallFrames(t *testing.T) {
	header := []byte{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 9} // a body may look like one
	large := bytes.Repeat(header, 100_000)
	near, far := net.Pipe()
	server := must(newSession(frameChecker{near, t}, kindNode, yamux.Server))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		server.serve(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			for _, part := range [][]byte{[]byte("HTTP/1.0 200 OK\r\n\r\n"), header, large} {
				must(conn.Write(part))
			}
		}), hclog.NewNullLogger())
	})
	client := must(newSession(far, kindNode, yamux.Client))
	defer client.close()
	if got := must(get(client)); got != string(header)+string(large) {
		t.Errorf("got %d bytes that differ from the %d that were sent", len(got), len(header)+len(large))
	}
}
