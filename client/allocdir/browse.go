package allocdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// Reader reads in an allocation's folder with the rights of an account.
type Reader struct {
	dir     Dir
	account runas.Account
}

// As returns a reader that opens nothing which a job's owner could have brought there but not read.
func (d Dir) As(account runas.Account) Reader { return Reader{dir: d, account: account} }

// within opens the folder itself as the agent, since those above it may be closed.
func (r Reader) within(f func(*os.Root) error) error {
	return r.dir.Within(func(root *os.Root) error {
		return r.account.Within(root).Do(func() error { return f(root) })
	})
}

// public returns where a path from an API caller really leads, if the caller may go there.
func (r Reader) public(path string) (name string, err error) {
	name = filepath.Join(".", path)
	if err := checkPublic(name, path); err != nil {
		return "", err
	}
	realPath, err := filepath.EvalSymlinks(string(r.dir))
	if err != nil {
		return "", err
	}
	err = r.within(func(root *os.Root) error {
		name, err = followLinks(root, name, string(r.dir), realPath)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return name, checkPublic(name, path)
}

// maxLinks is how many Linux follows in one path.
const maxLinks = 40

// followLinks returns a name without links in it, or the first step of it that leaves root. It looks at nothing
// outside, so its answer cannot tell whether a file exists there. An absolute link may start with any of ownPaths.
func followLinks(root *os.Root, name string, ownPaths ...string) (string, error) {
	const separator = string(filepath.Separator)
	reached, steps := ".", strings.Split(name, separator)
	for links := 0; len(steps) > 0; {
		next := filepath.Join(reached, steps[0])
		steps = steps[1:]
		if !filepath.IsLocal(next) {
			return next, nil
		}
		info, err := root.Lstat(next)
		if errors.Is(err, fs.ErrPermission) {
			return "", err
		}
		if err != nil || links == maxLinks {
			return "", fs.ErrNotExist
		}
		if info.Mode().Type() != fs.ModeSymlink {
			reached = next
			continue
		}
		links++
		target, err := root.Readlink(next)
		if err != nil {
			return "", err
		}
		if filepath.IsAbs(target) {
			i := slices.IndexFunc(ownPaths, func(own string) bool { return strings.HasPrefix(target+separator, own+separator) })
			if i < 0 {
				return target, nil
			}
			reached, target = ".", target[len(ownPaths[i]):]
		}
		steps = append(strings.Split(target, separator), steps...)
	}
	return reached, nil
}

func checkPublic(name, asked string) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%w: %q leaves the allocation's folder", ErrForbidden, asked)
	}
	if parts := strings.Split(filepath.ToSlash(name), "/"); len(parts) > 1 && parts[0] != Shared && parts[1] == Secrets {
		return fmt.Errorf("%w: %q holds a task's secrets", ErrForbidden, asked)
	}
	return nil
}

// open does not block on a named pipe.
func (r Reader) open(name string) (file *os.File, err error) {
	err = r.within(func(root *os.Root) error {
		file, err = root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		return err
	})
	return file, err
}

// lstat describes name itself, not what it may link to.
func (r Reader) lstat(name string) (info fs.FileInfo, err error) {
	err = r.within(func(root *os.Root) error {
		info, err = root.Lstat(name)
		return err
	})
	return info, err
}

// stat describes what a path from an API caller leads to.
func (r Reader) stat(path string) (fs.FileInfo, error) {
	name, err := r.public(path)
	if err != nil {
		return nil, err
	}
	return r.lstat(name)
}

func (r Reader) openRegular(name string) (*os.File, error) {
	file, err := r.open(name)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("%s is not a regular file: %w", name, fs.ErrInvalid)
	}
	return file, nil
}

// Open opens a regular file for an API caller.
func (r Reader) Open(path string) (*os.File, error) {
	name, err := r.public(path)
	if err != nil {
		return nil, err
	}
	return r.openRegular(name)
}

// Stat describes a file for an API caller.
func (r Reader) Stat(path string) (*model.AllocFileInfo, error) {
	name, err := r.public(path)
	if err != nil {
		return nil, err
	}
	info, err := r.lstat(name)
	if err != nil {
		return nil, err
	}
	described := describe(info)
	if file, err := r.openRegular(name); err == nil {
		defer file.Close()
		head, err := io.ReadAll(io.LimitReader(file, 512))
		if err != nil {
			return nil, err
		}
		described.ContentType = http.DetectContentType(head)
	}
	return described, nil
}

// List describes a folder's entries for an API caller, by name.
func (r Reader) List(path string) ([]*model.AllocFileInfo, error) {
	name, err := r.public(path)
	if err != nil {
		return nil, err
	}
	files := []*model.AllocFileInfo{}
	err = r.within(func(root *os.Root) error {
		if info, err := root.Stat(name); err == nil && !info.IsDir() {
			return fmt.Errorf("%s is not a folder: %w", path, fs.ErrInvalid)
		}
		entries, err := fs.ReadDir(FS(root), filepath.ToSlash(name))
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil { // else it has just been deleted
				files = append(files, describe(info))
			}
		}
		return err
	})
	return files, err
}

func describe(info fs.FileInfo) *model.AllocFileInfo {
	return &model.AllocFileInfo{
		Name: info.Name(), IsDir: info.IsDir(), Size: info.Size(), FileMode: info.Mode().String(), ModTime: info.ModTime(),
	}
}

// Open is [Reader.Open] with the agent's rights.
func (d Dir) Open(path string) (*os.File, error) { return d.As(runas.Agent).Open(path) }

func (d Dir) lstat(name string) (fs.FileInfo, error) { return d.As(runas.Agent).lstat(name) }
