package jobspec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const maxPort = 65535

// ParsePortRanges returns the ports of a list such as "22,80,8500-8600", in
// order and without repeats.
func ParsePortRanges(list string) ([]int, error) {
	if strings.TrimSpace(list) == "" {
		return nil, nil
	}
	var ranges [][2]int
	for part := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		from, errFrom := strconv.Atoi(strings.TrimSpace(first))
		to, errTo := strconv.Atoi(strings.TrimSpace(last))
		if errFrom != nil || errTo != nil || from < 0 || from > to || to > maxPort {
			return nil, fmt.Errorf("%q is not a port up to %d, or a rising range such as 8500-8600", part, maxPort)
		}
		ranges = append(ranges, [2]int{from, to})
	}
	slices.SortFunc(ranges, func(a, b [2]int) int { return a[0] - b[0] })
	var ports []int
	next := 1
	for _, r := range ranges {
		for next = max(next, r[0]); next <= r[1]; next++ {
			ports = append(ports, next)
		}
	}
	return ports, nil
}
