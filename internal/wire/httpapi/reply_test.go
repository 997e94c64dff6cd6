package httpapi

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caravan-scheduler/nomad/internal/acl"
)

// pipes is a listener without sockets, which would stop a bubble's clock.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p pipes) Close() error {
	close(p)
	return nil
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

func TestAReaderMayBeSlowButMayNotStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, listener := new(Mux), make(pipes)
		Handle(m, "GET /object", acl.Public, func(*Request) (string, error) { return strings.Repeat("x", 1<<20), nil })
		Handle(m, "GET /list", acl.Public, func(*Request) (*Page, error) {
			return &Page{Len: 1 << 10, item: func(int) any { return strings.Repeat("x", 1<<10) }}, nil
		})
		server := &http.Server{Handler: m, ReadHeaderTimeout: time.Hour}
		go func() { _ = server.Serve(listener) }() // until it is closed
		defer server.Close()
		client := http.Client{Transport: &http.Transport{DialContext: listener.dial}}

		for _, path := range []string{"/object", "/list"} {
			for pause, want := range map[time.Duration]error{readerPatience / 3: io.EOF, 2 * readerPatience: io.ErrUnexpectedEOF} {
				reply, err := client.Get("http://agent" + path)
				if err != nil {
					t.Fatal(err)
				}
				for err == nil {
					time.Sleep(pause)
					_, err = io.CopyN(io.Discard, reply.Body, replyPiece)
				}
				if reply.Body.Close(); !errors.Is(err, want) {
					t.Errorf("reading %s with pauses of %v ended with %v, want %v", path, pause, err, want)
				}
			}
		}
	})
}
