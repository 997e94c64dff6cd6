package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

var sinfoOptions = []option{
	{"all", 'a', none, ""}, // no partition is hidden
	{"dead", 'd', none, ""},
	{"exact", 'e', none, ""}, // nodes share a line only if all that it shows is the same
	{"format", 'o', required, "FORMAT"},
	{"Format", 'O', required, ""},
	{"list-reasons", 'R', none, ""},
	{"long", 'l', none, ""},
	{"Node", 'N', none, ""},
	{"nodes", 'n', required, ""},
	{"noheader", 'h', none, ""},
	{"partition", 'p', list, "PARTITION"},
	{"responding", 'r', none, ""},
	{"sort", 'S', list, "SORT"},
	{"states", 't', list, ""},
	{"summarize", 's', none, ""},
}

var sinfo = program{usage: "[options]", options: sinfoOptions, run: listNodes}

// partition is a queue, or all nodes in a cluster that has none.
type partition struct {
	model.Queue
	isDefault bool
	nodes     []*model.NodeOccupancy
}

func (s *session) partitions(ctx context.Context) (all []*partition, _ error) {
	nodes, nodesErr := s.API.NodeOccupancy().Get(ctx)
	queues, queuesErr := s.API.Queues().Get(ctx)
	usual, usualErr := defaultQueue(ctx, s.API)
	if err := cmp.Or(nodesErr, queuesErr, usualErr); err != nil {
		return nil, err
	}
	slices.SortStableFunc(nodes, func(a, b *model.NodeOccupancy) int { return compareHosts(a.Name, b.Name) })
	if usual == "" { // a job that names no partition may have any node
		all = append(all, &partition{Queue: model.Queue{Name: noPartition}, isDefault: true, nodes: nodes})
	}
	for _, q := range queues {
		within := slices.DeleteFunc(slices.Clone(nodes), func(node *model.NodeOccupancy) bool { return !slices.Contains(node.Queues, q.Name) })
		all = append(all, &partition{Queue: *q, isDefault: q.Name == usual, nodes: within})
	}
	return all, nil
}

func (p *partition) availability() string {
	if p.StopPolicy != model.StopNone {
		return "down"
	}
	return "up"
}

// nodeStates gives the short form of each.
var nodeStates = map[string]string{"idle": "idle", "mixed": "mix", "allocated": "alloc", "drained": "drain", "draining": "drng", "down": "down"}

func nodeState(node *model.NodeOccupancy) string {
	busy := node.Used.CPU > node.System.CPU
	switch {
	case node.Status != model.NodeReady:
		return "down"
	case node.Closed && busy:
		return "draining"
	case node.Closed:
		return "drained"
	case !busy:
		return "idle"
	case usedCPUs(node) >= nodeCPUs(node):
		return "allocated"
	}
	return "mixed"
}

func nodeCPUs(node *model.NodeOccupancy) int { return node.Offered.CPU / max(node.CoreMHz, 1) }

func usedCPUs(node *model.NodeOccupancy) int {
	if node.Exclusive {
		return nodeCPUs(node)
	}
	return min(nodeCPUs(node), divideUp(node.Used.CPU, max(node.CoreMHz, 1)))
}

func nodeReason(node *model.NodeOccupancy) string {
	switch {
	case node.Status != model.NodeReady:
		return cmp.Or(node.Description, "Not responding")
	case node.Closed:
		return "Closed by an operator"
	}
	return "none"
}

// nodeSet is a line of sinfo: the nodes of a partition that are alike in all that it shows.
type nodeSet struct {
	partition *partition
	nodes     []*model.NodeOccupancy
}

func (n nodeSet) names() (names []string) {
	for _, node := range n.nodes {
		names = append(names, node.Name)
	}
	return names
}

// tally counts the CPUs, or else the nodes, that are allocated, idle and neither.
func (n nodeSet) tally(cpus bool) (allocated, idle, other int) {
	for _, node := range n.nodes {
		has, used := nodeCPUs(node), usedCPUs(node)
		if !cpus {
			has, used = 1, min(node.Used.CPU-node.System.CPU, 1)
		}
		allocated += used
		if node.Closed || node.Status != model.NodeReady {
			other += has - used
		} else {
			idle += has - used
		}
	}
	return allocated, idle, other
}

func tallyText(allocated, idle, other int) string {
	return fmt.Sprintf("%d/%d/%d/%d", allocated, idle, other, allocated+idle+other)
}

