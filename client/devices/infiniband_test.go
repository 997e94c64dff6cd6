package devices

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestAVolumeOfInfiniBandBecomesItsDevices(t *testing.T) {
	root := t.TempDir()
	folder := filepath.Join(root, driver.InfiniBandDir)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"issm0", "rdma_cm", "umad0", "uverbs0", "uverbs1"} {
		if err := os.WriteFile(filepath.Join(folder, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for mount, want := range map[driver.Mount]string{
		{HostPath: folder + "/", TaskPath: "/dev/infiniband"}:                                "rdma_cm:rw uverbs0:rw uverbs1:rw",
		{HostPath: folder + "/uverbs1", TaskPath: "/dev/infiniband/uverbs1", ReadOnly: true}: "uverbs1:r",
		// A job chooses where a volume goes, and must not make devices of another volume's files, or pass for a holder of GPUs.
		{HostPath: root, TaskPath: "/dev/infiniband"}: "mount",
		{HostPath: folder, TaskPath: "/dev/nvidia"}:   "mount",
	} {
		mounts, devices, err := OpenInfiniBand(root, []driver.Mount{mount})
		var got []string
		for range mounts {
			got = append(got, "mount")
		}
		for _, d := range devices {
			got = append(got, strings.TrimPrefix(d.TaskPath, "/dev/infiniband/")+":"+d.Permissions)
		}
		if strings.Join(got, " ") != want || err != nil {
			t.Errorf("%+v gave %q, %v; want %q", mount, got, err, want)
		}
	}
	for root, want := range map[string]int{root: 3, t.TempDir(): 0} {
		if all, err := AllInfiniBand(root); len(all) != want || err != nil {
			t.Errorf("all of them are %v, %v; want %d", all, err, want)
		}
	}
}
