package network

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func canIsolate() bool { return os.Geteuid() == 0 }

// Exists reports whether a namespace is still there, which after a reboot it is not.
func Exists(namespace *driver.Network) bool {
	var info unix.Statfs_t
	return unix.Statfs(namespace.Path, &info) == nil && info.Type == unix.NSFS_MAGIC
}

// createNamespace makes a namespace that lasts while it is mounted at path.
func createNamespace(path string) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- createOnThisThread(path)
	}()
	return <-done
}

// createOnThisThread unlocks the thread only once it is back in the agent's namespace.
// Otherwise the thread ends with its goroutine.
func createOnThisThread(path string) error {
	const own = "/proc/thread-self/ns/net"
	home, err := os.Open(own)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	err = errors.Join(unix.Mount(own, path, "", unix.MS_BIND, ""), raiseLoopback())
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func removeNamespace(path string) error {
	_ = unix.Unmount(path, unix.MNT_DETACH) // if it is still mounted, Remove says so
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
