package strictjson_test

import (
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/format/strictjson"
)

func TestOnlyFieldsThatAskForNothingMayBeUnknown(t *testing.T) {
	type item struct {
		Count int `json:"n"`
	}
	type embedded struct{ Name string }
	type target struct {
		embedded
		List  []*item
		Named map[string]item
		Free  map[string]any
	}
	for text, want := range map[string]string{
		`{"name": "a", "List": [{"n": 1}], "Free": {"x": {"y": false}}}`:  "",
		`{"New": null, "Newer": "", "List": [{"X": [], "Y": {"Z": {}}}]}`: "",
		`{"Hash": "abc", "Cluster": "default", "TTL": 0}`:                 "",
		`{"Disconnect": {"Replace": false}}`:                              "unknown field Disconnect",
		`{"List": [{}, {"Attempts": 0}]}`:                                 "unknown field List[1].Attempts",
		`{"Named": {"a": {"Count": 1}}}`:                                  "unknown field Named.a.Count",
		`{"Nome": "a"}`:                                                   `"Name"`,
		`{"Cluster": "other"}`:                                            "Cluster is a field of Nomad's",
		`{} {}`:                                                           "after top-level value",
	} {
		err := strictjson.Unmarshal([]byte(text), new(target))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