// ofEach is a field in which all the nodes of a line agree.
func ofEach(value func(*model.NodeOccupancy) string) func(nodeSet) string {
	return func(n nodeSet) string {
		if len(n.nodes) == 0 {
			return "n/a"
		}
		return value(n.nodes[0])
	}
}

// usedGres counts each kind of device that a node has, as "gpu:0" if none is taken.
func usedGres(node *model.NodeOccupancy) string {
	used := map[string]int{}
	for name := range node.Offered.Devices {
		used[name] = node.Used.Devices[name]
	}
	return orNull(gresText(used, "%s:%d", 1))
}

// summedFields are the letters of those that describe a line's nodes together.
const summedFields = "DNCFA"

var nodeFields = []field[nodeSet]{
	{'P', "Partition", "PARTITION", func(n nodeSet) string {
		if n.partition.isDefault {
			return n.partition.Name + "*"
		}
		return n.partition.Name
	}},
	{'R', "PartitionName", "PARTITION", func(n nodeSet) string { return n.partition.Name }},
	{'a', "Available", "AVAIL", func(n nodeSet) string { return n.partition.availability() }},
	{'l', "Time", "TIMELIMIT", func(n nodeSet) string {
		return strings.Replace(limitText(n.partition.MaxRunTime, shortClock), "UNLIMITED", "infinite", 1)
	}},
	{'L', "DefaultTime", "DEFAULTTIME", func(n nodeSet) string {
		return strings.Replace(limitText(n.partition.DefaultRunTime, shortClock), "UNLIMITED", "n/a", 1)
	}},
	{'D', "Nodes", "NODES", func(n nodeSet) string { return strconv.Itoa(len(n.nodes)) }},
	{'N', "NodeList", "NODELIST", func(n nodeSet) string { return compressHosts(n.names()) }},
	{'C', "CPUsState", "CPUS(A/I/O/T)", func(n nodeSet) string { return tallyText(n.tally(true)) }},
	{'F', "NodeAIOT", "NODES(A/I/O/T)", func(n nodeSet) string { return tallyText(n.tally(false)) }},
	{'A', "NodeAI", "NODES(A/I)", func(n nodeSet) string {
		allocated, idle, _ := n.tally(false)
		return fmt.Sprintf("%d/%d", allocated, idle)
	}},
	{'n', "NodeHost", "HOSTNAMES", ofEach(func(node *model.NodeOccupancy) string { return node.Name })},
	{'T', "StateLong", "STATE", ofEach(nodeState)},
	{'t', "StateCompact", "STATE", ofEach(func(node *model.NodeOccupancy) string { return nodeStates[nodeState(node)] })},
	{'E', "Reason", "REASON", ofEach(nodeReason)},
	{'c', "CPUs", "CPUS", ofEach(func(node *model.NodeOccupancy) string { return strconv.Itoa(nodeCPUs(node)) })},
	{'m', "Memory", "MEMORY", ofEach(func(node *model.NodeOccupancy) string { return strconv.Itoa(node.Offered.MemoryMB) })},
	{0, "AllocMem", "ALLOCMEM", ofEach(func(node *model.NodeOccupancy) string { return strconv.Itoa(node.Used.MemoryMB) })},
	{'G', "Gres", "GRES", ofEach(func(node *model.NodeOccupancy) string { return orNull(gresText(node.Offered.Devices, "%s:%d", 1)) })},
	{0, "GresUsed", "GRES_USED", ofEach(usedGres)},
	{'z', "SocketCoreThread", "S:C:T", ofEach(func(node *model.NodeOccupancy) string { return strconv.Itoa(nodeCPUs(node)) + ":1:1" })},
	{'o', "NodeAddr", "NODE_ADDR", ofEach(func(node *model.NodeOccupancy) string { return node.Name })},
	{'s', "Size", "JOB_SIZE", always[nodeSet]("1-infinite")},
	{'r', "Root", "ROOT", always[nodeSet]("no")},
	{'h', "OverSubscribe", "OVERSUBSCRIBE", always[nodeSet]("NO")},
	{'g', "Groups", "GROUPS", always[nodeSet]("all")},
	{'d', "Disk", "TMP_DISK", always[nodeSet]("0")},
	{'w', "Weight", "WEIGHT", always[nodeSet]("1")},
	{'u', "User", "USER", always[nodeSet]("Unknown")},
	{'H', "TimeStamp", "TIMESTAMP", always[nodeSet]("Unknown")},
	{'f', "Features", "AVAIL_FEATURES", ofEach(func(node *model.NodeOccupancy) string { return orNull(node.Meta[featuresKey]) })},
	{'b', "features_act", "ACTIVE_FEATURES", ofEach(func(node *model.NodeOccupancy) string { return orNull(node.Meta[featuresKey]) })},
}

