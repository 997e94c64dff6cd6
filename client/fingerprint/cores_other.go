//go:build !linux

package fingerprint

// usableCores lists none: only Linux can keep a task to its cores.
func usableCores() []uint16 { return nil }
