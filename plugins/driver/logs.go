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

	// Without O_NONBLOCK, a FIFO of this name would hold us forever.
	file, err := dir.OpenFile(w.prefix+strconv.Itoa(w.index), os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", file.Name())
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	w.file, w.size, w.midLine = file, info.Size(), false
	return nil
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

// fitting returns as much of data as belongs in the current file. Files end with a whole
// line, unless the line was begun already or is longer than a file.
func (w *logWriter) fitting(data []byte) []byte {
	room := max(w.MaxFileBytes-w.size, 0)
	if int64(len(data)) <= room {
		return data
	}
	if end := bytes.LastIndexByte(data[:room], '\n') + 1; end > 0 || w.size > 0 && !w.midLine {
		return data[:end]
	}
	return data[:room]
}

func (w *logWriter) Close() error {
	if w.file == nil {
		return nil
	}
	file := w.file
	w.file = nil
	return file.Close()
}
