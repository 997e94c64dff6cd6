package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// serve returns a client of a server that answers with handler.
func serve(t *testing.T, config api.Config, handler http.HandlerFunc) *api.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	config.Address = server.URL
	client, err := api.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestNamesStayInTheirPathSegment(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/job/{id}", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(model.Job{ID: r.PathValue("id"), Namespace: r.FormValue("namespace"), Name: r.Header.Get("X-Nomad-Token")})
	})
	client := serve(t, api.Config{Namespace: "a&b=c", Token: "secret\r\n"}, mux.ServeHTTP)
	for _, id := range []string{"web", "parent/dispatch-1", "..", "../nodes", "a?purge=true#", "100% ünï"} {
		job, err := client.Job(id).Get(t.Context())
		if err != nil || job.ID != id || job.Namespace != "a&b=c" || job.Name != "secret" {
			t.Errorf("Job(%q) = %+v, %v", id, job, err)
		}
	}
}

func TestAZeroParameterIsSentOnlyThroughAPointer(t *testing.T) {
	base := api.V1("x").With("kept", "yes")
	route := base.With("off", false).With("none", (*uint64)(nil)).With("cas", new(uint64(0))).With("wait", time.Minute)
	if got, want := route.Params.Encode(), "cas=0&kept=yes&wait=1m0s"; got != want {
		t.Errorf("parameters = %q, want %q", got, want)
	}
	if got := base.Params.Encode(); got != "kept=yes" {
		t.Errorf("the route that it was made from became %q", got)
	}
}

func TestRefusalsAreTyped(t *testing.T) {
	for status, kind := range map[int]error{400: api.ErrInvalid, 403: api.ErrPermission, 404: api.ErrNotFound, 409: api.ErrConflict} {
		client := serve(t, api.Config{}, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "the cause", status) })
		_, err := client.Jobs().Get(t.Context())
		if refusal, ok := errors.AsType[*api.Error](err); !errors.Is(err, kind) || !ok || refusal.StatusCode != status || err.Error() != "the cause" {
			t.Errorf("status %d gave %#v", status, err)
		}
	}
}

func TestWatchBlocksOnTheLastIndexAndSkipsTimeouts(t *testing.T) {
	// The second reply is a wait that ran out. The last is from a cluster restored to an older state.
	replies, asked := []int{5, 5, 9, 3}, make(chan string, 4)
	client := serve(t, api.Config{}, func(w http.ResponseWriter, r *http.Request) {
		index := replies[len(asked)]
		asked <- r.FormValue("index")
		w.Header().Set("X-Nomad-Index", strconv.Itoa(index))
		fmt.Fprint(w, index)
	})
	var seen []int
	last, err := api.NewQuery[int](client, api.V1("x")).Until(t.Context(), func(n int) bool {
		seen = append(seen, n)
		return n == 3
	})
	if err != nil || last != 3 || !slices.Equal(seen, []int{5, 9, 3}) {
		t.Errorf("saw %v and ended with %d, %v", seen, last, err)
	}
	if got := []string{<-asked, <-asked, <-asked, <-asked}; !slices.Equal(got, []string{"", "5", "5", "9"}) {
		t.Errorf("asked for indexes %q", got)
	}
}

func TestStreamReportsATornValue(t *testing.T) {
	client := serve(t, api.Config{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"N":1} {"N":2} {"N"`) })
	var got []string
	for value, err := range api.Stream[struct{ N int }](t.Context(), client, api.V1("x")) {
		got = append(got, fmt.Sprint(value.N, " ", err))
	}
	if want := []string{"1 <nil>", "2 <nil>", "0 unexpected EOF"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestATokenDoesNotFollowARedirectElsewhere(t *testing.T) {
	other := serve(t, api.Config{}, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	client := serve(t, api.Config{Token: "secret"}, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.Address(), http.StatusTemporaryRedirect)
	})
	if _, err := client.Jobs().Get(t.Context()); err == nil {
		t.Error("the redirect passed for an answer")
	}
}

func TestBadConfigsNameTheCause(t *testing.T) {
	for want, config := range map[string]api.Config{
		"not of the form":    {Address: "localhost:4646"},
		"given together":     {TLS: api.TLSConfig{ClientCert: "cert.pem"}},
		"no PEM certificate": {TLS: api.TLSConfig{CAPath: t.TempDir()}},
	} {
		if _, err := api.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New(%+v) = %v, want %q", config, err, want)
		}
	}
}

func TestWatchPollsARouteThatCannotBlock(t *testing.T) {
	asked := make(chan struct{}, 2)
	client := serve(t, api.Config{}, func(w http.ResponseWriter, _ *http.Request) {
		asked <- struct{}{}
		w.Header().Set("X-Nomad-Index", "1")
		fmt.Fprint(w, len(asked))
	})
	if last, err := api.NewQuery[int](client, api.V1("x")).Until(t.Context(), func(n int) bool { return n == 2 }); err != nil {
		t.Errorf("ended with %d, %v", last, err)
	}
}
