//go:build !linux

package mounts

import "errors"

// Under finds nothing: tasks get mounts only on Linux.
func Under(string) ([]string, error) { return nil, nil }

// Detach has nothing to undo.
func Detach(string) error { return nil }

// Unmount has nothing to undo.
func Unmount(string) error { return nil }

// Share fails.
func Share(string) error { return errors.New("only Linux can share mounts with a task") }
