package jobspec

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/caravan-scheduler/nomad/api/model"
)

// storageFileSystems show what is on a disk or a file server, and nothing else. Other types, such
// as devtmpfs and proc, show the node whatever the source is, and "fuse.NAME" runs a program.
var storageFileSystems = strings.Fields(`ext2 ext3 ext4 xfs btrfs zfs f2fs vfat exfat ntfs ntfs3 iso9660 squashfs erofs
	nfs nfs4 cifs smb smb3 ceph cephfs glusterfs lustre gpfs beegfs wekafs juicefs gfs2 ocfs2`)

// redirectingFlags have mount(8) do something else than mount the volume, or use another device of the node.
var redirectingFlags = strings.Fields(`bind rbind move remount shared rshared loop helper uhelper
	journal_dev journal_path logdev rtdev device credentials cred`)

// secretFlags have values that are no paths, even with a slash in them.
var secretFlags = []string{"password", "pass", "secret"}

// ReachesNode names the mount option, if any, that could make a node plugin show or change its
// node's own files. Plugins are root there, and most pass these options to mount(8) unread.
// The answer holds no flag's value, which may be secret. The options may be nil.
func ReachesNode(options *model.CSIMountOptions) string {
	given := model.Value(options)
	if given.FSType != "" && !slices.Contains(storageFileSystems, strings.ToLower(given.FSType)) {
		return fmt.Sprintf("the fs_type %.60q", given.FSType)
	}
	for flag := range strings.SplitSeq(strings.Join(given.MountFlags, ","), ",") {
		name, value, _ := strings.Cut(strings.ToLower(strings.TrimSpace(flag)), "=")
		switch {
		case strings.HasPrefix(name, "-"), strings.ContainsFunc(name+value, unicode.IsSpace), strings.ContainsAny(name, `"'/`):
			return "a mount flag that could be read as several"
		case slices.Contains(redirectingFlags, name), strings.HasPrefix(name, "x-mount."), strings.HasPrefix(name, "verity."):
			return fmt.Sprintf("the mount flag %.60q", name)
		case strings.Contains(value, "/") && !slices.Contains(secretFlags, name):
			return fmt.Sprintf("a path in the mount flag %.60q", name)
		}
	}
	return ""
}

// SharesMounts reports whether what a task mounts inside one of its group's volumes would appear on its node.
func SharesMounts(group *model.TaskGroup, volume string) bool {
	return slices.ContainsFunc(group.Tasks, func(task *model.Task) bool {
		return slices.ContainsFunc(task.VolumeMounts, func(m *model.VolumeMount) bool {
			return m.PropagationMode == "bidirectional" && (m.Volume == volume || strings.Contains(m.Volume, "${"))
		})
	})
}
