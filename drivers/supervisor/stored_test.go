//go:build linux

package supervisor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/fixture"
)

func TestStoredRecordsOpenWhole(t *testing.T) {
	in := func(dir string) *task { return &task{supervisor: &supervisor{dir: dir}, id: "task"} }
	contents := func(of *task) fixture.Record {
		r := fixture.Record{}
		r.AddValue("record", of.record)
		r.AddValue("exit", of.exit)
		return r
	}
	for _, dir := range fixture.All(t, func(dir string) {
		written := in(dir)
		fixture.Fill(&written.record, "json")
		fixture.Fill(&written.exit, "json")
		written.Version, written.Spec.Config = recordVersion, nil
		fixture.Check(t, os.Mkdir(filepath.Dir(written.recordPath()), 0o755))
		fixture.Check(t, written.appendLine(written.record, false))
		fixture.Check(t, written.appendLine(written.exit, false))
		contents(written).Write(t, filepath.Join(dir, fixture.Contents))
	}) {
		found := in(dir)
		if ended, err := found.load(); !ended || err != nil {
			t.Fatalf("%s: ended = %v, %v", dir, ended, err)
		}
		contents(found).Keeps(t, filepath.Join(dir, fixture.Contents))
	}
}
