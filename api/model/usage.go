package model

// AllocResourceUsage is what an allocation's running tasks use now.
type AllocResourceUsage struct {
	ResourceUsage *ResourceUsage
	Tasks         map[string]*TaskResourceUsage
	Timestamp     int64
}

// TaskResourceUsage is what one task uses now.
type TaskResourceUsage struct {
	ResourceUsage *ResourceUsage
	Timestamp     int64

	Pids Blank[any] `model:"server" cbor:"-"`
}

// ResourceUsage is a measurement of memory, CPU and devices.
type ResourceUsage struct {
	MemoryStats MemoryStats
	CPUStats    CPUStats `json:"CpuStats"`
	DeviceStats []*DeviceGroupStats
}

// MemoryStats is in bytes. Measured names the fields that have a meaning.
type MemoryStats struct {
	RSS      uint64
	Cache    uint64
	Swap     uint64
	Usage    uint64
	MaxUsage uint64
	Measured []string

	KernelUsage, KernelMaxUsage, MappedFile Blank[int] `model:"server" cbor:"-"`
}

// CPUStats is in percent of one core, but for TotalTicks (MHz) and the throttling counters.
type CPUStats struct {
	SystemMode       float64
	UserMode         float64
	Percent          float64
	TotalTicks       float64
	ThrottledPeriods uint64
	ThrottledTime    uint64
	Measured         []string
}

// HostStats is what a whole node uses now.
type HostStats struct {
	Memory           *HostMemoryStats
	CPU              []*HostCPUStats
	DiskStats        []*HostDiskStats
	AllocDirStats    *HostDiskStats
	DeviceStats      []*DeviceGroupStats
	Uptime           uint64  // seconds
	CPUTicksConsumed float64 // MHz
	Timestamp        int64
}

// HostMemoryStats is in bytes.
type HostMemoryStats struct {
	Total, Available, Used, Free uint64
}

// HostCPUStats is one core's time, in percent.
type HostCPUStats struct {
	CPU                       string
	User, System, Idle, Total float64
	// TotalPercent is Total under its newer name.
	TotalPercent float64
	// TotalTicks is Total in MHz.
	TotalTicks float64
}

// HostDiskStats describes one file system, in bytes.
type HostDiskStats struct {
	Device, Mountpoint             string
	Size, Used, Available          uint64
	UsedPercent, InodesUsedPercent float64
}
