package debug

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// bundle is the folder that is being filled. It is safe for concurrent use.
type bundle struct {
	scrubber
	dir  string
	call *cli.Call

	mu      sync.Mutex // also guards printing
	missing []string
}

func (b *bundle) progress(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.call.Printf(format, args...)
}

// note records, once, that something could not be captured. Ctrl-C has a note of its own.
func (b *bundle) note(what string, err error) {
	if err == nil || errors.Is(err, context.Canceled) {
		return
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the URL, one cause makes one note
	}
	line := b.text(what + ": " + strings.ReplaceAll(err.Error(), "\n", "; "))
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.missing, line) {
		b.missing = append(b.missing, line)
		b.call.Warn(line)
	}
}

// write makes a file. It keeps what was written before an error.
func (b *bundle) write(name string, fill func(io.Writer) error) error {
	path := filepath.Join(b.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if b.call.Verbose {
		b.progress("Writing %s", name)
	}
	out := bufio.NewWriter(file)
	return errors.Join(fill(out), out.Flush(), file.Close())
}

func (b *bundle) writeText(name string, text io.Reader) error {
	return b.write(name, func(w io.Writer) error {
		for lines := bufio.NewReader(text); ; {
			line, err := lines.ReadString('\n')
			_, _ = io.WriteString(w, b.text(line)) // the flush reports a failure
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	})
}

func (b *bundle) writeJSON(name string, value any) error {
	data, err := b.json(value)
	if err != nil {
		return err
	}
	return b.write(name, func(w io.Writer) error {
		_, err := w.Write(append(data, '\n'))
		return err
	})
}

// writeList writes an array, one item on each line, and closes it whatever fill returns.
func (b *bundle) writeList(name string, fill func(add func(any) error) error) error {
	return b.write(name, func(w io.Writer) error {
		_, _ = io.WriteString(w, "[\n") // the flush reports a failure
		defer func() { _, _ = io.WriteString(w, "\n]\n") }()
		separator := ""
		return fill(func(item any) error {
			data, err := b.json(item)
			if err == nil {
				_, err = io.WriteString(w, separator+string(data))
				separator = ",\n"
			}
			return err
		})
	})
}

// copyJSON saves a reply. A list is read one item at a time, since it may be of every allocation.
func (b *bundle) copyJSON(name string, reply io.Reader) error {
	in := bufio.NewReader(reply)
	values := json.NewDecoder(in)
	if first, _ := in.Peek(1); string(first) != "[" {
		var value json.RawMessage
		if err := values.Decode(&value); err != nil {
			return err
		}
		return b.writeJSON(name, value)
	}
	return b.writeList(name, func(add func(any) error) error {
		for _, _ = values.Token(); values.More(); { // the bracket that was peeked at
			var item json.RawMessage
			if err := values.Decode(&item); err != nil {
				return err
			} else if err := add(item); err != nil {
				return err
			}
		}
		_, err := values.Token()
		return err
	})
}

// load reads a file back. One that is missing was noted, and reads as zero.
func load[T any](b *bundle, name string) (value T) {
	if data, err := os.ReadFile(filepath.Join(b.dir, name)); err == nil {
		b.note(name, json.Unmarshal(data, &value))
	}
	return value
}

// rows reads a list back one item at a time. One that is missing was noted, and reads as empty.
func rows[T any](b *bundle, name string) iter.Seq[T] {
	return func(yield func(T) bool) {
		file, err := os.Open(filepath.Join(b.dir, name))
		if err != nil {
			return
		}
		defer file.Close()
		values := json.NewDecoder(file)
		for _, _ = values.Token(); values.More(); { // writeList's bracket
			var row T
			err := values.Decode(&row)
			b.note(name, err)
			if err != nil || !yield(row) {
				return
			}
		}
	}
}

// writeIndex lists the files.
func (b *bundle) writeIndex() error {
	return b.writeList("index.json", func(add func(any) error) error {
		return fs.WalkDir(os.DirFS(b.dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return add(name)
		})
	})
}

// pack writes all that is in a folder to a gzipped tar file, and closes that.
func pack(file *os.File, dir string) error {
	zip := gzip.NewWriter(file)
	archive := tar.NewWriter(zip)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), zip.Close(), file.Close())
}
