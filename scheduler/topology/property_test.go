package topology

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

var testLevels = []string{"block", "rack", model.HostLevel}

// cluster is a tree's input, kept plain so that tests can check answers against it.
type cluster struct {
	paths [][]string
	free  []int
	room  *Room
}

func newCluster(nodes, racks, racksPerBlock int, rng *rand.Rand) *cluster {
	c := &cluster{free: make([]int, nodes)}
	var leaves []Leaf
	for node := range nodes {
		rack := rng.IntN(racks)
		c.paths = append(c.paths, []string{fmt.Sprint("b", rack/racksPerBlock), fmt.Sprint("r", rack%racksPerBlock), fmt.Sprint("n", node)})
		leaves = append(leaves, Leaf{node, c.paths[node]})
	}
	c.room = NewRoom(NewTree(testLevels, leaves))
	return c
}

func (c *cluster) set(node, free int) {
	c.free[node] = free
	c.room.Set(node, free)
}

func (c *cluster) domain(node int, level string) string {
	return strings.Join(c.paths[node][:slices.Index(testLevels, level)+1], "/")
}

// holds counts, the slow way, how many members fit on some nodes in these slices.
func (c *cluster) holds(nodes []int, layers []*model.TopologySlice) (members int) {
	if len(layers) == 0 {
		for _, node := range nodes {
			members += c.free[node]
		}
		return members
	}
	for _, domain := range c.split(nodes, layers[0].Level) {
		members += c.holds(domain, layers[1:]) / layers[0].Size * layers[0].Size
	}
	return members
}

func (c *cluster) split(nodes []int, level string) map[string][]int {
	domains := map[string][]int{}
	for _, node := range nodes {
		domains[c.domain(node, level)] = append(domains[c.domain(node, level)], node)
	}
	return domains
}

// check verifies the package's invariants for nodes, of which added are new.
func (c *cluster) check(request *model.TopologyRequest, nodes, added []int) error {
	free := slices.Clone(c.free)
	for _, node := range added {
		free[node]--
		if free[node] < 0 {
			return fmt.Errorf("node %d is overfilled", node)
		}
	}
	if len(c.split(nodes, request.Required)) > 1 {
		return errors.New("members span several required domains")
	}
	for _, layer := range request.Slices {
		for slice := range slices.Chunk(nodes, layer.Size) {
			if len(c.split(slice, layer.Level)) > 1 {
				return fmt.Errorf("slice %v spans several of level %s", slice, layer.Level)
			}
		}
	}
	return nil
}

func randomRequest(rng *rand.Rand) (request *model.TopologyRequest, count int) {
	request = &model.TopologyRequest{}
	level := rng.IntN(len(testLevels))
	switch rng.IntN(3) {
	case 0:
		request.Required = testLevels[level]
	case 1:
		request.Preferred = testLevels[level]
	}
	count = 1
	for _, name := range slices.Backward(testLevels[level:]) {
		if rng.IntN(3) == 0 {
			count *= 1 + rng.IntN(3)
			request.Slices = slices.Insert(request.Slices, 0, &model.TopologySlice{Level: name, Size: count})
		}
	}
	return request, count * (1 + rng.IntN(8))
}

func TestPlacementsKeepTheInvariants(t *testing.T) {
	mended := 0
	for seed := range uint64(3000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c := newCluster(1+rng.IntN(20), 6, 3, rng)
		for range 2 * len(c.free) {
			c.set(rng.IntN(len(c.free)), rng.IntN(7))
		}
		request, count := randomRequest(rng)
		possible := false
		for _, domain := range c.split(c.room.tree.Nodes(), request.Required) {
			possible = possible || c.holds(domain, request.Slices) >= count
		}
		nodes, err := c.room.Place(request, count)
		if (err == nil) != possible {
			t.Fatalf("seed %d: error %v, but possible = %v", seed, err, possible)
		}
		if err != nil {
			continue
		}
		inOrder := slices.IsSortedFunc(nodes, func(a, b int) int { return slices.Compare(c.paths[a], c.paths[b]) })
		if err := c.check(request, nodes, nodes); err != nil || len(nodes) != count || !inOrder {
			t.Fatalf("seed %d: placed %d members on %v: %v", seed, count, nodes, err)
		}
		if c.failAndMend(t, seed, request, nodes, nodes[rng.IntN(count)], rng.IntN(len(c.free))) {
			mended++
		}
	}
	if mended < 300 {
		t.Errorf("only %d placements were mended, too few to show anything", mended)
	}
}

