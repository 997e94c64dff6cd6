//go:build linux

package supervisor

import (
	"reflect"
	"testing"

	"github.com/opencontainers/cgroups"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestALargerReservationNeverGetsASmallerWeight(t *testing.T) {
	weight := func(mhz int) uint64 { return limits(driver.Resources{CPUShares: mhz}).CpuWeight }
	if low, high := weight(1), weight(2*maxShares); low != 1 || high != 10000 {
		t.Errorf("weights run from %d to %d, want 1 to 10000", low, high)
	}
	for mhz := 2; mhz <= maxShares+1; mhz++ {
		if weight(mhz) < weight(mhz-1) {
			t.Fatalf("%d MHz weighs %d, less than the %d of one MHz fewer", mhz, weight(mhz), weight(mhz-1))
		}
	}
}

func TestResourcesThatAreNotGivenAreNotLimited(t *testing.T) {
	if got := limits(driver.Resources{}); !reflect.DeepEqual(got, &cgroups.Resources{}) {
		t.Errorf("limits = %+v", got)
	}
}
