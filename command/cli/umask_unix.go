//go:build unix

package cli

import (
	"fmt"
	"syscall"
)

// Umask returns the process's umask in octal. The only way to read it is to set it.
func Umask() string {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fmt.Sprintf("%03o", mask)
}
