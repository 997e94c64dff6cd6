package httpapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caravan-scheduler/nomad/internal/acl"
)

// readerOf takes a token to be the name of the one namespace that it may read.
func readerOf(_ context.Context, token string) (*acl.ACL, error) {
	a := &acl.ACL{Accessor: token, Rules: acl.Rules{}}
	if token != "" {
		a.Rules.Grant(token, acl.ReadJob)
	}
	return a, nil
}

func call(m *Mux, method, target, token string, body io.Reader) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, target, body)
	req.Header.Set("Authorization", "Bearer "+token)
	reply := httptest.NewRecorder()
	m.ServeHTTP(reply, req)
	return reply
}

func expect(t *testing.T, reply *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if reply.Code != status || !strings.Contains(reply.Body.String(), text) {
		t.Errorf("got %d %.200q, want %d %q", reply.Code, reply.Body, status, text)
	}
}

func TestBodiesAreBounded(t *testing.T) {
	m := new(Mux)
	HandleJSON(m, "PUT /echo", acl.Public, func(_ *Request, in *any) (any, error) { return in, nil }, MaxBody(1<<20))
	put := func(body string) *httptest.ResponseRecorder {
		return call(m, "POST", "/echo", "", strings.NewReader(body))
	}

	expect(t, put("\uFEFF{\"a\":\r\n\"\\\""+strings.Repeat("[", 99)+"\"}"), 200, `{"a":"\"[[[`)
	expect(t, put("{\n\n,"), 400, "line 3")
	expect(t, put(strings.Repeat("[", MaxJSONDepth+1)), 400, "nested more than")
	expect(t, put("["+strings.Repeat("{},", MaxJSONValues)+"1]"), 400, "objects and lists")
	expect(t, put("["+strings.Repeat(",", MaxJSONItems)), 400, "fields and items")
	huge := strings.Repeat(" ", 1<<20+1)
	expect(t, put(huge), 413, "limit of 1048576")
	expect(t, call(m, "PUT", "/echo", "", io.MultiReader(strings.NewReader(huge))), 413, "limit of 1048576")
	expect(t, call(m, "DELETE", "/echo", "", nil), 405, "")
}

func TestNullObjectsAreRefused(t *testing.T) {
	type task struct{ States map[string]*struct{} }
	type job struct {
		Tasks []*task
		Unset map[string]*string
	}
	m := new(Mux)
	HandleJSON(m, "PUT /job", acl.Public, func(*Request, *job) (string, error) { return "taken", nil })
	put := func(body string) *httptest.ResponseRecorder {
		return call(m, "PUT", "/job", "", strings.NewReader(body))
	}
	expect(t, put(`{"Tasks": [{}, null]}`), 400, "Tasks holds a null")
	expect(t, put(`{"Tasks": [{"States": {"a": null}}]}`), 400, "States holds a null")
	expect(t, put(`{"Tasks": null, "Unset": {"a": null}}`), 200, "taken")
}

func TestAHandlerThatSkipsItsCheckAnswersNothing(t *testing.T) {
	m := &Mux{Authenticate: readerOf}
	Handle(m, "GET /careless", acl.ReadJob|acl.PerObject, func(*Request) (string, error) { return "secret", nil })
	Handle(m, "GET /careful", acl.ReadJob|acl.PerObject, func(r *Request) (string, error) { return "secret", r.Permit("a") })
	Handle(m, "GET /named", acl.ReadJob, func(*Request) (string, error) { return "secret", nil })

	expect(t, call(m, "GET", "/careless", "a", nil), 500, "did not check")
	expect(t, call(m, "GET", "/careless", "", nil), 403, "Permission denied")
	expect(t, call(m, "GET", "/careful", "a", nil), 200, "secret")
	expect(t, call(m, "GET", "/careful", "b", nil), 403, `needs namespace:read-job for "a"`)
	expect(t, call(m, "GET", "/named?namespace=a", "a", nil), 200, "secret")
	expect(t, call(m, "GET", "/named?namespace=a", "b", nil), 403, "Permission denied")
}

