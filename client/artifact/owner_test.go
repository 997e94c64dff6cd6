//go:build linux && system

package artifact

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

func TestAnOwnersFilesAreWrittenWithOnlyTheirRights(t *testing.T) {
	const account = runas.Account("nobody")
	uid, _, err := account.IDs()
	must(t, err)
	archive := tarred(t, file("part/inner/a", 0o644))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
	defer server.Close()

	for kind, write := range map[string]func(dir allocdir.Dir, folder string) error{
		"an artifact": func(dir allocdir.Dir, folder string) error {
			artifact := &model.Artifact{GetterSource: server.URL + "/a.tar//part/inner", RelativeDest: folder}
			return Fetcher{}.WithDefaults().AsOwner(account).Fetch(t.Context(), dir, "web", allocdir.Agent, artifact, new(taskenv.Env))
		},
		"a file": func(dir allocdir.Dir, folder string) error {
			name, err := dir.Resolve("web", folder+"/a")
			return errors.Join(err, dir.WriteFileAs(account, name, []byte("x"), 0o644, allocdir.Agent))
		},
		"a folder": func(dir allocdir.Dir, folder string) error {
			return dir.MakeFolder(account, "web", folder+"/a", allocdir.Agent)
		},
	} {
		t.Run(kind, func(t *testing.T) {
			dir := newDir(t)
			must(t, dir.Pin([]string{"web"}))
			for _, top := range []string{"local", "secrets"} {
				for range 2 { // the second replaces the first
					must(t, write(dir, top+"/new/deep"))
				}
				for _, name := range []string{"new", "new/deep/a"} {
					info, err := os.Lstat(dir.Path("web", top, name))
					must(t, err)
					if got := int(info.Sys().(*syscall.Stat_t).Uid); got != uid {
						t.Errorf("%s/%s belongs to %d, want %d", top, name, got, uid)
					}
				}

				// This stands for another person's folder that the owner has moved there.
				must(t, os.Mkdir(dir.Path("web", top, "closed"), 0o755), os.Symlink("closed", dir.Path("web", top, "link")))
				if err := write(dir, top+"/link"); !errors.Is(err, fs.ErrPermission) {
					t.Errorf("writing through a link to a closed folder in %s: %v", top, err)
				}
			}
			if err := write(dir, "../alloc/logs"); err == nil {
				t.Error("it was written among the logs")
			}
		})
	}
}

func TestAnOwnersHomeHasParentsOfRoots(t *testing.T) {
	dir := newDir(t)
	must(t, dir.MakeFolder("nobody", "web", "/home/ada", allocdir.Owner{UID: 1234, GID: 1234}))
	for name, want := range map[string]uint32{"home": 0, "home/ada": 1234} {
		info, err := os.Lstat(dir.Path("web", name))
		must(t, err)
		if got := info.Sys().(*syscall.Stat_t).Uid; got != want {
			t.Errorf("%s belongs to %d, want %d", name, got, want)
		}
	}
}

func TestAnOwnersDiskTakesNoClosedFileToAnotherNode(t *testing.T) {
	const account = runas.Account("nobody")
	uid, _, err := account.IDs()
	must(t, err)
	dir := newDir(t)
	must(t, dir.Close([]uint32{uint32(uid)}), os.WriteFile(dir.Path(allocdir.Data, "closed"), []byte("x"), 0o600))
	if err := dir.As(account).Export(io.Discard, []string{"web"}); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("the export gave %v, want a refusal", err)
	}
}
