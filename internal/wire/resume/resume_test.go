package resume

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// node is a keeper behind a network that a test controls.
type node struct {
	Keeper
	run  Runner
	down atomic.Bool
	// lifetime, if it is set, returns how many bytes the keeper reads and writes on a new connection before it breaks.
	lifetime func() int64
	latest   atomic.Pointer[net.Conn]
}

func (n *node) caller(name string) Caller {
	return Caller{
		ID:       strings.Repeat("A", minIDLength),
		Hopeless: func(context.Context, error, bool) error { return nil },
		Dial: func(context.Context) (io.ReadWriteCloser, error) {
			if n.down.Load() {
				return nil, errors.New("connection refused")
			}
			near, far := net.Pipe()
			n.latest.Store(&far)
			if n.lifetime != nil {
				left := new(atomic.Int64)
				left.Store(n.lifetime())
				go n.serve(name, brittle{far, left})
			} else {
				go n.serve(name, far)
			}
			return near, nil
		},
	}
}

func (n *node) serve(name string, conn net.Conn) {
	defer conn.Close()
	_ = n.Serve(context.Background(), driver.Command{Caller: name, Stdin: conn, Stdout: conn}, n.run) // the caller sees the close
}

func (n *node) cutOff() {
	n.down.Store(true)
	(*n.latest.Load()).Close()
}

// brittle is a connection that breaks after some bytes, even in the middle of a message.
type brittle struct {
	net.Conn
	left *atomic.Int64
}

func (b brittle) Read(p []byte) (int, error) {
	n, err := b.Conn.Read(p)
	if b.left.Add(-int64(n)) < 0 {
		b.Close()
		return n / 2, io.EOF
	}
	return n, err
}

func (b brittle) Write(p []byte) (int, error) {
	if b.left.Add(-int64(len(p))) < 0 {
		defer b.Close()
		p = p[:len(p)/2]
	}
	return b.Conn.Write(p)
}

func TestEveryByteArrivesOnceOverConnectionsThatBreak(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			input := make([]byte, 300<<10)
			for i := range input {
				input[i] = byte(rng.Uint32())
			}
			var starts atomic.Int32
			n := &node{lifetime: func() int64 { return rng.Int64N(1 << (4 + rng.IntN(17))) }}
			n.run = func(_ context.Context, cmd driver.Command) (int, error) {
				starts.Add(1)
				_, err := io.Copy(io.MultiWriter(cmd.Stdout, cmd.Stderr), cmd.Stdin)
				return 7, err
			}
			var stdout, stderr bytes.Buffer
			code, err := n.caller("ada").Run(t.Context(), Streams{Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr})
			if code != 7 || err != nil || starts.Load() != 1 {
				t.Errorf("seed %d: exit code %d and error %v, after %d starts", seed, code, err, starts.Load())
			}
			if !bytes.Equal(stdout.Bytes(), input) || !bytes.Equal(stderr.Bytes(), input) {
				t.Errorf("seed %d: %d bytes came back changed, as %d and %d", seed, len(input), stdout.Len(), stderr.Len())
			}
			time.Sleep(2 * model.ResumeWindow) // the last acknowledgement may have been lost
			if left := n.count(); left != 0 {
				t.Errorf("seed %d: %d sessions are left", seed, left)
			}
		})
	}
}

func (n *node) count() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.sessions)
}

func TestACommandWaitsForItsCallerAndIsThenKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written atomic.Int64
		var killed atomic.Bool
		flood := make(chan struct{})
		n := &node{run: func(_ context.Context, cmd driver.Command) (int, error) {
			defer killed.Store(true)
			<-flood
			for {
				if _, err := cmd.Stdout.Write(make([]byte, pieceBytes)); err != nil {
					return 0, err
				}
				written.Add(pieceBytes)
			}
		}}
		result := make(chan error, 1)
		go func() {
			_, err := n.caller("ada").Run(t.Context(), Streams{})
			result <- err
		}()
		time.Sleep(time.Hour) // a session that is only idle does not expire
		n.cutOff()
		close(flood)
		time.Sleep(model.ResumeWindow - time.Second)
		if killed.Load() || len(result) > 0 || written.Load() == 0 || written.Load() > bufferBytes {
			t.Errorf("within the window: killed %v, %d results, %d bytes written", killed.Load(), len(result), written.Load())
		}
		time.Sleep(time.Minute)
		if err := <-result; !killed.Load() || n.count() != 0 || !strings.Contains(err.Error(), "could not be reached for 10m") {
			t.Errorf("after the window: killed %v, %d sessions, error %v", killed.Load(), n.count(), err)
		}
	})
}

func TestATerminalsSizeArrivesAfterABreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{run: func(_ context.Context, cmd driver.Command) (int, error) { return int((<-cmd.Resize).Width), nil }}
		resize := make(chan model.TerminalSize)
		go func() {
			time.Sleep(time.Second)
			n.cutOff()
			resize <- model.TerminalSize{Height: 24, Width: 80}
			n.down.Store(false)
		}()
		if width, err := n.caller("ada").Run(t.Context(), Streams{Resize: resize}); width != 80 || err != nil {
			t.Errorf("the command saw a width of %d, with error %v", width, err)
		}
	})
}

func TestOnlyItsCallerReachesASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts, running atomic.Int32
		n := &node{run: func(ctx context.Context, _ driver.Command) (int, error) {
			starts.Add(1)
			running.Add(1)
			defer running.Add(-1)
			<-ctx.Done()
			return 137, nil
		}}
		ada, bob := n.caller("ada"), n.caller("bob")
		go func() { _, _ = ada.Run(t.Context(), Streams{}) }() // it is ended below
		synctest.Wait()
		if _, err := bob.converse(t.Context(), newLink(), message{Session: ada.ID}); err.Error() != errNoSession.Error() {
			t.Errorf("another caller's attempt to resume gave %v", err)
		}
		if err := bob.End(t.Context()); err != nil || running.Load() != 1 {
			t.Errorf("after another caller's end: error %v, %d running", err, running.Load())
		}
		if err := ada.End(t.Context()); err != nil || running.Load() != 0 {
			t.Errorf("after its caller's end: error %v, %d running", err, running.Load())
		}
		// Bob's end came before his start, as when it overtakes it.
		if _, err := bob.Run(t.Context(), Streams{}); err == nil || starts.Load() != 1 {
			t.Errorf("a start after an end gave error %v, and made %d starts", err, starts.Load())
		}
	})
}
