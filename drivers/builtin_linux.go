package drivers

import "syscall"

func (*Set) addBuiltIn(Config) error { return nil }

// endWithAgent keeps a killed agent from leaving its plugins behind.
func endWithAgent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
