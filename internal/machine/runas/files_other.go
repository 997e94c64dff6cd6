//go:build !linux

package runas

import "errors"

func withFileRights(int, int, []int, func() error) error { return errors.ErrUnsupported }
