package allocdir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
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
func (s *Stream) File(ctx context.Context, r Reader, name string) error {
	file, err := r.Open(name)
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
		switch now, err := r.stat(name); {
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
	files, err := d.logFiles(task, kind)
	if err != nil {
		return err
	}
	index, offset := s.locate(files)
	for {
		// Whatever was written before this point is read below, before the stream ends.
		last := s.last()
		if files, err = d.logFiles(task, kind); err != nil {
			return err
		}
		for _, f := range files {
			if f.Index > index {
				index, offset = f.Index, 0
			}
			if f.Index < index || f.Size <= offset {
				continue
			}
			if offset, err = s.drainPath(d, f.Name, offset); err != nil && !errors.Is(err, fs.ErrNotExist) {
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

// locate finds the file, and the place in it, at which the stream starts.
func (s *Stream) locate(files []LogFile) (index int, offset int64) {
	var total int64
	for _, f := range files {
		total += f.Size
	}
	offset = s.start(total)
	for i, f := range files {
		if offset < f.Size || i == len(files)-1 {
			return f.Index, offset
		}
		offset -= f.Size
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
	file, err := d.openLog(name)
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
