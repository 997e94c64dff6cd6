//go:build !unix

package artifact

import "os/exec"

func cancelWithChildren(*exec.Cmd) {}
