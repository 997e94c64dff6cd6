package slurm

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// connect gives each task its input and output. What it returns closes the files, even after an error.
func (st *step) connect(tasks []*task) (closeFiles func(), err error) {
	files := map[string]*os.File{}
	closeFiles = func() {
		for _, file := range files {
			file.Close() // every write has reported its own error
		}
	}
	mode := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !st.appending {
		mode |= os.O_TRUNC
	}
	open := func(pattern string, t *task, usual io.Writer) (io.Writer, error) {
		rank, notRank := strconv.Atoi(pattern)
		namesTask := notRank == nil && rank >= 0 && rank < len(tasks) // whose output alone is shown
		switch {
		case pattern == "none", st.hasTerminal() && t.rank > 0, namesTask && rank != t.rank:
			return io.Discard, nil
		case pattern == "", pattern == "all", namesTask:
			return usual, nil
		}
		name, err := expandPattern(pattern, t.env)
		name = inFolder(st.dir, name)
		if err != nil || files[name] != nil {
			return files[name], err
		}
		files[name], err = os.OpenFile(name, mode, 0o666)
		return files[name], err
	}

	writing := new(sync.Mutex)
	for _, t := range tasks {
		stdout, outErr := open(st.given["output"], t, st.Stdout)
		stderr, errErr := open(cmp.Or(st.given["error"], st.given["output"]), t, st.Stderr)
		if err := cmp.Or(outErr, errErr); err != nil {
			return closeFiles, err
		}
		w := lineWriter{lock: writing, eager: len(tasks) == 1 || st.given.has("unbuffered") || st.hasTerminal()}
		if st.given.has("label") {
			w.label = fmt.Sprintf("%*d: ", len(strconv.Itoa(len(tasks)-1)), t.rank)
		}
		t.stdout, t.stderr = w.onto(stdout), w.onto(stderr)
	}

	from, readers := st.Stdin, tasks
	input := st.given["input"]
	switch rank, notRank := strconv.Atoi(input); {
	case input == "none", st.hasTerminal():
		readers = nil
	case notRank == nil && (rank < 0 || rank >= len(tasks)):
		return closeFiles, fmt.Errorf("--input: there is no task %d", rank)
	case notRank == nil:
		readers = tasks[rank : rank+1]
	case strings.Contains(input, "%"):
		return closeFiles, st.openInputs(tasks)
	case input != "" && input != "all":
		files[""], err = os.Open(inFolder(st.dir, input))
		if err != nil {
			return closeFiles, err
		}
		from = files[""]
	}
	for _, t := range tasks {
		t.stdin = io.NopCloser(strings.NewReader(""))
	}
	broadcast(from, readers)
	return closeFiles, nil
}

// openInputs gives each task the file that --input names for it, as in "part.%t". A task closes its own.
func (st *step) openInputs(tasks []*task) error {
	for _, t := range tasks {
		name, err := expandPattern(st.given["input"], t.env)
		if err != nil {
			return err
		}
		t.stdin, err = os.Open(inFolder(st.dir, name))
		if err != nil {
			return err
		}
	}
	return nil
}

func inFolder(folder, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(folder, name)
}

// broadcast copies input to every task that has not ended. A read that is blocked when the last
// one ends is left to end with the program.
func broadcast(from io.Reader, tasks []*task) {
	pipes := make([]*io.PipeWriter, len(tasks))
	for i, t := range tasks {
		t.stdin, pipes[i] = io.Pipe()
	}
	go func() {
		buffer := make([]byte, 16<<10)
		for len(pipes) > 0 {
			n, readErr := from.Read(buffer)
			pipes = slices.DeleteFunc(pipes, func(pipe *io.PipeWriter) bool {
				_, err := pipe.Write(buffer[:n])
				if readErr != nil {
					pipe.Close()
				}
				return err != nil || readErr != nil
			})
		}
	}()
}

// maxLine is how much of a line is held back before it is written unfinished.
const maxLine = 64 << 10

// lineWriter keeps the lines of a step's tasks from being mixed, and labels them.
type lineWriter struct {
	to    io.Writer
	lock  *sync.Mutex
	label string
	// eager writes a line before it is finished.
	eager bool

	held    []byte
	midLine bool
}

func (w *lineWriter) onto(to io.Writer) *lineWriter {
	return &lineWriter{to: to, lock: w.lock, label: w.label, eager: w.eager}
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.held = append(w.held, data...)
	ready := bytes.LastIndexByte(w.held, '\n') + 1
	if w.eager || len(w.held) > maxLine {
		ready = len(w.held)
	}
	return len(data), w.flush(ready)
}

// Close writes what is left of the last line. It ends one that has a label, or another task's would join it.
func (w *lineWriter) Close() error {
	if w.label != "" && (w.midLine || len(w.held) > 0) {
		w.held = append(w.held, '\n')
	}
	return w.flush(len(w.held))
}

func (w *lineWriter) flush(size int) error {
	if size == 0 {
		return nil
	}
	var out []byte
	for line := range bytes.Lines(w.held[:size]) {
		if !w.midLine {
			out = append(out, w.label...)
		}
		out = append(out, line...)
		w.midLine = line[len(line)-1] != '\n'
	}
	w.held = slices.Delete(w.held, 0, size)
	w.lock.Lock()
	defer w.lock.Unlock()
	_, err := w.to.Write(out)
	return err
}
