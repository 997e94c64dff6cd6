package allocdir

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// endMarker closes an export. A tar stream that is cut between two entries looks whole.
const endMarker = ".complete"

// kept lists the folders that a sticky or migrating disk carries over.
func kept(tasks []string) []string {
	names := []string{Data}
	for _, task := range tasks {
		names = append(names, path.Join(task, Local))
	}
	return names
}

// Inherit moves the data of an ended allocation on this node into d, whose tasks have yet to run.
func (d Dir) Inherit(previous Dir, tasks []string) error {
	// Whoever holds one of the old folders open is inside d from the moment that it has moved.
	if previous.isPinned() {
		if err := d.Pin(tasks); err != nil {
			return err
		}
	}
	node, err := os.OpenRoot(filepath.Dir(string(d)))
	if err != nil {
		return err
	}
	defer node.Close()
	for _, name := range kept(tasks) {
		// A task may have put a link in its folder's place.
		if info, err := previous.lstat(name); err != nil || !info.IsDir() {
			continue
		}
		to := filepath.Join(filepath.Base(string(d)), name)
		if err := node.RemoveAll(to); err != nil {
			return err
		}
		if err := node.Rename(filepath.Join(filepath.Base(string(previous)), name), to); err != nil {
			return err
		}
	}
	return nil
}

// Export writes the data that migrates as a tar stream. Links are copied, not followed.
func (r Reader) Export(w io.Writer, tasks []string) error {
	archive := tar.NewWriter(w)
	err := r.within(func(root *os.Root) error {
		for _, top := range kept(tasks) {
			if info, err := root.Lstat(top); err != nil || !info.IsDir() {
				continue
			}
			err := fs.WalkDir(FS(root), top, func(name string, entry fs.DirEntry, err error) error {
				if err != nil {
					return err
				}
				return exportEntry(archive, root, name, entry)
			})
			if err != nil {
				return err
			}
		}
		return archive.WriteHeader(&tar.Header{Name: endMarker})
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func exportEntry(archive *tar.Writer, root *os.Root, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	var link string
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		if link, err = root.Readlink(name); err != nil {
			return err
		}
	case fs.ModeDir, 0:
	default:
		return nil // sockets and pipes mean nothing elsewhere
	}
	header, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return err
	}
	header.Name = name
	if err := archive.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(archive, file)
	return err
}

// Import unpacks what Export wrote. If it fails it leaves no part of the data behind.
func (d Dir) Import(r io.Reader, tasks []string) error {
	tops := kept(tasks)
	empty := func(root *os.Root) (err error) {
		for _, top := range tops {
			err = errors.Join(err, root.RemoveAll(top))
		}
		return errors.Join(err, d.Build(tasks))
	}
	return d.Within(func(root *os.Root) error {
		if err := empty(root); err != nil {
			return err
		}
		if err := importAll(root, tar.NewReader(r), tops); err != nil {
			return errors.Join(err, empty(root))
		}
		return nil
	})
}

func importAll(root *os.Root, archive *tar.Reader, tops []string) error {
	for {
		header, err := archive.Next()
		if err != nil {
			return fmt.Errorf("the data is incomplete: %w", err)
		}
		name := path.Clean(header.Name)
		if name == endMarker {
			return nil
		}
		// The data of a task that the group no longer has is dropped.
		if slices.ContainsFunc(tops, func(top string) bool { return strings.HasPrefix(name, top+"/") }) {
			if err := importEntry(root, name, header, archive); err != nil {
				return err
			}
		}
	}
}

func importEntry(root *os.Root, name string, header *tar.Header, content io.Reader) (err error) {
	mode := header.FileInfo().Mode().Perm()
	switch header.Typeflag {
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, name)
	case tar.TypeDir:
		if err = root.Mkdir(name, mode); err == nil {
			err = root.Chmod(name, mode|0o700)
		}
	default:
		var file *os.File
		if file, err = root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		err = errors.Join(err, file.Chmod(mode), file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
	}
	if err == nil && os.Geteuid() == 0 {
		err = root.Lchown(name, header.Uid, header.Gid)
	}
	return err
}
