//go:build linux && system

package volumes

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// writerIn returns a token for the policy "write" in a namespace, which may be a pattern.
func (s *site) writerIn(name, namespace string) string {
	policy := &model.ACLPolicy{Name: name, Rules: fmt.Sprintf("namespace %q { policy = \"write\" }\nplugin { policy = \"read\" }", namespace)}
	if err := s.API.ApplyPolicy(s.t.Context(), policy); err != nil {
		s.t.Fatal(err)
	}
	return harness.Must(s.API.ApplyToken(s.t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{name}}))(s.t).SecretID
}

func (s *site) listSnapshots(namespace string) []string {
	listed := s.CLI("volume", "snapshot", "list", "-namespace", namespace, "-verbose", "-plugin", "folders")
	return slices.Sorted(slices.Values(regexp.MustCompile(`snap-\w+`).FindAllString(listed, -1)))
}

// takeAtProvider adds empty snapshots to the provider's catalog, as its own schedule would. sources has their volumes.
func (s *site) takeAtProvider(sources map[string]string) {
	path := filepath.Join(s.storage, "catalog.json")
	var catalog map[string]map[string]any
	if err := json.Unmarshal(harness.Must(os.ReadFile(path))(s.t), &catalog); err != nil {
		s.t.Fatal(err)
	}
	for id, source := range sources {
		catalog["Snapshots"][id] = map[string]string{"ID": id, "VolumeID": source}
		if err := os.Mkdir(filepath.Join(s.storage, id), 0o777); err != nil {
			s.t.Fatal(err)
		}
	}
	if err := os.WriteFile(path, harness.Must(json.Marshal(catalog))(s.t), 0o644); err != nil {
		s.t.Fatal(err)
	}
}

func TestSnapshotsStayWithTheirNamespaceWhenTheirVolumeIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 1, harness.Config{HCL: "acl { enabled = true }"})
	admin := harness.Must(s.API.BootstrapACL(t.Context(), ""))(t).SecretID
	s.UseToken(admin)
	s.runPlugin()
	s.CLI("namespace", "apply", "team")
	s.CLI("namespace", "apply", "other")
	team, other, everywhere := s.writerIn("team", "team"), s.writerIn("other", "other"), s.writerIn("all", "*")
	from := func(snapshot string) string { return s.volumeFile("copy", fmt.Sprintf("snapshot_id = %q", snapshot)) }
	sees := func(namespace string, want ...string) {
		t.Helper()
		if got := s.listSnapshots(namespace); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s sees %q, want %q", namespace, got, want)
		}
	}

	s.UseToken(team)
	s.CLI("volume", "create", "-namespace=team", s.volumeFile("diary", ""))
	s.CLI("volume", "snapshot", "create", "-namespace=team", "diary", "monday")
	monday := s.listSnapshots("team")[0]
	for external := range s.catalog() {
		s.takeAtProvider(map[string]string{"snap-nightly": external, "snap-stranger": "vol-unregistered"})
	}
	s.CLI("volume", "delete", "-namespace=team", "diary")
	sees("team", monday, "snap-nightly")

	// The provider gives the name's old ID to the new volume, and so says that the snapshots are of that.
	s.UseToken(other)
	s.CLI("volume", "create", "-namespace=other", s.volumeFile("diary", ""))
	sees("other")
	for _, id := range []string{monday, "snap-nightly", "snap-stranger"} {
		harness.Contains(t, s.Fails(1, "volume", "create", "-namespace=other", from(id)), "csi-write-volume")
		harness.Contains(t, s.Fails(1, "volume", "snapshot", "delete", "-namespace=other", "folders", id), "csi-write-volume")
	}
	harness.Contains(t, s.Fails(1, "volume", "snapshot", "create", "-namespace=other", "diary", "monday"), "another name")

	s.UseToken(team)
	s.CLI("volume", "create", "-namespace=team", from(monday))
	s.CLI("volume", "delete", "-namespace=team", "copy")
	s.CLI("volume", "snapshot", "delete", "-namespace=team", "folders", monday)

	s.UseToken(admin)
	s.CLI("namespace", "delete", "team")
	s.CLI("namespace", "apply", "team")
	s.UseToken(team)
	sees("team")
	s.UseToken(everywhere)
	sees("default", "snap-nightly", "snap-stranger")
	s.CLI("volume", "snapshot", "delete", "folders", "snap-nightly")
}
