//go:build unix

package slurm

import "syscall"

// detached keeps a process from the signals that are sent to this one's terminal or process group.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
