package model

// Metrics is what one agent measures, at one moment.
type Metrics struct {
	Timestamp string
	Gauges    []Gauge
	// Counters and Samples add up from when the agent started.
	Counters []Total
	Samples  []Total
	Points   Blank[[0]Gauge]
}

// Gauge is a present value.
type Gauge struct {
	Name   string
	Value  float64
	Labels map[string]string
}

// Total sums up things that have happened. Each is worth 1 in a counter.
type Total struct {
	Name   string
	Count  uint64
	Sum    float64
	Mean   float64
	Labels map[string]string

	// Nomad computes these over its latest interval, and totals here have none.
	Rate, Min, Max, Stddev Blank[float64]
}

// AgentHost describes the machine of an agent.
type AgentHost struct {
	AgentID  string
	HostData HostData
}

// HostData is what helps to diagnose a machine. Environment has no secrets.
type HostData struct {
	OS          string
	Hostname    string
	Network     []map[string]string
	ResolvConf  string
	Hosts       string
	Environment map[string]string
	Disk        map[string]DiskUsage
}

// DiskUsage is the size of a file system, and how much of it is taken.
type DiskUsage struct {
	DiskMB, UsedMB uint64
}
