// Package allocdir lays out an allocation's folder, and is the only way into it.
//
//	alloc/{data,logs,tmp}        shared by the group
//	<task>/{local,secrets,tmp}   one for each task
//
// Invariant: tasks can write here, so every access goes through [os.Root]. Neither ".."
// nor a symbolic link leads out of the folder, and the API never reads a task's secrets.
package allocdir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// The names of the folders.
const (
	Shared  = "alloc"
	Logs    = Shared + "/logs"
	Data    = Shared + "/data"
	Local   = "local"
	Secrets = "secrets"
	Tmp     = "tmp"
)

// APISocket is the name of the Task API's socket in a task's secrets folder.
const APISocket = "api.sock"

// ErrForbidden marks a path that leaves the folder or leads to secrets.
var ErrForbidden = errors.New("forbidden path")

// Dir is the absolute path of an allocation's folder.
type Dir string

// Path returns the host's path of something in the folder.
func (d Dir) Path(names ...string) string {
	return filepath.Join(string(d), filepath.Join(names...))
}

// Downloads is the folder beside the allocation's in which the agent fetches its artifacts. It is not
// inside, since a link there could lead another task's template or artifact into it.
func (d Dir) Downloads() Dir { return d + ".downloads" }

// Within runs f on the opened folder. No descriptor is kept between uses, since a
// node may hold thousands of allocations.
func (d Dir) Within(f func(*os.Root) error) error {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	defer root.Close()
	return f(root)
}

// Change calls f to change a path that a job chose, and gives it that path from root. A job's owner can
// swap any part of it for a link or for a folder that is closed to them, so f has only that account's rights.
// root is then the path's first folder, which the agent made, since the allocation's own may be closed to the account.
func (d Dir) Change(account runas.Account, name string, f func(root *os.Root, name string) error) error {
	if account == runas.Agent {
		return d.Within(func(root *os.Root) error { return f(root, name) })
	}
	first, rest, err := d.Split(name)
	if err != nil {
		return err
	}
	return Dir(d.Path(first)).Within(func(root *os.Root) error {
		return account.Do(func() error { return f(root, rest) })
	})
}

// Split returns a path's first folder, which must be the shared one or a task's, and the rest of it.
func (d Dir) Split(name string) (first, rest string, _ error) {
	first, rest, _ = strings.Cut(name, "/")
	if _, err := os.Lstat(d.Path(first)); err != nil {
		return "", "", fmt.Errorf("%w: %q is neither in a task's folder nor in %q, where a job that runs as its owner writes", ErrForbidden, name, Shared)
	}
	return first, cmp.Or(rest, "."), nil
}

// Build makes the folders that are missing.
func (d Dir) Build(tasks []string) error {
	if err := os.Mkdir(string(d), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.Within(func(root *os.Root) error {
		err := makeOpen(root, Shared, "data", "logs", Tmp)
		for _, task := range tasks {
			err = errors.Join(err, makeOpen(root, task, Local, Secrets, Tmp))
		}
		return err
	})
}

// makeOpen makes a folder and its children, for use by whichever user a task runs as.
func makeOpen(root *os.Root, name string, children ...string) error {
	err := root.Mkdir(name, 0o777)
	if err == nil {
		err = root.Chmod(name, 0o777) // the umask cut the mode
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if len(children) == 0 {
		return nil
	}
	parent, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer parent.Close()
	for _, child := range children {
		err = errors.Join(err, makeOpen(parent, child))
	}
	return err
}

// Pin makes the shared folder, the tasks' folders and their secrets sticky. A person who can enter the
// allocation from a shell, even once no task runs, then cannot put a link in place of a folder that
// the agent is about to mount, download to or take logs from as root. Only the agent writes among the
// logs, and it follows no link there, so no file which it appends to, serves or keeps can be somebody else's.
func (d Dir) Pin(tasks []string) error {
	return d.Within(func(root *os.Root) error {
		err := errors.Join(root.Chmod(Shared, fs.ModeSticky|0o777), root.Chmod(Logs, 0o755))
		for _, task := range tasks {
			err = errors.Join(err, root.Chmod(task, fs.ModeSticky|0o777), root.Chmod(filepath.Join(task, Secrets), fs.ModeSticky|0o777))
		}
		return err
	})
}

func (d Dir) isPinned() bool {
	info, err := d.lstat(Shared)
	return err == nil && info.Mode()&fs.ModeSticky != 0
}

// Resolve turns a path that a job gives for one task into a path within the folder.
// Relative paths start at the task's folder. So do absolute ones, unless they are
// the host's or the task's name for something in the allocation's folder.
func (d Dir) Resolve(task, path string) (string, error) {
	name := filepath.Join(task, path)
	if rest, inside := strings.CutPrefix(path, string(d)+"/"); inside {
		name = filepath.Join(".", rest)
	} else if strings.HasPrefix(path+"/", "/"+Shared+"/") {
		name = filepath.Join(".", path)
	}
	if !filepath.IsLocal(name) || name == "." {
		return "", fmt.Errorf("%w: %q leaves the allocation's folder", ErrForbidden, path)
	}
	return name, nil
}

// Owner is the user and group of a file. -1 leaves one as it is.
type Owner struct{ UID, GID int }

// Agent leaves a file with the agent's own user and group.
var Agent = Owner{-1, -1}

// MakeFolder makes a folder for an owner in a task's own, unless something has that name. Below one that exists, the account does it.
func (d Dir) MakeFolder(account runas.Account, task, name string, owner Owner) error {
	name = filepath.Join(".", name)
	return Dir(d.Path(task)).Within(func(root *os.Root) error { // so that no link leads to another task's files
		// Nobody can change a folder that the agent has just made. It keeps the parents, since volumes may be mounted there.
		first, _, _ := strings.Cut(filepath.ToSlash(name), "/")
		if root.Mkdir(first, 0o755) == nil {
			return errors.Join(root.MkdirAll(name, 0o755), root.Lchown(name, owner.UID, owner.GID))
		}
		return account.Do(func() error {
			if _, err := root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if err := root.MkdirAll(name, 0o755); err != nil {
				return err
			}
			return root.Lchown(name, owner.UID, owner.GID)
		})
	})
}

// WriteFile is [Dir.WriteFileAs] for a name that the agent chose.
func (d Dir) WriteFile(name string, data []byte, mode fs.FileMode, owner Owner) error {
	return d.WriteFileAs(runas.Agent, name, data, mode, owner)
}

// WriteFileAs has an account replace a file in one step, so that a task never reads half of it.
func (d Dir) WriteFileAs(account runas.Account, name string, data []byte, mode fs.FileMode, owner Owner) error {
	return d.Change(account, name, func(root *os.Root, name string) error {
		if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		// The folder is found once. Were a link on the way changed meanwhile, root would move
		// whatever the task had put under the temporary name to a folder that is closed to it.
		folder, err := root.OpenRoot(filepath.Dir(name))
		if err != nil {
			return err
		}
		defer folder.Close()
		temp := ".new-" + uuid.NewString()
		file, err := folder.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(data)
		if owner != Agent {
			err = errors.Join(err, file.Chown(owner.UID, owner.GID))
		}
		if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
			err = folder.Rename(temp, filepath.Base(name))
		}
		if err != nil {
			return errors.Join(err, folder.Remove(temp))
		}
		return nil
	})
}

// ReadFile reads a regular file of at most limit bytes, for the agent's own use.
func (r Reader) ReadFile(name string, limit int64) ([]byte, error) {
	file, err := r.openRegular(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", name, limit)
	}
	return data, err
}
