// Package tunnel carries a forwarded port over a websocket. The API's client and the node each run one end.
// It is not offered to other programs, which call ForwardPort in package api.
package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const (
	// chunk is the most that one message carries. It is the least that websockets' readers take.
	chunk = 32 << 10
	// pingInterval is well within the minute after which most proxies close an idle connection.
	pingInterval = 10 * time.Second
)

// Run is either end of a forwarded port. It copies between a connection and a websocket, on which an
// empty message says that its sender has no more to send. It closes the socket.
func Run(ctx context.Context, socket *websocket.Conn, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var directions sync.WaitGroup
	for _, direction := range []func(context.Context, *websocket.Conn, net.Conn) error{sendToSocket, receiveFromSocket} {
		directions.Go(func() {
			if direction(ctx, socket, conn) != nil {
				cancel()
			}
		})
	}
	go keepOpen(ctx, socket)
	directions.Wait()
	_ = socket.Close(websocket.StatusNormalClosure, "") // the other end may have gone first
}

// keepOpen keeps proxies from closing a tunnel that is idle, as a notebook's is for hours.
func keepOpen(ctx context.Context, socket *websocket.Conn) {
	for ticks := time.Tick(pingInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			_ = socket.Ping(ctx) // reading and writing notice a socket that has failed
		}
	}
}

func sendToSocket(ctx context.Context, socket *websocket.Conn, conn net.Conn) error {
	buffer := make([]byte, chunk)
	for {
		n, readErr := conn.Read(buffer)
		if n > 0 {
			if err := socket.Write(ctx, websocket.MessageBinary, buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return socket.Write(ctx, websocket.MessageBinary, nil)
		} else if readErr != nil {
			return readErr
		}
	}
}

func receiveFromSocket(ctx context.Context, socket *websocket.Conn, conn net.Conn) error {
	for {
		_, data, err := socket.Read(ctx)
		if err != nil {
			return err
		}
		if len(data) == 0 {
			break
		}
		if _, err := conn.Write(data); err != nil {
			return err
		}
	}
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return io.EOF
}
