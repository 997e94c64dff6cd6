//go:build !unix

package cli

// Umask is empty where there is no umask.
func Umask() string { return "" }
