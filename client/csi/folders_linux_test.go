package csi

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/fixture"
)

func TestAPluginsLinksAreNotFollowedOutOfItsFolder(t *testing.T) {
	base, outside := t.TempDir(), t.TempDir()
	kept := filepath.Join(outside, "target")
	fixture.Check(t, errors.Join(os.Symlink(outside, filepath.Join(base, "volume")), os.WriteFile(kept, nil, 0o600)))

	if err := openFolder(base, "volume/staging"); err == nil {
		t.Error("a folder that anybody can write to was made outside the plugin's")
	}
	fixture.Check(t, clearMountPoint(base, "volume/target"))
	if _, err := os.Stat(kept); err != nil {
		t.Errorf("a file outside the plugin's folder was removed: %v", err)
	}

	fixture.Check(t, os.Symlink("/", filepath.Join(base, "root")))
	if mounted, err := isMountPoint(base, "root/proc"); mounted || err != nil {
		t.Errorf("one of the node's own mounts passes for a volume: %v, %v", mounted, err)
	}
	if mounted, err := isMountPoint("/proc", "."); !mounted || err != nil {
		t.Errorf("/proc is no mount point: %v", err)
	}
}

func TestALinkInPlaceOfTheSocketIsNotCalled(t *testing.T) {
	own, linked := t.TempDir(), t.TempDir()
	t.Chdir(own) // the whole path may be too long for a socket
	listener, err := net.Listen("unix", socketName)
	fixture.Check(t, err)
	defer listener.Close()
	conn, err := dial(t.Context(), own)
	fixture.Check(t, err)
	conn.Close()

	fixture.Check(t, os.Symlink(filepath.Join(own, socketName), filepath.Join(linked, socketName)))
	if conn, err := dial(t.Context(), linked); err == nil {
		conn.Close()
		t.Error("the agent followed the link")
	}
}
