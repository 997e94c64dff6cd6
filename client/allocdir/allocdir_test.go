//go:build unix

package allocdir

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

var tasks = []string{"web"}

func build(t *testing.T, files map[string]string) Dir {
	t.Helper()
	d := Dir(filepath.Join(t.TempDir(), "id"))
	check(t, d.Build(tasks))
	for name, text := range files {
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			check(t, os.Symlink(target, d.Path(name)))
		} else {
			check(t, d.WriteFile(name, []byte(text), 0o640, Agent))
		}
	}
	return d
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestResolve(t *testing.T) {
	for path, want := range map[string]string{
		"local/a": "web/local/a", "/local/a": "web/local/a", "../alloc/a": "alloc/a", "/alloc/data/a": "alloc/data/a",
		"/d/id/web/secrets/a": "web/secrets/a", "/etc/a": "web/etc/a", "": "web",
		"../..": "", "..": "", "/d/id/../other/a": "", "/alloc/../../a": "",
	} {
		if got, err := Dir("/d/id").Resolve("web", path); got != want || errors.Is(err, ErrForbidden) != (want == "") {
			t.Errorf("Resolve(%q) = %q, %v; want %q", path, got, err, want)
		}
	}
}

func TestLinksLeadNeitherOutsideNorToSecrets(t *testing.T) {
	outside := t.TempDir()
	check(t, os.WriteFile(filepath.Join(outside, "file"), []byte("host"), 0o644))
	d := build(t, map[string]string{
		"web/secrets/key": "hush", "web/local/plain": "fine", "web/local/alias": "->plain",
		"web/local/out": "->" + outside, "web/local/key": "->../secrets/key", "alloc/logs/web.stdout.0": "->../../web/secrets/key",
	})
	for _, path := range []string{"web/secrets/key", "/web//local/../secrets/key", "web/local/key", "web/local/out/file", "../x"} {
		if _, err := d.Open(path); !errors.Is(err, ErrForbidden) {
			t.Errorf("Open(%q): %v", path, err)
		}
	}
	if _, err := d.As(runas.Agent).List("web/secrets"); !errors.Is(err, ErrForbidden) {
		t.Errorf("listing secrets: %v", err)
	}
	if info, err := d.As(runas.Agent).Stat("web/local/alias"); err != nil || info.Size != 4 {
		t.Errorf("a link within the folder: %+v, %v", info, err)
	}
	if got, err := readLog(t, d, Stream{}); !errors.Is(err, ErrForbidden) {
		t.Errorf("a log that links to a secret gave %q, %v", got, err)
	}
	if d.WriteFile("web/local/out/new", nil, 0o644, Agent) == nil {
		t.Error("wrote through a link to the host")
	}
	check(t, syscall.Mkfifo(d.Path("web/local/pipe"), 0o644))
	if _, err := d.Open("web/local/pipe"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("opening a pipe: %v", err)
	}
}

func readLog(t *testing.T, d Dir, s Stream) (text string, _ error) {
	s.Send = func(frame *model.StreamFrame) error { text += string(frame.Data); return nil }
	err := s.Log(t.Context(), d, "web", "stdout")
	return text, err
}

func TestALogIsNotReadThroughALink(t *testing.T) {
	d := build(t, map[string]string{"web/local/closed": "hush", Logs + "/web.stdout.0": "->../../web/local/closed"})
	if got, err := readLog(t, d, Stream{}); got != "" || !errors.Is(err, ErrForbidden) {
		t.Errorf("a log that is a link gave %q, %v", got, err)
	}
}

func TestLogOffsetsSpanRotatedFiles(t *testing.T) {
	d := build(t, map[string]string{Logs + "/web.stdout.9": "abc", Logs + "/web.stdout.10": "def", Logs + "/web.stderr.0": "no", Logs + "/web.stdout.fifo": "no"})
	for want, s := range map[string]Stream{"bcdef": {Offset: 1}, "ef": {Offset: 4}, "": {Offset: 99}, "cdef": {Offset: 4, FromEnd: true}, "abcdef": {Offset: 99, FromEnd: true}} {
		if got, err := readLog(t, d, s); got != want || err != nil {
			t.Errorf("%+v gave %q, %v; want %q", s, got, err, want)
		}
	}
}

