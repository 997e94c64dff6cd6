package jobspec

import (
	"fmt"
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
	// reach[p] is the end of the longest range that starts at p.
	reach := map[int]int{}
	lowest, highest := maxPort, 0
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
		reach[from] = max(reach[from], to)
		lowest, highest = min(lowest, from), max(highest, to)
	}
	var ports []int
	for port, until := lowest, 0; port <= highest; port++ {
		if until = max(until, reach[port]); port <= until {
			ports = append(ports, port)
		}
	}
	return ports, nil
}
