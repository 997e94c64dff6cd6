package allocdir

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	frameBytes = 64 << 10
	// A followed file is polled, which needs no descriptor or watch to be kept for it.
	pollEvery      = 100 * time.Millisecond
	heartbeatEvery = 5 * time.Second
)

// Stream sends a file, or a task's log, in frames.
type Stream struct {
	// Offset counts from the start, or with FromEnd back from the end.
	Offset  int64
	FromEnd bool
	// Follow waits for more, until Ended is closed.
	Follow bool
	Ended  <-chan struct{}
	// Send must not keep the frame. It gets an empty one now and then while waiting.
	Send func(*model.StreamFrame) error

	buffer   []byte
	lastSent time.Time
}

// File streams a file. Following ends when it is deleted.
func (s *Stream) File(ctx context.Context, d Dir, name string) error {
	file, err := d.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err != nil {
		return err
	}
	offset := s.start(opened.Size())
	for {
		last := s.last()
		if offset, err = s.drain(file, name, offset); err != nil || last {
			return err
		}
		switch now, err := os.Stat(d.Path(name)); {
		case err != nil || !os.SameFile(now, opened):
			return s.send(&model.StreamFrame{File: name, Offset: offset, FileEvent: model.FileDeleted})
		case now.Size() < offset:
			offset = 0
			if err := s.send(&model.StreamFrame{File: name, FileEvent: model.FileTruncated}); err != nil {
				return err
			}
		}
		if err := s.pause(ctx); err != nil {
			return err
		}
	}
}

// Log streams a task's "stdout" or "stderr" across its rotated files.
func (s *Stream) Log(ctx context.Context, d Dir, task, kind string) error {
	prefix := task + "." + kind + "."
	files, err := d.logFiles(prefix)
	if err != nil {
		return err
	}
	index, offset := s.locate(files)
	for {
		// Whatever was written before this point is read below, before the stream ends.
		last := s.last()
		if files, err = d.logFiles(prefix); err != nil {
			return err
		}
		for _, f := range files {
			if f.index > index {
				index, offset = f.index, 0
			}
			if f.index < index || f.size <= offset {
				continue
			}
			if offset, err = s.drainPath(d, f.name, offset); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if last {
			return nil
		}
		if err := s.pause(ctx); err != nil {
			return err
		}
	}
}

type logFile struct {
	name  string
	index int
	size  int64
}

// logFiles lists one log's files, oldest first. Sizes are read after the listing,
// so that of a file with a successor is final.
func (d Dir) logFiles(prefix string) (files []logFile, err error) {
	err = d.Within(func(root *os.Root) error {
		entries, err := fs.ReadDir(root.FS(), Logs)
		for _, entry := range entries {
			suffix, ours := strings.CutPrefix(entry.Name(), prefix)
			index, err := strconv.Atoi(suffix)
			if !ours || err != nil {
				continue
			}
			name := path.Join(Logs, entry.Name())
			if info, err := root.Lstat(name); err == nil { // else it has been rotated away
				files = append(files, logFile{name, index, info.Size()})
			}
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the folder has yet to be built
	}
	slices.SortFunc(files, func(a, b logFile) int { return cmp.Compare(a.index, b.index) })
	return files, err
}

// locate finds the file, and the place in it, at which the stream starts.
func (s *Stream) locate(files []logFile) (index int, offset int64) {
	var total int64
	for _, f := range files {
		total += f.size
	}
	offset = s.start(total)
	for i, f := range files {
		if offset < f.size || i == len(files)-1 {
			return f.index, offset
		}
		offset -= f.size
	}
	return 0, 0
}

func (s *Stream) start(size int64) int64 {
	if s.FromEnd {
		return max(size-s.Offset, 0)
	}
	return min(s.Offset, size)
}

// last reports whether nothing more is to be waited for.
func (s *Stream) last() bool {
	select {
	case <-s.Ended:
		return true
	default:
		return !s.Follow
	}
}

func (s *Stream) drainPath(d Dir, name string, offset int64) (int64, error) {
	file, err := d.Open(name)
	if err != nil {
		return offset, err
	}
	defer file.Close()
	return s.drain(file, name, offset)
}

// drain sends all that follows offset, and returns where the file ends.
func (s *Stream) drain(file io.ReaderAt, name string, offset int64) (int64, error) {
	if s.buffer == nil {
		s.buffer = make([]byte, frameBytes)
	}
	for {
		n, err := file.ReadAt(s.buffer, offset)
		if n > 0 {
			offset += int64(n)
			if err := s.send(&model.StreamFrame{File: name, Offset: offset, Data: s.buffer[:n]}); err != nil {
				return offset, err
			}
		}
		if errors.Is(err, io.EOF) {
			return offset, nil
		}
		if err != nil {
			return offset, err
		}
	}
}

func (s *Stream) send(frame *model.StreamFrame) error {
	s.lastSent = time.Now()
	return s.Send(frame)
}

func (s *Stream) pause(ctx context.Context) error {
	if time.Since(s.lastSent) > heartbeatEvery {
		if err := s.send(&model.StreamFrame{}); err != nil {
			return err
		}
	}
	pace.Sleep(ctx, pollEvery)
	return ctx.Err()
}