func TestFollowingCrossesARotationAndEndsWithTheAllocation(t *testing.T) {
	d, ended := build(t, map[string]string{Logs + "/web.stdout.0": "a"}), make(chan struct{})
	var text string
	s := Stream{Follow: true, Ended: ended, Send: func(frame *model.StreamFrame) error {
		if text += string(frame.Data); text != "a" {
			return nil
		}
		close(ended)
		return errors.Join(d.WriteFile(Logs+"/web.stdout.0", []byte("ab"), 0o644, Agent), d.WriteFile(Logs+"/web.stdout.1", []byte("c"), 0o644, Agent))
	}}
	if err := s.Log(t.Context(), d, "web", "stdout"); err != nil || text != "abc" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestMigrationIsWholeOrNothing(t *testing.T) {
	var data bytes.Buffer
	check(t, build(t, map[string]string{"alloc/data/sub/a": "A", "web/local/link": "->/etc", "web/secrets/key": "hush"}).As(runas.Agent).Export(&data, tasks))
	if bytes.Contains(data.Bytes(), []byte("hush")) {
		t.Error("secrets were exported")
	}

	d := build(t, nil)
	check(t, d.Import(bytes.NewReader(data.Bytes()), tasks))
	text, _ := os.ReadFile(d.Path("alloc/data/sub/a"))
	if target, _ := os.Readlink(d.Path("web/local/link")); string(text) != "A" || target != "/etc" {
		t.Errorf("imported %q and a link to %q", text, target)
	}

	const markerAndTrailer = 3 * 512
	if d.Import(bytes.NewReader(data.Bytes()[:data.Len()-markerAndTrailer]), tasks) == nil {
		t.Error("a stream that was cut between entries was taken as whole")
	}
	if entries, err := os.ReadDir(d.Path(Data)); err != nil || len(entries) > 0 {
		t.Errorf("a failed import left %v, %v", entries, err)
	}
}

func TestNamesNeedNotBeUTF8(t *testing.T) {
	const folder, size = "alloc/data/caf\xe9", 1 << 20
	from, to := build(t, map[string]string{folder + "/f": strings.Repeat("x", size)}), build(t, nil)
	if used, err := from.Usage(t.Context()); err != nil || used < size {
		t.Errorf("the usage is %d after %v, want at least %d", used, err, size)
	}
	var data bytes.Buffer
	check(t, from.As(runas.Agent).Export(&data, tasks))
	check(t, to.Import(&data, tasks))
	if files, err := to.As(runas.Agent).List(folder); err != nil || len(files) != 1 || files[0].Size != size {
		t.Errorf("the migrated folder has %v after %v", files, err)
	}
}

func TestImportDoesNotWriteThroughLinks(t *testing.T) {
	outside := t.TempDir()
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	check(t, errors.Join(
		archive.WriteHeader(&tar.Header{Name: "alloc/data/link", Typeflag: tar.TypeSymlink, Linkname: outside}),
		archive.WriteHeader(&tar.Header{Name: "alloc/data/link/file", Mode: 0o644}),
		archive.WriteHeader(&tar.Header{Name: endMarker}), archive.Close()))
	err := build(t, nil).Import(&data, tasks)
	if entries, _ := os.ReadDir(outside); err == nil || len(entries) > 0 {
		t.Errorf("got %v, and outside %v", err, entries)
	}
}

func TestALinkOutOfTheFolderTellsNothingOfWhatIsThere(t *testing.T) {
	outside := t.TempDir()
	check(t, os.WriteFile(filepath.Join(outside, "present"), nil, 0o600))
	dir := build(t, map[string]string{"web/local/absolute": "->" + outside, "web/local/relative": "->../../../" + filepath.Base(outside)})
	for _, name := range []string{"absolute/present", "absolute/absent", "relative/present", "relative/absent"} {
		if _, err := dir.As(runas.Agent).Stat("web/local/" + name); !errors.Is(err, ErrForbidden) {
			t.Errorf("%s gave %v, want that it is forbidden", name, err)
		}
	}
}

func TestAPinnedDiskIsInheritedOnlyIntoPinnedFolders(t *testing.T) {
	for _, pinned := range []bool{false, true} {
		previous := build(t, map[string]string{"web/local/a": "A"})
		next := Dir(filepath.Join(filepath.Dir(string(previous)), "next"))
		check(t, next.Build(tasks))
		if pinned {
			check(t, previous.Pin(tasks))
		}
		check(t, next.Inherit(previous, tasks))
		for _, parent := range []string{Shared, "web"} {
			info, err := os.Stat(next.Path(parent))
			check(t, err)
			if sticky := info.Mode()&os.ModeSticky != 0; sticky != pinned {
				t.Errorf("%s is sticky: %t, after a disk that was pinned: %t", parent, sticky, pinned)
			}
		}
	}
}

func TestAFollowedFileIsNotSoughtOutsideTheFolder(t *testing.T) {
	dir := build(t, map[string]string{"web/local/f": "A"})
	var events []string
	stream := Stream{Follow: true, Send: func(frame *model.StreamFrame) error {
		if len(frame.Data) > 0 { // the same file, by a way that leads out and back in
			check(t, os.Rename(dir.Path("web/local/f"), dir.Path("web/local/g")))
			check(t, os.Symlink("../../../id/web/local/g", dir.Path("web/local/f")))
		}
		events = append(events, frame.FileEvent)
		return nil
	}}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, stream.File(ctx, dir.As(runas.Agent), "web/local/f"))
	if !slices.Contains(events, model.FileDeleted) {
		t.Errorf("the stream's events were %q, want that the file is gone", events)
	}
}
