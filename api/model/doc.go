// Package model declares every object once. The same struct is parsed from HCL,
// sent as JSON under Nomad's field names, stored in Raft and diffed.
//
// Stored objects are immutable: copy one before changing it. Field names are
// also the storage format, so a field is never renamed.
//
// A field is a pointer only where an explicit zero differs from leaving it out.
// Once [jobspec.SetDefaults] has run, a pointer that has a default is never nil.
//
// The "model" struct tag holds a comma-separated list of:
//
//	inplace      a change reaches running allocations without restarting them
//	server       set by the server, cleared on input and left out of diffs
//	secret       left out of replies, events, diffs and debug bundles
//	transient    never stored
//	unsupported  read from job files, and refused at submission
//	obsolete     without effect in Nomad too: accepted with a warning
package model

// Value returns what p points to, or the zero value if p is nil.
func Value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
