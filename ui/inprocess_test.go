package ui

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api"
)

// An empty reply would be read as a nil result with no error, which a page would then dereference.
func TestARequestThatIsCancelledIsAnErrorAndNoEmptyReply(t *testing.T) {
	for name, handle := range map[string]func(w http.ResponseWriter, cancel func()){
		"before the reply": func(_ http.ResponseWriter, cancel func()) { cancel() },
		"after its status": func(w http.ResponseWriter, cancel func()) { w.WriteHeader(http.StatusOK); cancel() },
		"for a stuck one":  func(_ http.ResponseWriter, cancel func()) { cancel(); <-t.Context().Done() },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { handle(w, cancel) })
		client, err := api.New(api.Config{HTTPClient: inProcess(handler, hclog.NewNullLogger())})
		if err != nil {
			t.Fatal(err)
		}
		if members, err := client.Members().Get(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v and the error %v", name, members, err)
		}
	}
}
