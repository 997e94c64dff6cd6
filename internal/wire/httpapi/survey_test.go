package httpapi

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

func TestSurveyCountsAndSortsOnlyWhatTheCallerMaySee(t *testing.T) {
	type row = [3]string // namespace, name and standing
	rows := []row{{"a", "Web-2", "up"}, {"a", "db", "down"}, {"b", "Web-1", "down"}, {"secret", "Web-0", "up"}}
	mux := &Mux{Authenticate: func(context.Context, string) (*acl.ACL, error) {
		return &acl.ACL{Rules: acl.Rules{"namespace": {"a": acl.ListJobs, "b": acl.ListJobs}}}, nil
	}}
	name := func(r row) string { return r[1] }
	Handle(mux, "GET /rows", acl.ListJobs, func(r *Request) (*dashboard.Survey[string], error) {
		return Survey(r, Surveying[row, string]{
			Namespace: func(r row) string { return r[0] },
			Standing:  func(r row) dashboard.Standing { return dashboard.Standing(r[2]) },
			Orders:    map[string]func(a, b row) int{"name": By(name), "standing": By(func(r row) string { return r[2] })},
			Text:      name, View: name,
		}, slices.Values(rows))
	}, Surveyed())
	for query, want := range map[string]string{
		"":                                `{"Standings":{"down":2,"up":1},"Total":3,"Rows":["Web-1","Web-2","db"]}`,
		"q=2+WEB":                         `{"Standings":{"up":1},"Total":1,"Rows":["Web-2"]}`,
		"standing=down,lost&reverse=true": `{"Standings":{"down":2,"up":1},"Total":2,"Rows":["db","Web-1"]}`,
		"sort=standing&offset=1&limit=1":  `"Total":3,"Rows":["db"]}`,
		"offset=9":                        `"Total":3,"Rows":[]}`,
		"sort=size":                       "sort is one of name, standing",
		"limit=10001":                     "limit is at most 10000",
	} {
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/rows?namespace=*&"+query, nil))
		if !strings.Contains(reply.Body.String(), want) {
			t.Errorf("?%s gives %s, want %s", query, reply.Body, want)
		}
	}
}
