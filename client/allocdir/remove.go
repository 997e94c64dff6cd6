package allocdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/caravan-scheduler/nomad/internal/machine/mounts"
)

// DetachMounts takes away whatever is mounted in the folder, and fails if anything is left.
// It is for an allocation whose tasks have ended.
func (d Dir) DetachMounts() error { return mounts.Detach(string(d)) }

// Remove deletes the folder, but nothing of a volume that is mounted in it.
func (d Dir) Remove() error {
	if err := errors.Join(d.DetachMounts(), d.removeDownloads()); err != nil {
		return err
	}
	err := Dir(filepath.Dir(string(d))).Within(func(node *os.Root) error { return removeAll(node, filepath.Base(string(d))) })
	return ignoreMissing(err)
}

// RemoveAllButLogs frees the room that an ended allocation takes, and leaves its logs to be read.
func (d Dir) RemoveAllButLogs() error {
	if err := errors.Join(d.DetachMounts(), d.removeDownloads()); err != nil {
		return err
	}
	return ignoreMissing(d.Within(func(root *os.Root) error {
		return errors.Join(removeChildren(root, ".", Shared), removeChildren(root, Shared, Logs))
	}))
}

func (d Dir) removeDownloads() error {
	if _, err := os.Lstat(string(d.Downloads())); err != nil {
		return ignoreMissing(err)
	}
	return d.Downloads().Remove()
}

// DiscardAllSecrets empties the secrets folder of every task, and removes any download that a crash cut short.
func (d Dir) DiscardAllSecrets() error {
	return errors.Join(d.removeDownloads(), d.discardTasksSecrets())
}

func (d Dir) discardTasksSecrets() error {
	folders, err := os.ReadDir(string(d))
	if err != nil {
		return ignoreMissing(err)
	}
	for _, folder := range folders {
		if folder.IsDir() && folder.Name() != Shared {
			err = errors.Join(err, d.DiscardSecrets(folder.Name()))
		}
	}
	return err
}

// DiscardSecrets empties a task's secrets folder, whether it was held in memory or not.
func (d Dir) DiscardSecrets(task string) error {
	if err := d.unmountSecrets(task); err != nil {
		return err
	}
	return ignoreMissing(d.Within(func(root *os.Root) error {
		name := path.Join(task, Secrets)
		if info, err := root.Lstat(name); err != nil || !info.IsDir() {
			return removeAll(root, name) // a link must not lead the removal to the task's other files
		}
		_ = root.Chmod(name, 0o777) // the task may have locked it; if this fails, so does what follows
		return removeChildren(root, name, "")
	}))
}

// removeChildren deletes all that is in a folder, but for the path spared.
func removeChildren(root *os.Root, folder, spared string) error {
	entries, err := fs.ReadDir(FS(root), folder)
	for _, entry := range entries {
		if name := path.Join(folder, entry.Name()); name != spared {
			err = errors.Join(err, removeAll(root, name))
		}
	}
	return err
}

func removeAll(root *os.Root, name string) error {
	if root.RemoveAll(name) == nil {
		return nil
	}
	// Tasks leave read-only folders, which an agent that is not root must open up first.
	err := fs.WalkDir(FS(root), name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = root.Chmod(name, 0o700)
		}
		return err
	})
	if err != nil {
		return err
	}
	return root.RemoveAll(name)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
