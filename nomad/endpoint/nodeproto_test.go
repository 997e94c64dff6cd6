package endpoint

import (
	"fmt"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/internal/nodeproto"
)

// flood uses up the polls that a server answers without delay.
func (c caller) flood() { c.polls.AllowN(time.Now(), int(c.polls.Tokens())) }

func TestInAFloodLargeRepliesSlowPollsMost(t *testing.T) {
	for allocs, want := range map[int]time.Duration{3: 100 * time.Millisecond, 4: 200 * time.Millisecond, 20: 300 * time.Millisecond} {
		t.Run(fmt.Sprint(allocs), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := start(t)
				n := c.join("n1")
				c.run("web", "", fmt.Sprint("count = ", allocs))
				hundredPolls := func() time.Duration {
					begin := time.Now() // the clock is fake
					for range 100 {
						reply, err := nodeproto.PollAllocs.Call(t.Context(), n.Client, &nodeproto.AllocsRequest{})
						if err != nil || len(reply.Allocs) != allocs {
							t.Fatalf("got %+v, %v", reply, err)
						}
					}
					return time.Since(begin).Round(10 * time.Millisecond)
				}
				equal(t, "wait when calm", hundredPolls(), 0)
				c.flood()
				equal(t, "wait in a flood", hundredPolls(), want)
			})
		})
	}
}

func TestAWaitingNodeHearsAtOnceInAFlood(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		heard := make(chan int, 1)
		go func() {
			if reply, err := nodeproto.PollAllocs.Call(t.Context(), n.Client, &nodeproto.AllocsRequest{}); err == nil {
				heard <- len(reply.Allocs)
			}
		}()
		c.pass(0)
		c.flood()
		c.polls.ReserveN(time.Now(), pollBurst) // others queue for the next 20 s
		c.run("web", "", "")
		equal(t, "replies", len(heard), 1)
		equal(t, "allocations", <-heard, 1)
	})
}
