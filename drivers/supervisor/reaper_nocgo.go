//go:build linux && !cgo

package supervisor

import "errors"

// HasContainers reports whether this build can run containers, which takes cgo.
const HasContainers = false

func startReaper(string) (*process, error) {
	return nil, errors.New("this binary was built without cgo")
}
