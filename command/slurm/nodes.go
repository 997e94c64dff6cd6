package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// featuresKey is the key of a node's meta that lists its features, with commas between them.
const featuresKey = "features"

// nodeChoice is what the options say about which nodes a job may have.
type nodeChoice struct {
	// among is empty for any node.
	among, excluded []string
	// named counts the nodes of --nodelist.
	named int
	// features has a list for each term of --constraint, one of which a node must have.
	features [][]string
	labels   map[string]string
}

func readHosts(text string) ([]string, error) {
	if strings.Contains(text, "/") { // a file of names
		content, err := os.ReadFile(text)
		if err != nil {
			return nil, err
		}
		text = strings.TrimPrefix(string(content), "\uFEFF")
	}
	return expandHosts(text)
}

// namedHosts reads --nodelist or --nodefile.
func namedHosts(given settings) ([]string, error) {
	if !given.has("nodefile") {
		names, err := readHosts(given["nodelist"])
		return names, about("nodelist", err)
	}
	path, pathErr := filepath.Abs(given["nodefile"])
	names, err := readHosts(path)
	return names, about("nodefile", cmp.Or(pathErr, err))
}

func nodeChoiceOf(ctx context.Context, client *api.Client, given settings) (c nodeChoice, err error) {
	named, namedErr := namedHosts(given)
	excluded, excludedErr := readHosts(given["exclude"])
	if err := cmp.Or(namedErr, about("exclude", excludedErr)); err != nil {
		return c, err
	}
	c.among, c.excluded = slices.Compact(slices.Sorted(slices.Values(named))), excluded
	c.named = len(c.among)
	if given.has("reservation") {
		if err := c.keepToReservation(ctx, client, given["reservation"]); err != nil {
			return c, err
		}
	}
	return c, c.readConstraint(given["constraint"])
}

func (c *nodeChoice) keepToReservation(ctx context.Context, client *api.Client, name string) error {
	all, err := client.NodeReservations().Get(ctx)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(all, func(r *model.NodeReservation) bool { return r.Name == name })
	if at < 0 {
		return fmt.Errorf("--reservation: there is no reservation %q", name)
	}
	for _, node := range c.among {
		if !slices.Contains(all[at].NodeNames, node) {
			return fmt.Errorf("--nodelist: %s is not in the reservation %q", node, name)
		}
	}
	if len(c.among) == 0 {
		c.among = all[at].NodeNames
	}
	return nil
}

// readConstraint reads terms joined by &. A term is a feature, several joined by |, or a label as key=value.
func (c *nodeChoice) readConstraint(text string) error {
	c.labels = map[string]string{}
	terms := strings.FieldsFunc(text, func(r rune) bool { return r == '&' || r == ',' })
	for _, term := range terms {
		bare := term
		if strings.HasPrefix(term, "(") && strings.HasSuffix(term, ")") {
			bare = term[1 : len(term)-1]
		}
		key, value, isLabel := strings.Cut(bare, "=")
		if strings.ContainsAny(bare, "[]()*!${} ") || strings.Contains(bare, "|") && (isLabel || bare == term && len(terms) > 1) {
			return fmt.Errorf("--constraint: %q is not supported; write a, a&b, a|b, (a|b)&c or key=value", text)
		}
		if isLabel {
			c.labels[key] = value
		} else {
			c.features = append(c.features, strings.Split(bare, "|"))
		}
	}
	return nil
}

func (c *nodeChoice) constraints() (all []*model.Constraint) {
	const name = "${node.unique.name}"
	if len(c.among) > 0 {
		all = append(all, &model.Constraint{LTarget: name, Operand: model.OpSetContainsAny, RTarget: strings.Join(c.among, ",")})
	}
	for _, node := range c.excluded {
		all = append(all, &model.Constraint{LTarget: name, Operand: "!=", RTarget: node})
	}
	for _, either := range c.features {
		all = append(all, &model.Constraint{LTarget: "${meta." + featuresKey + "}", Operand: model.OpSetContainsAny, RTarget: strings.Join(either, ",")})
	}
	for key, value := range c.labels {
		all = append(all, &model.Constraint{LTarget: "${meta." + key + "}", Operand: "=", RTarget: value})
	}
	return all
}

