package version

import (
	"runtime/debug"
	"testing"
)

func TestCommitOfEachKindOfBuild(t *testing.T) {
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: "0123abcd"}, {Key: "vcs.modified", Value: modified}}
	}
	for want, info := range map[string]debug.BuildInfo{
		"0123abcd":         {Settings: checkout("false")},
		"0123abcd+changes": {Settings: checkout("true")},
		"4567cdef4567":     {Main: debug.Module{Version: "v0.0.0-20260102030405-4567cdef4567", Sum: "h1:x"}},
		"v0.1.0":           {Main: debug.Module{Version: "v0.1.0", Sum: "h1:x"}},
		"unknown":          {Main: debug.Module{Version: "(devel)"}},
	} {
		if got := commitOf(&info); got != want {
			t.Errorf("commit = %q, want %q", got, want)
		}
	}
}
