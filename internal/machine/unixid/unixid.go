// Package unixid tells people's Unix accounts from the system's own, by their numbers.
package unixid

import "runtime"

// Nobody is the account of tasks that stand for no person. Many people's code may run as it.
const Nobody = 65534

// IsOrdinary reports whether a user ID is a person's. Linux distributions keep those below 1000 for
// daemons, and 60001 to 65535 for systemd's services and nobody. macOS numbers people from 501.
func IsOrdinary(uid uint32) bool {
	first := uint32(1000)
	if runtime.GOOS == "darwin" {
		first = 501
	}
	return uid >= first && (uid <= 60000 || uid > 65535)
}