// allows is the same as constraints, for the choices that are made before a job is submitted.
func (c *nodeChoice) allows(node *model.NodeOccupancy) bool {
	for key, value := range c.labels {
		if node.Meta[key] != value {
			return false
		}
	}
	has := strings.FieldsFunc(node.Meta[featuresKey], func(r rune) bool { return r == ',' || r == ' ' })
	for _, either := range c.features {
		if !slices.ContainsFunc(either, func(feature string) bool { return slices.Contains(has, feature) }) {
			return false
		}
	}
	return (len(c.among) == 0 || slices.Contains(c.among, node.Name)) && !slices.Contains(c.excluded, node.Name)
}

// room is what a node has for batch work when only its system jobs run.
type room struct{ totalMHz, mhz, cpus, memoryMB, gpus int }

// roomsFor returns the room of each node that a job may have.
func roomsFor(ctx context.Context, client *api.Client, partition string, choice nodeChoice, gpuModel string) ([]room, error) {
	nodes, err := client.NodeOccupancy().Get(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the sizes of the nodes: %w", err)
	}
	var rooms []room
	for _, node := range nodes {
		if !choice.allows(node) || partition != "" && !slices.Contains(node.Queues, partition) {
			continue
		}
		mhz := node.Offered.CPU - node.System.CPU
		rooms = append(rooms, room{
			totalMHz: node.TotalMHz, mhz: mhz, cpus: mhz / max(node.CoreMHz, 1), memoryMB: node.Offered.MemoryMB - node.System.MemoryMB,
			gpus: countGPUs(node.Offered.Devices, gpuModel) - countGPUs(node.System.Devices, gpuModel),
		})
	}
	return rooms, nil
}

// countGPUs counts those whose name has the model in it, which may be empty.
func countGPUs(devices map[string]int, gpuModel string) (count int) {
	for name, n := range devices {
		if slices.Contains(strings.Split(name, "/"), model.DeviceTypeGPU) && strings.Contains(strings.ToLower(name), strings.ToLower(gpuModel)) {
			count += n
		}
	}
	return count
}

func (r room) holds(s shape) bool {
	return r.cpus >= s.cpus && r.memoryMB >= s.memoryMB && r.gpus >= s.gpus.Count
}

var errNoSuchNodes = errors.New("Requested node configuration is not available") //nolint:staticcheck // tools look for Slurm's words

// wholeNode returns the smallest size of node of which enough hold the shape, and what all of that size have.
func wholeNode(rooms []room, s shape) (room, error) {
	least, count := map[int]room{}, map[int]int{}
	for _, r := range rooms {
		if !r.holds(s) {
			continue
		}
		if other, seen := least[r.totalMHz]; seen {
			r = room{r.totalMHz, min(r.mhz, other.mhz), min(r.cpus, other.cpus), min(r.memoryMB, other.memoryMB), min(r.gpus, other.gpus)}
		}
		least[r.totalMHz] = r
		count[r.totalMHz]++
	}
	var best room
	for size, r := range least {
		if count[size] >= s.nodes && (best.totalMHz == 0 || size < best.totalMHz) {
			best = r
		}
	}
	if best.totalMHz == 0 {
		return best, errNoSuchNodes
	}
	return best, nil
}

// defaultQueue returns the queue that takes the namespace's jobs which name none, or "" if there is none.
func defaultQueue(ctx context.Context, client *api.Client) (string, error) {
	local, err := client.LocalQueue(model.DefaultLocalQueue).Get(ctx)
	if errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrPermission) {
		return "", nil
	}
	return model.Value(local).Queue, err
}

// noPartition is shown for the jobs and nodes that are under no queue.
const noPartition = "default"

func partitionName(queue string) string { return cmp.Or(queue, noPartition) }
