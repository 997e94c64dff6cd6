// Package docker is the docker driver, on the Engine API.
//
// Invariants:
//   - A task reaches no path, device or namespace of the host that the operator has not allowed.
//   - The driver removes only containers that this node created, and images that it fetched.
//   - A container is found again by its labels, so a task's ID is handle enough.
package docker
