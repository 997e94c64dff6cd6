// Package mounts finds and removes the mounts below a folder, so that deleting the folder
// cannot reach into what they show.
package mounts
