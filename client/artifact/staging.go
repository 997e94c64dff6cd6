package artifact

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// stagingPrefix begins the name of a folder that holds an unfinished download.
const stagingPrefix = ".download-"

// makeStaging makes an empty folder for a download, and returns its path. go-getter and git follow
// links, and git runs what the settings in its home name, so it lies where no path of a job leads.
// That of a secret is held in memory, as a task's own secrets folder is.
func makeStaging(dir allocdir.Dir, secret bool) (path string, discard func(), _ error) {
	downloads := dir.Downloads()
	if err := os.Mkdir(downloads.Path(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", nil, err
	}
	folder, err := os.MkdirTemp(downloads.Path(), stagingPrefix)
	if err != nil {
		return "", nil, err
	}
	discard = func() { _ = allocdir.Dir(folder).Remove() } // what is left goes with the allocation
	if !secret {
		return folder, discard, nil
	}
	path = filepath.Join(folder, allocdir.Secrets)
	if err = os.Mkdir(path, 0o700); err == nil {
		err = downloads.MountSecrets(filepath.Base(folder))
	}
	if err != nil {
		discard()
		return "", nil, err
	}
	return path, discard, nil
}

// installer puts finished downloads in place. Root prepares each in a folder that only it can enter, and
// hands that over. The account then moves the files, so a job's owner gains nothing by swapping them meanwhile.
type installer struct {
	dir     allocdir.Dir
	account runas.Account
	owner   allocdir.Owner
}

func newInstaller(dir allocdir.Dir, account runas.Account, owner allocdir.Owner) (in installer, err error) {
	if account != runas.Agent { // it can move only what is its own
		owner.UID, owner.GID, err = account.IDs()
	}
	return installer{dir: dir, account: account, owner: owner}, err
}

// handOver gives the download that is called staged in a private folder to its owner, and last lets the account in.
func (in installer) handOver(private *os.Root, staged string) error {
	if err := giveTo(in.owner, private, staged); err != nil || in.account == runas.Agent {
		return err
	}
	for parent := filepath.Dir(staged); parent != "."; parent = filepath.Dir(parent) {
		if err := private.Chmod(parent, 0o700); err != nil { // the archive may have made it read-only
			return err
		}
		if err := private.Lchown(parent, in.owner.UID, in.owner.GID); err != nil {
			return err
		}
	}
	return private.Lchown(".", in.owner.UID, in.owner.GID)
}

// installStaged installs the download that is called staged in the folder staging. It first
// brings that folder to where the account works, since [os.Root] moves nothing in from outside.
func (in installer) installStaged(staging, staged, destination string) error {
	if err := allocdir.Dir(staging).Within(func(private *os.Root) error { return in.handOver(private, staged) }); err != nil {
		return err
	}
	name := filepath.Base(staging)
	if in.account == runas.Agent {
		if err := os.Rename(staging, in.dir.Path(name)); err != nil {
			return err
		}
		defer func() { _ = allocdir.Dir(in.dir.Path(name)).Remove() }() // what is left goes with the allocation
		return in.dir.Within(func(root *os.Root) error { return install(root, filepath.Join(name, staged), destination) })
	}
	first, _, err := in.dir.Split(destination)
	if err != nil {
		return err
	}
	if err := os.Rename(staging, in.dir.Path(first, name)); err != nil {
		return err
	}
	return in.dir.Change(in.account, destination, func(root *os.Root, destination string) error {
		defer func() { _ = root.RemoveAll(name) }() // what is left goes with the allocation
		return install(root, filepath.Join(name, staged), destination)
	})
}

// installSecret is install for a destination among a task's secrets. They may be a file system of
// their own, to which nothing can be moved, so a copy is made there first. The task's user can swap
// parts of the copy for links, so nothing outside the secrets is within reach.
func (in installer) installSecret(task, staged, destination string) error {
	own, err := os.OpenRoot(in.dir.Path(task))
	if err != nil {
		return err
	}
	defer own.Close()
	root, err := own.OpenRoot(allocdir.Secrets)
	if err != nil {
		return err
	}
	defer root.Close()
	destination, err = filepath.Rel(filepath.Join(task, allocdir.Secrets), destination)
	if err != nil {
		return err
	}

	const copyName = "copy"
	name := stagingPrefix + rand.Text() // a folder that was there already could hold anything
	if err := root.Mkdir(name, 0o700); err != nil {
		return err
	}
	defer func() { _ = root.RemoveAll(name) }() // what is left goes with the secrets
	private, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer private.Close()
	if err := copyTree(staged, private, copyName); err != nil {
		return err
	}
	if err := in.handOver(private, copyName); err != nil {
		return err
	}
	return in.account.Do(func() error { return install(root, filepath.Join(name, copyName), destination) })
}

// copyTree copies a file or folder with its links, modes and times.
func copyTree(source string, root *os.Root, name string) error {
	u := &unpacker{root: root, maxFiles: math.MaxInt, maxBytes: math.MaxInt64} // the download has kept to the limits
	type copiedFile struct {
		name string
		info fs.FileInfo
	}
	bySize := map[int64][]copiedFile{}
	err := filepath.Walk(source, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		e := entry{name: filepath.Join(name, path[len(source):]), mode: info.Mode(), modified: info.ModTime()}
		if info.IsDir() {
			return u.add(e)
		}
		if info.Mode().Type() == fs.ModeSymlink {
			if e.target, err = os.Readlink(path); err != nil {
				return err
			}
			return u.add(e)
		}
		alike := bySize[info.Size()]
		if i := slices.IndexFunc(alike, func(other copiedFile) bool { return os.SameFile(other.info, info) }); i >= 0 {
			e.target = alike[i].name
			return u.add(e)
		}
		bySize[info.Size()] = append(alike, copiedFile{e.name, info})
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		e.content = file
		return errors.Join(u.add(e), file.Close())
	})
	if err != nil {
		return err
	}
	return u.finishFolders()
}

// giveTo changes the owner of a file or folder and all that it holds. It follows no link.
func giveTo(owner allocdir.Owner, root *os.Root, name string) error {
	if owner == allocdir.Agent {
		return nil
	}
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() { // WalkDir would follow a link that it begins at
		return root.Lchown(name, owner.UID, owner.GID)
	}
	return fs.WalkDir(allocdir.FS(root), name, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(name, owner.UID, owner.GID)
	})
}