// usualNodeFormat has columns that are wide enough for the names.
func usualNodeFormat(given settings, partitions []*partition) string {
	partitionWidth, nodeWidth := len("PARTITION"), len("NODELIST ")
	for _, p := range partitions {
		partitionWidth = max(partitionWidth, len(p.Name)+1)
		for _, node := range p.nodes {
			nodeWidth = max(nodeWidth, len(node.Name))
		}
	}
	format := "%#P %.5a %.10l %.6D %.6t %N"
	switch {
	case given.has("list-reasons"):
		format = "%20E %9u %19H %N"
	case given.has("summarize"):
		format = "%#P %.5a %.10l %.16F %N"
	case given.has("Node") && given.has("long"):
		format = "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
	case given.has("Node"):
		format = "%#N %.6D %.#P %6t"
	case given.has("long"):
		format = "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
	}
	return strings.NewReplacer("#P", strconv.Itoa(partitionWidth)+"P", "#N", strconv.Itoa(nodeWidth)+"N").Replace(format)
}

// nodeSelection returns the test for --nodes, --states and --list-reasons.
func nodeSelection(given settings) (func(*model.NodeOccupancy) bool, error) {
	names, err := expandHosts(given["nodes"])
	var states []string
	for _, word := range given.list("states") {
		before := len(states)
		for long, short := range nodeStates {
			if word := strings.ToLower(word); word == long || word == short || word == "drain" && long == "draining" {
				states = append(states, long)
			}
		}
		if len(states) == before {
			return nil, fmt.Errorf("--states: %q is not a state that Caravan's nodes have", word)
		}
	}
	return func(node *model.NodeOccupancy) bool {
		return (len(names) == 0 || slices.Contains(names, node.Name)) && (len(states) == 0 || slices.Contains(states, nodeState(node))) &&
			(!given.has("dead") || node.Status != model.NodeReady) && (!given.has("responding") || node.Status == model.NodeReady) &&
			(!given.has("list-reasons") || nodeReason(node) != "none")
	}, err
}

func listNodes(ctx context.Context, s *session) error {
	given := layered(fromEnvironment(sinfoOptions, "SINFO_"), s.flags)
	if len(s.Args) > 0 {
		return fmt.Errorf("unexpected argument %q", s.Args[0])
	}
	partitions, err := s.partitions(ctx)
	if err != nil {
		return err
	}
	columns, formatErr := columnsOf(given, usualNodeFormat(given, partitions), nodeFields)
	picks, selectionErr := nodeSelection(given)
	if err := cmp.Or(formatErr, selectionErr); err != nil {
		return err
	}
	var lines []nodeSet
	lineOf, counted := map[string]int{}, map[[2]string]bool{}
	for _, p := range partitions {
		byPartition := !given.has("Node") && !given.has("list-reasons") && slices.ContainsFunc(columns, showsPartition)
		if byPartition && given.admits("partition", p.Name) && !slices.ContainsFunc(p.nodes, picks) {
			lines = append(lines, nodeSet{partition: p})
		}
		for _, node := range p.nodes {
			if !given.admits("partition", p.Name) || !picks(node) {
				continue
			}
			key := lineKey(columns, nodeSet{p, []*model.NodeOccupancy{node}}, given.has("Node"))
			if _, seen := lineOf[key]; !seen {
				lineOf[key] = len(lines)
				lines = append(lines, nodeSet{partition: p})
			}
			line := &lines[lineOf[key]]
			if !counted[[2]string{key, node.ID}] { // it may be in several partitions
				line.nodes = append(line.nodes, node)
				counted[[2]string{key, node.ID}] = true
			}
		}
	}
	if err := sortRows(lines, given.list("sort"), nodeFields); err != nil {
		return err
	}
	if given.has("long") && !given.has("noheader") {
		fmt.Fprintln(s.Stdout, time.Now().Format(time.ANSIC))
	}
	return printColumns(s.Stdout, columns, lines, !given.has("noheader"))
}

func showsPartition(c column[nodeSet]) bool { return c.letter == 'P' || c.letter == 'R' }

// lineKey is the same for nodes that share a line.
func lineKey(columns []column[nodeSet], one nodeSet, byNode bool) string {
	if byNode {
		return one.partition.Name + "\n" + one.nodes[0].ID
	}
	var values []string
	for _, c := range columns {
		if c.value != nil && !strings.Contains(summedFields, string(c.letter)) {
			values = append(values, c.value(one))
		}
	}
	return strings.Join(values, "\n")
}