func (c *cluster) failAndMend(t *testing.T, seed uint64, request *model.TopologyRequest, nodes []int, failed ...int) bool {
	for rank, node := range nodes {
		c.set(node, max(0, c.free[node]-1))
		if slices.Contains(failed, node) {
			nodes[rank] = Nowhere
			c.set(node, 0)
		}
	}
	before := fmt.Sprint(c.room.members)
	mended, err := c.room.Replace(request, nodes, nil)
	if fmt.Sprint(c.room.members) != before {
		t.Fatalf("seed %d: Replace changed the room", seed)
	}
	if err != nil {
		return false
	}
	var added []int
	for rank, node := range mended {
		if nodes[rank] == Nowhere {
			added = append(added, node)
		} else if node != nodes[rank] {
			t.Fatalf("seed %d: the survivor of rank %d moved", seed, rank)
		}
	}
	if err := c.check(request, mended, added); err != nil {
		t.Fatalf("seed %d: mended %v as %v: %v", seed, nodes, mended, err)
	}
	return true
}

func TestALeaderIsPlacedWheneverItCanBe(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		c := newCluster(1+rng.IntN(12), 4, 2, rng)
		costs := make([]int, len(c.free))
		for node := range c.free {
			c.set(node, rng.IntN(5))
			costs[node] = rng.IntN(5)
		}
		request, _ := randomRequest(rng)
		request.Slices = nil
		workers, possible := rng.IntN(10), false
		for _, domain := range c.split(c.room.tree.Nodes(), request.Required) {
			for _, node := range domain {
				possible = possible || costs[node] <= c.free[node] && c.holds(domain, nil)-costs[node] >= workers
			}
		}
		leader, nodes, err := c.room.PlaceWithLeader(request, workers, func(node int) (int, bool) {
			return c.free[node] - costs[node], costs[node] <= c.free[node]
		})
		if (err == nil) != possible {
			t.Fatalf("seed %d: error %v, but possible = %v", seed, err, possible)
		}
		if err != nil {
			continue
		}
		taken := append(slices.Repeat([]int{leader}, costs[leader]), nodes...)
		if err := c.check(request, append(nodes, leader), taken); err != nil || len(nodes) != workers {
			t.Fatalf("seed %d: leader on %d and %d workers on %v: %v", seed, leader, workers, nodes, err)
		}
	}
}

func TestSumsFollowChanges(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	c := newCluster(50, 8, 3, rng)
	for range 500 {
		c.set(rng.IntN(50), rng.IntN(9))
	}
	fresh := NewRoom(c.room.tree)
	for node, free := range c.free {
		fresh.Set(node, free)
	}
	if !reflect.DeepEqual(fresh.members, c.room.members) || fresh.members[0][0] != c.holds(c.room.tree.Nodes(), nil) {
		t.Errorf("sums after changes = %v, want %v", c.room.members, fresh.members)
	}
}

// BenchmarkPlace chooses nodes for 1,024 members among 10,000 half-full nodes.
// Each round first counts every node afresh, as for a shape not seen before.
func BenchmarkPlace(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 3))
	c := newCluster(10_000, 320, 32, rng)
	for node := range c.free {
		c.free[node] = rng.IntN(9)
	}
	for _, bench := range []struct {
		name    string
		request model.TopologyRequest
	}{
		{"required", model.TopologyRequest{Required: "block"}},
		{"preferred", model.TopologyRequest{Preferred: "rack"}},
		{"unconstrained", model.TopologyRequest{Unconstrained: true}},
		{"slices", model.TopologyRequest{Required: "block", Slices: []*model.TopologySlice{{Level: "rack", Size: 32}, {Level: "host", Size: 4}}}},
	} {
		b.Run(bench.name, func(b *testing.B) {
			for b.Loop() {
				room := NewRoom(c.room.tree)
				for node, free := range c.free {
					room.Set(node, free)
				}
				if _, err := room.Place(&bench.request, 1024); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
