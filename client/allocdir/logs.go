package allocdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// LogFile is one of the files that a log is rotated through.
type LogFile struct {
	// Name is its path within the allocation's folder.
	Name  string
	Index int
	Size  int64

	regular bool
}

// LogFiles lists the files of each log of these tasks that is not empty, oldest first. Once no
// task runs, their paths are safe to use outside [Dir.Within]: no part of one is a symbolic link.
func (d Dir) LogFiles(tasks []string) (logs [][]LogFile, _ error) {
	if info, err := d.lstat(Logs); err != nil || !info.IsDir() {
		return nil, ignoreMissing(err)
	}
	for _, task := range tasks {
		for _, kind := range []string{"stdout", "stderr"} {
			files, err := d.logFiles(task, kind)
			if err != nil {
				return nil, err
			}
			files = slices.DeleteFunc(files, func(f LogFile) bool { return !f.regular || f.Size == 0 })
			if len(files) > 0 {
				logs = append(logs, files)
			}
		}
	}
	return logs, nil
}

// openLog opens a file that is itself among the logs. They are read with the agent's rights, and a job's
// artifact can put a link there, to a file that the job's owner may not read.
func (d Dir) openLog(name string) (*os.File, error) {
	file, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	opened, openedErr := file.Stat()
	named, namedErr := d.lstat(name)
	err = errors.Join(openedErr, namedErr)
	if err == nil && !os.SameFile(opened, named) {
		err = fmt.Errorf("%w: the log %q is a link", ErrForbidden, name)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// logFiles lists one log's files, oldest first. Sizes are read after the listing,
// so that of a file with a successor is final.
func (d Dir) logFiles(task, kind string) (files []LogFile, err error) {
	err = d.Within(func(root *os.Root) error {
		entries, err := fs.ReadDir(FS(root), Logs)
		for _, entry := range entries {
			suffix, ours := strings.CutPrefix(entry.Name(), task+"."+kind+".")
			index, err := strconv.Atoi(suffix)
			if !ours || err != nil {
				continue
			}
			name := path.Join(Logs, entry.Name())
			if info, err := root.Lstat(name); err == nil { // else it has been rotated away
				files = append(files, LogFile{Name: name, Index: index, Size: info.Size(), regular: info.Mode().IsRegular()})
			}
		}
		return err
	})
	slices.SortFunc(files, func(a, b LogFile) int { return cmp.Compare(a.Index, b.Index) })
	return files, ignoreMissing(err) // the folder may have yet to be built
}