func TestJobIDsMayHoldSlashes(t *testing.T) {
	m := new(Mux)
	for _, suffix := range []string{"", "/summary", "/periodic/force"} {
		Handle(m, "GET /v1/job/{job}"+suffix, acl.Public, func(r *Request) (string, error) { return r.PathValue("job") + "|" + suffix, nil })
	}
	for path, want := range map[string]string{
		"a/summary": "a|/summary", "a/b": "a/b|", "a/b c/d/summary": "a/b c/d|/summary", "a/b/periodic/force": "a/b|/periodic/force",
	} {
		expect(t, call(m, "GET", "/v1/job/"+strings.ReplaceAll(path, " ", "%20"), "", nil), 200, `"`+want+`"`)
	}
	expect(t, call(m, "GET", "/v1/job/a%2Fsummary", "", nil), 200, `"a/summary|"`)
}

func TestListsFilterAndPage(t *testing.T) {
	type row struct {
		Namespace, ID string
		Size          int `json:",omitempty"`
	}
	rows := []row{{"b", "x", 1}, {"a", "z.1", 2}, {"a", "x", 1}, {"a", "y/é", 1}}
	m := &Mux{Authenticate: readerOf}
	Handle(m, "GET /rows", acl.ReadJob, func(r *Request) (*Page, error) {
		return List(r, Listing[row]{
			Key:     func(v row) Key { return Key{Namespace: v.Namespace, ID: v.ID} },
			View:    func(v row) any { return v.Namespace + v.ID },
			Subject: func(v row) any { return v },
		}, slices.Values(rows))
	})
	pages := func(query, token string) (all string) {
		for next := ""; ; {
			reply := call(m, "GET", "/rows?"+query+"&next_token="+url.QueryEscape(next), token, nil)
			all += reply.Body.String()
			if next = reply.Header().Get("X-Nomad-NextToken"); next == "" {
				return all
			}
		}
	}
	for _, c := range [][3]string{
		{"namespace=*", "*", `["ax","ay/é","az.1","bx"]`},
		{"namespace=*", "b", `["bx"]`},
		{"namespace=*&per_page=1", "a", `["ax"]["ay/é"]["az.1"]`},
		{"namespace=*&per_page=3&reverse=true", "*", `["bx","az.1","ay/é"]["ax"]`},
		{"namespace=a&prefix=y", "*", `["ay/é"]`},
		{"namespace=*&per_page=2&filter=Size==1", "*", `["ax","ay/é"]["bx"]`},
		{"namespace=c", "*", `[]`},
	} {
		if got := pages(c[0], c[1]); got != c[2] {
			t.Errorf("?%s as %q = %s, want %s", c[0], c[1], got, c[2])
		}
	}
	for _, query := range []string{"per_page=-1", "next_token=x", "filter=Nope==1", "filter=" + strings.Repeat("(", 2000)} {
		expect(t, call(m, "GET", "/rows?namespace=a&"+query, "a", nil), 400, "")
	}
}

type snapshot struct {
	index   uint64
	changed chan struct{}
}

func (s snapshot) Index() uint64 { return s.index }

func (s snapshot) WaitPast(ctx context.Context, _ uint64) error {
	select {
	case <-s.changed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func TestBlockingQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		latest, revoked := snapshot{5, make(chan struct{})}, false
		changeSoon := func(revoke bool) {
			time.AfterFunc(time.Second, func() {
				mu.Lock()
				defer mu.Unlock()
				close(latest.changed)
				latest, revoked = snapshot{latest.index + 1, make(chan struct{})}, revoke
			})
		}
		m := &Mux{Authenticate: func(ctx context.Context, token string) (*acl.ACL, error) {
			mu.Lock()
			defer mu.Unlock()
			if revoked {
				return nil, acl.ErrDenied
			}
			return readerOf(ctx, token)
		}}
		open := func() snapshot { mu.Lock(); defer mu.Unlock(); return latest }
		HandleQuery(m, "GET /q", acl.ReadJob, open, func(_ *Request, s snapshot) (string, error) { return fmt.Sprint("at ", s.index), nil })
		get := func(query string, status int, text string, took time.Duration) {
			t.Helper()
			began := time.Now()
			expect(t, call(m, http.MethodGet, "/q?"+query, "default", nil), status, text)
			if got := time.Since(began); got < took || got > took+took/16 {
				t.Errorf("?%s took %v, want %v", query, got, took)
			}
		}
		get("index=4", 200, "at 5", 0)
		get("index=5&wait=16s", 200, "at 5", 16*time.Second)
		get("index=5&wait=24h", 200, "at 5", MaxWait)
		get("index=5&wait=soon", 400, "duration", 0)
		changeSoon(false)
		get("index=5", 200, "at 6", time.Second)
		changeSoon(true)
		get("index=6", 403, "Permission denied", time.Second)
	})
}
