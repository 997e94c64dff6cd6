//go:build !unix

package slurm

// propagatedLimits is empty where processes have no resource limits.
func propagatedLimits(settings) string { return "" }
