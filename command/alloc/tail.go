package alloc

import (
	"bytes"
	"errors"
	"io"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// tail is the flags that choose a part of a log or file.
type tail struct {
	follow, tail bool
	lines        int
	bytes        int64
}

func tailFlags(f *cli.Flags) *tail {
	t := new(tail)
	f.BoolVar(&t.follow, "f", false, "Go on printing what is written later.")
	f.BoolVar(&t.tail, "tail", false, "Print only the end.")
	f.IntVar(&t.lines, "n", 10, "The `number` of lines at the end to print; implies -tail.")
	f.Int64Var(&t.bytes, "c", 0, "The `number` of bytes at the end to print; implies -tail.")
	return t
}

// opener opens a window on a log or a file.
type opener func(api.Window) (io.ReadCloser, error)

// copy writes the chosen part to w, byte for byte.
func (t *tail) copy(c *cli.Call, w io.Writer, open opener) (err error) {
	window := api.Window{Follow: t.follow, Last: t.bytes}
	switch {
	case c.Given("n") && c.Given("c"):
		return errors.New("-n and -c cannot be used together")
	case t.lines < 1 || c.Given("c") && t.bytes < 1:
		return errors.New("-n and -c must be at least 1")
	case t.bytes == 0 && (t.tail || c.Given("n")):
		end, err := lastLines(open, t.lines)
		if err == nil && !t.follow {
			_, err = w.Write(end)
		}
		if err != nil || !t.follow {
			return err
		}
		window.Last = int64(len(end))
	}
	r, err := open(window)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}

// maxTailBytes ends the search for lines in a file that has few or none.
const maxTailBytes = 64 << 20

// lastLines returns the last n lines. Nodes count in bytes, so it reads further back until it has them.
func lastLines(open opener, n int) ([]byte, error) {
	for size := int64(16 << 10); ; size *= 4 {
		r, err := open(api.Window{Last: size})
		if err != nil {
			return nil, err
		}
		end, err := io.ReadAll(r)
		if err = errors.Join(err, r.Close()); err != nil {
			return nil, err
		}
		cut := len(end) - 1 // a final newline starts no line
		for i := 0; i < n && cut >= 0; i++ {
			cut = bytes.LastIndexByte(end[:cut], '\n')
		}
		if cut >= 0 || int64(len(end)) < size || size >= maxTailBytes {
			return end[cut+1:], nil
		}
	}
}
