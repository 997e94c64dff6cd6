// Package version says which release this binary is.
package version

const (
	// Number is Caravan's own version.
	Number = "0.1.0"
	// Nomad is the Nomad release whose job files, CLI and API Caravan follows.
	// It is what tools that compare Nomad versions are told.
	Nomad = "1.6.3"
)

// String returns the version as "nomad version" prints it.
func String() string { return "Caravan v" + Number + " (compatible with Nomad v" + Nomad + ")" }
