package jobspec_test

import (
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

func TestMountOptionsThatReachTheNode(t *testing.T) {
	for _, c := range []struct{ fsType, flag, want string }{
		{"", "", ""},
		{"XFS", "noatime,discard, nouuid", ""},
		{"nfs", "nfsvers=4.1", ""},
		{"cifs", "password=hush/hush", ""},
		{"ext4", `context="system_u:object_r:data_t:s0"`, ""},
		{"devtmpfs", "", `fs_type "devtmpfs"`},
		{"fuse.sh", "", `fs_type "fuse.sh"`},
		{"", "ro,RBind", `flag "rbind"`},
		{"ext4", "journal_dev=2049", `flag "journal_dev"`},
		{"", "X-mount.subdir=..", `flag "x-mount.subdir"`},
		{"ceph", "secretfile=etc/hush", `path in the mount flag "secretfile"`},
		{"", "--bind", "read as several"},
		{"", "password=hush --bind", "read as several"},
	} {
		got := jobspec.ReachesNode(&model.CSIMountOptions{FSType: c.fsType, MountFlags: []string{"rw", c.flag}})
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "hush") {
			t.Errorf("%q with %q: %q, want %q", c.fsType, c.flag, got, c.want)
		}
	}
}
