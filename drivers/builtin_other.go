//go:build !linux

package drivers

import (
	"errors"
	"syscall"
)

func (*Set) addBuiltIn(Config) error { return errors.New("the built-in drivers need Linux") }

func endWithAgent() *syscall.SysProcAttr { return nil }
