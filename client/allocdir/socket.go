package allocdir

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
)

// Listen opens a socket that any of the tasks' users may connect to. It binds through a descriptor of the
// folder, since a socket's path may have only 107 bytes, and a task could put a link in place of a folder on the way.
func (d Dir) Listen(folder, name string) (listener *net.UnixListener, _ error) {
	err := d.Within(func(alloc *os.Root) error {
		root, err := alloc.OpenRoot(folder)
		if err != nil {
			return err
		}
		defer root.Close()
		opened, err := root.Open(".")
		if err != nil {
			return err
		}
		defer opened.Close()
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", opened.Fd(), name)})
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false) // by then the descriptor's number is another file's
		if err := root.Chmod(name, 0o666); err != nil {
			return errors.Join(err, listener.Close())
		}
		return nil
	})
	return listener, err
}
