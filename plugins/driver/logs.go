package driver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// OpenLog returns a writer for the task's "stdout" or "stderr" that rotates the files as
// [Logs] says. After a failed write, as on a full disk, it can be written to again.
func (t *Task) OpenLog(stream string) (io.WriteCloser, error) {
	if t.Logs.Dir == "" {
		return discard{io.Discard}, nil
	}
	if t.Logs.MaxFiles < 1 || t.Logs.MaxFileBytes < 1 {
		return nil, fmt.Errorf("%w: logs need room for at least one file of one byte", ErrInvalid)
	}
	w := &logWriter{Logs: t.Logs, prefix: t.Name + "." + stream + "."}
	if err := w.open(); err != nil {
		return nil, fmt.Errorf("opening the task's %s log: %w", stream, err)
	}
	return w, nil
}

type discard struct{ io.Writer }

func (discard) Close() error { return nil }

type logWriter struct {
	Logs
	prefix string

	file    *os.File
	index   int
	size    int64
	midLine bool
}

// open makes current the file of w.index, or a later one if there is one, and removes those
// that are too old. Tasks can write to the folder, so nothing in it is trusted.
func (w *logWriter) open() error {
	shared, err := os.OpenRoot(filepath.Dir(w.Dir))
	if err != nil {
		return err
	}
	defer shared.Close()
	dir, err := shared.OpenRoot(filepath.Base(w.Dir))
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	indexes := map[string]int{}
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), w.prefix)
		if index, err := strconv.ParseUint(suffix, 10, 31); ours && err == nil {
			indexes[entry.Name()] = int(index)
			w.index = max(w.index, int(index))
		}
	}
	for name, index := range indexes {
		if index <= w.index-w.MaxFiles {
			_ = dir.Remove(name) // the next rotation tries again
		}
	}

	file, info, err := openToAppend(dir, w.prefix+strconv.Itoa(w.index))
	if err != nil {
		return err
	}
	last := []byte{'\n'}
	_, _ = file.ReadAt(last, info.Size()-1) // an empty file has none
	w.file, w.size, w.midLine = file, info.Size(), last[0] != '\n'
	return nil
}

// openToAppend opens or makes a regular file that is itself in dir. A job's artifact can put a link
// there, which would lead root to a file that the job's owner may not change.
func openToAppend(dir *os.Root, name string) (*os.File, fs.FileInfo, error) {
	// Without O_NONBLOCK, a FIFO of this name would hold us forever.
	const flags = os.O_RDWR | os.O_APPEND | syscall.O_NONBLOCK
	file, err := dir.OpenFile(name, flags|os.O_CREATE|os.O_EXCL, 0o644) // which follows no link
	if errors.Is(err, fs.ErrExist) {
		file, err = dir.OpenFile(name, flags, 0)
	}
	if err != nil {
		return nil, nil, err
	}
	opened, openedErr := file.Stat()
	named, namedErr := dir.Lstat(name)
	err = errors.Join(openedErr, namedErr)
	if err == nil && (!opened.Mode().IsRegular() || !os.SameFile(opened, named)) {
		err = fmt.Errorf("%s is not a regular file", file.Name())
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, opened, nil
}

func (w *logWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		if w.file == nil {
			if err := w.open(); err != nil {
				return written, err
			}
		}
		part := w.fitting(data[written:])
		if len(part) == 0 {
			w.index++
			if err := w.Close(); err != nil {
				return written, err
			}
			continue
		}
		n, err := w.file.Write(part)
		written += n
		w.size += int64(n)
		w.midLine = part[len(part)-1] != '\n'
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// fitting returns as much of data as belongs in the current file, which is nothing if that is full.
//
// Output is written as it comes, so a line may have to be placed before its length is known. Such
// a line is begun only where an eighth of the file is free. No shorter line is ever split.
func (w *logWriter) fitting(data []byte) []byte {
	room := max(w.MaxFileBytes-w.size, 0)
	fits := data[:min(int64(len(data)), room)]
	if end := bytes.LastIndexByte(fits, '\n') + 1; end > 0 {
		if len(fits) == len(data) && room-int64(end) >= w.lineReserve() {
			return data
		}
		return data[:end]
	}
	if w.size == 0 || w.midLine || len(fits) == len(data) && room >= w.lineReserve() {
		return fits
	}
	return nil
}

func (w *logWriter) lineReserve() int64 { return w.MaxFileBytes / 8 }

func (w *logWriter) Close() error {
	if w.file == nil {
		return nil
	}
	file := w.file
	w.file = nil
	return file.Close()
}
