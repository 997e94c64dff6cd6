//go:build !linux

package allocdir

// MountSecrets leaves secrets on disk: only Linux has tmpfs.
func (Dir) MountSecrets(string) error { return nil }

// UnmountSecrets has nothing to undo.
func (Dir) UnmountSecrets(string) error { return nil }
