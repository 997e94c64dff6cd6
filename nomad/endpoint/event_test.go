package endpoint

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// subscribe opens the event stream. Its result closes it, and returns what was sent.
func (c caller) subscribe(params string) func() string {
	ctx, cancel := context.WithCancel(c.t.Context())
	req, recorded := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/event/stream?"+params, nil), httptest.NewRecorder()
	req.Header.Set("X-Nomad-Token", c.token)
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.Mux.ServeHTTP(recorded, req)
	}()
	c.pass(0)
	return func() string {
		cancel()
		<-done
		return recorded.Body.String()
	}
}

// story lists the types of a stream's events and what they are about, and any error.
func story(t *testing.T, stream string) (told []string) {
	for text := range strings.Lines(stream) {
		var line model.Events
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("%v in %q", err, text)
		}
		for _, e := range line.Events {
			if a := e.Payload.Allocation; a != nil {
				e.Key = a.Name + " " + string(a.ClientStatus)
			}
			told = append(told, e.Type+" "+e.Key)
		}
		if line.Error != "" {
			told = append(told, line.Error)
		}
	}
	return told
}

const fromNow = "&index=999999999"

func TestEventsAreFilteredAndResumed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		live := c.subscribe("topic=Job:a&topic=Allocation:a")
		c.run("a", `type = "batch"`, "")
		c.run("b", `type = "batch"`, "")
		n.startAll()
		middle := strconv.FormatUint(c.Store.Read().Index()+1, 10)
		n.finish("")
		c.ok("DELETE /v1/job/a?purge=true", nil)
		ending := []string{"AllocationUpdated a.app[0] complete", "JobStatusUpdate a", "JobDeregistered a"}
		equal(t, "live", story(t, live()), append([]string{
			"JobRegistered a", "PlanResult a.app[0] pending", "JobStatusUpdate a", "AllocationUpdated a.app[0] running",
		}, ending...))
		equal(t, "resumed", story(t, c.subscribe("topic=Job:a&topic=Allocation:a&exact&index="+middle)()), ending)

		quiet := c.subscribe(fromNow)
		c.pass(15 * time.Second)
		equal(t, "a quiet stream", quiet(), "{}\n")
		c.expect("GET /v1/event/stream?topic=Jobs", nil, http.StatusBadRequest, `no topic "Jobs"`)
		c.expect("GET /v1/event/stream?exact&index=0", nil, http.StatusGone, "the oldest are of 1")
		c.expect("GET /v1/event/stream?index=soon", nil, http.StatusBadRequest, "whole number")
	})
}

func TestEventsOfQueuesAndWorkloads(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		live := c.subscribe("topic=Queue&topic=Workload:q")
		c.ok("PUT /v1/queue-set", `{"Flavors": [{"Name": "any"}], "Queues": [{"Name": "q", "Namespaces": ["default"],
			"Quotas": [{"Flavor": "any", "Resources": [{"Name": "cpu", "Nominal": 1000}]}]}]}`)
		c.run("a", "type = \"batch\"\nqueue = \"q\"", "")
		n.finish("a")
		equal(t, "events", story(t, live()), []string{"QueueUpserted q", "WorkloadQueued a", "WorkloadAdmitted a", "WorkloadFinished a"})
	})
}

func TestEventsFollowPermissionsAndHoldNoSecrets(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startWithACLs(t)
		c.ok("PUT /v1/namespace/other", nil)
		reader := c.granted(`namespace "other" { policy = "read" }`)
		reader.expect("GET /v1/event/stream?topic=Job", nil, http.StatusForbidden, "read-job")
		reader.expect("GET /v1/event/stream?topic=ACLToken", nil, http.StatusForbidden, "management")

		own, all := reader.subscribe("namespace=*&topic=*:theirs&topic=*:mine&topic=*:n1"), c.subscribe("namespace=*")
		c.join("n1")
		c.run("mine", `parameterized {}`+"\ntype = \"batch\"", "")
		c.run("theirs", `parameterized {}`+"\ntype = \"batch\"\nnamespace = \"other\"", "")
		c.ok("DELETE /v1/acl/token/"+state.TokenWithSecret(c.Store.Read(), reader.token).AccessorID, nil)
		c.ok("DELETE /v1/job/theirs?namespace=other", nil)
		equal(t, "the reader's events", story(t, own()), []string{"JobRegistered theirs", errUnknownToken.Error()})

		stream := all()
		for text, want := range map[string]bool{
			"NodeRegistration": true, "ACLTokenUpserted": true, "ACLTokenDeleted": true, "secret-of-n1": false, reader.token: false, c.token: false,
		} {
			equal(t, "the stream has "+text, strings.Contains(stream, text), want)
		}
	})
}
