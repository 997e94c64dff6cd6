package runas

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// withFileRights calls f on a thread that has only these IDs' rights over files.
func withFileRights(uid, gid int, groups []int, f func() error) error {
	result := make(chan error)
	go func() {
		// These calls of x/sys/unix change only this thread. It is never unlocked, so it ends with the goroutine.
		runtime.LockOSThread()
		err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(gid), unix.Setfsuid(uid))
		// Setfsuid reports no failure but by the value that it returns next.
		if current, _ := unix.SetfsuidRetUid(-1); err == nil && current != uid {
			err = unix.EPERM
		}
		if err != nil {
			result <- fmt.Errorf("acting as the account numbered %d: %w", uid, err)
			return
		}
		result <- f()
	}()
	return <-result
}
