//go:build !linux

package drivers

import "syscall"

func (*Set) addBuiltIn(cfg Config) error {
	cfg.Logger.Warn("the built-in drivers need Linux; only plugins can run tasks here")
	return nil
}

func endWithAgent() *syscall.SysProcAttr { return nil }
