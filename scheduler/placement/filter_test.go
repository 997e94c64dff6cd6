package placement

import (
	"fmt"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

// shapeOf returns the shape of a job's one group of one GPU, after a change to both.
func (c *cluster) shapeOf(extra Extra, change func(*model.Job, *model.TaskGroup)) *Shape {
	job := request(gpuGroup("g", 1, 1, nil)).Job
	if change != nil {
		change(job, job.TaskGroups[0])
	}
	return c.view.Shape(job, job.TaskGroups[0], extra)
}

func TestEachFilterNamesItsReason(t *testing.T) {
	type job = model.Job
	type group = model.TaskGroup
	for want, test := range map[string]struct {
		job     func(*job, *group)
		node    func(*model.Node)
		binding bool
	}{
		"":                        {},
		"datacenter or node pool": {job: func(j *job, _ *group) { j.Datacenters = []string{"eu-*"} }, binding: true},
		"${meta.rack} = r9": {binding: true, job: func(_ *job, g *group) {
			g.Constraints = []*model.Constraint{{LTarget: "${meta.rack}", Operand: "=", RTarget: "r9"}}
		}},
		MissingDrivers:             {job: func(_ *job, g *group) { g.Tasks[0].Driver = "docker" }},
		`missing network "bridge"`: {job: func(_ *job, g *group) { g.Networks = []*model.Network{{Mode: "bridge"}} }},
		missingVolumes: {job: func(_ *job, g *group) {
			g.Volumes = map[string]*model.VolumeRequest{"v": {Type: "host", Source: "data"}}
		}},
		MissingDevices: {node: func(n *model.Node) { n.NodeResources.Devices = nil }},
		"taint " + model.Taint{Key: "own", Effect: model.NoSchedule}.String(): {
			node: func(n *model.Node) { n.Taints = []model.Taint{{Key: "own", Effect: model.NoSchedule}} },
		},
	} {
		c := newCluster("b/r/n:1")
		if test.node != nil {
			c.edit("n", test.node)
		}
		shape, n := c.shapeOf(Extra{}, test.job), c.view.Node("n")
		if got := shape.UnschedulableReason(n); got != want || shape.Suits(n) == test.binding {
			t.Errorf("reason = %q, want %q; members may stay: %t", got, want, shape.Suits(n))
		}
	}
}

func TestAFilterFollowsTheTableThatItReads(t *testing.T) {
	c := newCluster("b/r/n1:1", "b/r/n2:1") // of one class
	feasible := func(yieldsAt int) string {
		shape := c.shapeOf(Extra{YieldsAt: yieldsAt}, nil)
		return fmt.Sprint(shape.Feasible(c.view.Node("n1")), shape.Feasible(c.view.Node("n2")))
	}
	unconcerned, before := c.shapeOf(Extra{}, nil), c.view.Tables().Version()
	got := []string{feasible(10)}
	c.view.SetKept(map[string]int{"n1": 50})
	got = append(got, feasible(10), feasible(50), feasible(0))
	if want := "[true true false true true true true true]"; fmt.Sprint(got) != want {
		t.Errorf("feasible = %v, want %v", got, want)
	}
	if c.view.Tables().Version() == before || c.shapeOf(Extra{}, nil) != unconcerned {
		t.Error("the change must move the version, and spare the shapes that do not read the table")
	}
}

func TestOnlyStoredChangesFreeANode(t *testing.T) {
	c := newCluster("b/r/n1:1", "b/r/n2:1")
	running, shape := c.run("n2", 1, 50), c.shapeOf(Extra{}, nil)
	freed := func(since uint64) (names string) {
		c.view.Freed().Find(since, func(n *Node) bool {
			names += fmt.Sprint(n.Name, c.view.MightFit(shape, n, NoReach))
			return false
		})
		return names
	}
	since := c.view.Freed().Version()
	c.view.Remove(running)
	c.view.EndCycle()
	if got := freed(since); got != "" {
		t.Errorf("a supposition freed %s", got)
	}
	c.view.SetAlloc(running, nil)
	if got := freed(since); got != "n2true" {
		t.Errorf("an allocation's end freed %q, want n2 with room", got)
	}
}

func TestAMisfitIsJudgedByEmptyNodes(t *testing.T) {
	c := newCluster("b/r/small:2", "b/r/large:4")
	c.run("large", 4, 50)
	misfit := func(gpus int) *Misfit {
		return c.shapeOf(Extra{}, func(_ *model.Job, g *model.TaskGroup) { g.Tasks[0].Resources.Devices[0].Count = &gpus }).Misfit()
	}
	if m := misfit(4); m != nil {
		t.Errorf("4 GPUs only wait for room, but the misfit is %+v", m)
	}
	if m := misfit(8); m == nil || fmt.Sprint(m.Largest) != "[{gpu 8 4}]" {
		t.Errorf("the misfit of 8 GPUs is %+v, want the large node's 4", m)
	}
}

func TestALargeNodeThatMayRecoverIsNoMisfit(t *testing.T) {
	sickDriver := func(n *model.Node) { n.Drivers = map[string]*model.DriverInfo{"docker": {Detected: true}} }
	for name, test := range map[string]struct {
		large func(*model.Node)
		want  string
	}{
		"poor health":       {large: func(n *model.Node) { n.ReportedHealth = []model.ResourceHealth{{State: model.HealthAvoid}} }, want: "[]"},
		"unhealthy devices": {large: func(n *model.Node) { n.Health = []model.ResourceHealth{{Resource: "gpu", State: model.HealthAvoid}} }, want: "[]"},
		"a sick driver":     {large: sickDriver, want: "[]"},
		"no driver":         {large: func(n *model.Node) { n.Drivers = nil }, want: "[{gpu 8 4}]"},
		"a sick driver and a taint": {want: "[{gpu 8 4}]", large: func(n *model.Node) {
			sickDriver(n)
			n.Taints = []model.Taint{{Key: "own", Effect: model.NoSchedule}}
		}},
	} {
		c := newCluster("b/r/small:4", "b/r/large:8")
		for _, node := range []string{"small", "large"} {
			c.edit(node, func(n *model.Node) {
				n.Drivers = map[string]*model.DriverInfo{"docker": {Detected: true, Healthy: true}}
			})
		}
		c.edit("large", test.large)
		shape := c.shapeOf(Extra{}, func(_ *model.Job, g *model.TaskGroup) {
			g.Tasks[0].Driver = "docker"
			g.Tasks[0].Resources.Devices[0].Count = new(8)
		})
		if shape.Feasible(c.view.Node("large")) {
			t.Errorf("%s: the large node is feasible", name)
		}
		if got := fmt.Sprint(model.Value(shape.Misfit()).Largest); got != test.want {
			t.Errorf("%s: the largest node lacks %s, want %s", name, got, test.want)
		}
	}
}

func TestAVolumeHidesNoMisfit(t *testing.T) {
	shape := newCluster("b/r/n:4").shapeOf(Extra{}, func(_ *model.Job, g *model.TaskGroup) {
		g.Volumes = map[string]*model.VolumeRequest{"v": {Type: "csi", Source: "unknown"}}
		g.Tasks[0].Resources.Devices[0].Count = new(8)
	})
	if got := fmt.Sprint(model.Value(shape.Misfit()).Largest); got != "[{gpu 8 4}]" {
		t.Errorf("the largest node lacks %s, want 8 GPUs against its 4", got)
	}
}
