package alloc

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/caravan-scheduler/nomad/api"
)

func TestLastLines(t *testing.T) {
	long := strings.Repeat("x", 100_000) + "\n"
	for _, test := range []struct {
		file string
		n    int
		want string
	}{
		{"", 3, ""},
		{"a\nb\nc\n", 2, "b\nc\n"},
		{"a\nb\nc", 2, "b\nc"},
		{"a\nb\n", 5, "a\nb\n"},
		{"\n\n\n", 2, "\n\n"},
		{"a\n" + long + long, 2, long + long},
	} {
		got, err := lastLines(func(w api.Window) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(test.file[max(0, len(test.file)-int(w.Last)):])), nil
		}, test.n)
		if err != nil || string(got) != test.want {
			t.Errorf("the last %d lines of %.20q are %.20q, %v; want %.20q", test.n, test.file, got, err, test.want)
		}
	}
}

func TestEscaper(t *testing.T) {
	for _, test := range []struct {
		typed, sent string
		quit        bool
	}{
		{"cd ~.\r", "cd ~.\r", false},
		{"~/bin\r", "~/bin\r", false},
		{"~~.\r", "~.\r", false},
		{"ls\r~.rest", "ls\r", true},
	} {
		quit := false
		sent, err := io.ReadAll(&escaper{from: iotest.OneByteReader(strings.NewReader(test.typed)), char: '~', quit: func() { quit = true }})
		if err != nil || string(sent) != test.sent || quit != test.quit {
			t.Errorf("typing %q sent %q and quit = %v (%v); want %q and %v", test.typed, sent, quit, err, test.sent, test.quit)
		}
	}
}
