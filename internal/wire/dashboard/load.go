package dashboard

// NodeLoad compares what allocations hold with what nodes offer.
type NodeLoad struct {
	Allocations            int
	CPU, MemoryMB, Devices Fill
}

// Fill divides a resource by its use. Used, Reserved, Broken, Closed and [Fill.Free] add up to Total.
type Fill struct {
	Used, Total int
	// Reserved is kept for allocations that have yet to start, or by a [model.NodeReservation].
	Reserved int `json:",omitempty"`
	// Broken is too unwell for new work. Closed is idle on a node that takes none.
	Broken int `json:",omitempty"`
	Closed int `json:",omitempty"`
	// UsedBroken is the part of Used that will be Broken once it is given back.
	UsedBroken int `json:",omitempty"`
}

// Free returns what new work can have.
func (f Fill) Free() int { return max(f.Total-f.Used-f.Reserved-f.Broken-f.Closed, 0) }

// Fraction is the part that is used, from 0 to 1. It is 0 if there is none of the resource.
func (f Fill) Fraction() float64 {
	if f.Total <= 0 {
		return 0
	}
	return min(1, float64(f.Used)/float64(f.Total))
}

// Add adds another fill to this one.
func (f *Fill) Add(other Fill) {
	f.Used += other.Used
	f.Total += other.Total
	f.Reserved += other.Reserved
	f.Broken += other.Broken
	f.Closed += other.Closed
	f.UsedBroken += other.UsedBroken
}

// Use names one part of a [Fill].
type Use string

// The uses. A device has the first of them that is true of it, except that a [model.NodeReservation]
// does not reserve what is closed.
const (
	UseHeld     Use = "held"
	UseBroken   Use = "broken"
	UseReserved Use = "reserved"
	UseClosed   Use = "closed"
	UseFree     Use = "free"
)

// Put adds an amount to one part, and to the total.
func (f *Fill) Put(use Use, amount int) {
	f.Total += amount
	switch use {
	case UseHeld:
		f.Used += amount
	case UseBroken:
		f.Broken += amount
	case UseReserved:
		f.Reserved += amount
	case UseClosed:
		f.Closed += amount
	}
}

// DeviceHolders says whose the held devices are. They add up to the devices' [Fill.Used].
type DeviceHolders struct {
	// Queues has those that the caller may read, and HiddenQueues sums up the others.
	Queues       map[string]int `json:",omitempty"`
	HiddenQueues int            `json:",omitempty"`
	NoQueue      int            `json:",omitempty"`
}
