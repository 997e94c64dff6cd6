package cluster

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/hashicorp/serf/serf"
)

// slowLink carries one connection to addr, and holds back the reply until open is closed.
func slowLink(t *testing.T, addr string, open <-chan struct{}) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	far := must(net.Dial("tcp", addr))(t)
	t.Cleanup(func() { _, _ = listener.Close(), far.Close() })
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		go func() { _, _ = io.Copy(far, near) }()
		select {
		case <-open:
			_, _ = io.Copy(near, far)
		case <-t.Context().Done():
		}
	}()
	return listener.Addr().String()
}

func TestAServerThatLeavesHalfwayThroughAJoinIsSeenToLeave(t *testing.T) {
	t.Parallel()
	stays, open := start(t, config(t, "stays", 1)), make(chan struct{})
	cfg := config(t, "goes", 1)
	cfg.Region, cfg.RetryJoin = "other", []string{slowLink(t, stays.gossipAddr(), open)}
	goes := start(t, cfg)
	status := func() serf.MemberStatus {
		s, _ := stays.server(goes.id)
		return s.status
	}
	eventually(t, "half the join", func() bool { return status() == serf.StatusAlive })
	time.AfterFunc(joinGrace/20, func() { close(open) }) // the link's latency
	must(0, goes.Leave())(t)
	eventually(t, "it to be gone", func() bool { return status() == serf.StatusLeft || status() == serf.StatusFailed })
	if status() != serf.StatusLeft {
		t.Errorf("it has %v", status())
	}
}

func TestLeavingEndsTheRetriesOfAJoin(t *testing.T) {
	t.Parallel()
	m := start(t, config(t, "solo", 1))
	must(0, m.Leave())(t)
	m.stop()
	m.cfg.RetryJoin, m.cfg.RetryMax = []string{m.gossipAddr()}, 1
	if err := m.retryJoin(t.Context()); err != nil {
		t.Errorf("retryJoin = %v", err)
	}
}
