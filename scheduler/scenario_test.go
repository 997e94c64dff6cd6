package scheduler_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

// TestScenarios runs the stories under testdata; -rewrite regenerates their output.
// Each command is a key of [commands]. After it the cluster settles, and the
// output tells what happened. With "frozen" the nodes stand still meanwhile, and
// with "unscheduled" the leader does too.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &story{Cluster: simulate.New(1), behaviours: map[string]simulate.Outcome{}}
		s.Behaviour = func(a *model.Allocation) simulate.Outcome {
			if outcome, ok := s.behaviours[fmt.Sprint(a.JobID, a.Job.Version)]; ok {
				return outcome
			}
			return simulate.Runs
		}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.t, s.TestData = t, d
			since, said := s.Store.Subscribe(), commands[d.Cmd](s)
			var err error
			switch {
			case d.HasArg("unscheduled"):
			case d.HasArg("frozen"):
				_, err = s.Lead()
			default:
				_, err = s.Settle()
				err = cmp.Or(err, s.CheckAtRest())
			}
			err = errors.Join(err, s.Check())
			if err != nil {
				d.Fatalf(t, "%v", err)
			}
			return said + simulate.Narrate(&since)
		})
	})
}

type story struct {
	*simulate.Cluster
	*datadriven.TestData
	t          *testing.T
	behaviours map[string]simulate.Outcome
}

var commands = map[string]func(*story) string{
	"node":   (*story).node,
	"volume": (*story).volume,
	"detach": func(s *story) string {
		return s.do(state.DetachVolume{Namespace: model.DefaultNamespace, ID: s.text("volume", ""), NodeID: s.text("node", "")})
	},
	"submit": func(s *story) string { return refusal(s.Submit(s.job())) },
	"stop":   func(s *story) string { return s.do(state.StopJob{Job: s.key(), Purge: s.HasArg("purge")}) },
	"scale": func(s *story) string {
		return s.do(state.ScaleJob{Job: s.key(), Group: "g", Event: model.ScalingEvent{Count: new(s.number("count", 0))}})
	},
	"evaluate": func(s *story) string {
		return s.do(state.EvaluateJob{Job: s.key(), ForceReschedule: s.HasArg("force")})
	},
	"stop-members": func(s *story) string {
		indexes, err := indexset.Parse(s.text("indexes", ""))
		return refusal(err) + s.do(state.StopMembers{Job: s.key(), Indexes: indexes})
	},
	"promote": func(s *story) string { return s.do(state.PromoteDeployment{ID: s.record().DeploymentID}) },
	"pause":   func(s *story) string { return s.do(state.PauseDeployment{ID: s.record().DeploymentID, Pause: true}) },
	"resume":  func(s *story) string { return s.do(state.PauseDeployment{ID: s.record().DeploymentID}) },
	"down": func(s *story) string {
		return s.do(state.SetNodeStatus{NodeIDs: s.list("node"), Status: model.NodeDown})
	},
	"up": func(s *story) string {
		return s.do(state.SetNodeStatus{NodeIDs: s.list("node"), Status: model.NodeReady})
	},
	"drain": func(s *story) string {
		return s.do(state.SetNodeDrain{NodeID: s.text("node", ""), Spec: &model.DrainSpec{Deadline: s.duration("deadline")}})
	},
	"cordon": func(s *story) string {
		return s.do(state.SetNodeEligibility{NodeID: s.text("node", ""), Eligibility: model.Ineligible})
	},
	"configure": func(s *story) string {
		config := model.DefaultSchedulerConfig()
		config.SchedulerAlgorithm, config.MemoryOversubscriptionEnabled = s.text("algorithm", model.AlgorithmBinpack), s.HasArg("oversubscribe")
		config.PreemptionConfig.ServiceSchedulerEnabled, config.PreemptionConfig.BatchSchedulerEnabled = s.HasArg("preempt"), s.HasArg("preempt")
		return s.do(state.SetSchedulerConfig{Config: config})
	},
	// behave says what nodes do with one version of a job from now on.
	"behave": func(s *story) string {
		s.behaviours[s.text("job", "")+s.text("version", "0")] = outcomes[s.text("as", "")]
		return ""
	},
	"report":     func(s *story) string { s.Report(s.alloc(), outcomes[s.text("as", "")]); return "" },
	"stop-alloc": func(s *story) string { return s.do(state.MigrateAllocs{IDs: []string{s.alloc().ID}}) },
	"advance":    func(s *story) string { return refusal(s.Advance(s.duration("by"))) },
	"settle":     func(*story) string { return "" },
	"collect":    func(s *story) string { s.Collect(); return "" },
	"restart":    func(s *story) string { return refusal(s.Restart()) },
	"status":     (*story).status,
	"why":        (*story).why,
	"plan":       (*story).plan,
	"pending":    (*story).pending,
}

var outcomes = map[string]simulate.Outcome{
	"hangs": simulate.Hangs, "starts": simulate.Starts, "runs": simulate.Runs, "ails": simulate.Ails,
	"succeeds": simulate.Succeeds, "fails": simulate.Fails,
}

func refusal(err error) string {
	if err == nil {
		return ""
	}
	return "refused: " + err.Error() + "\n"
}

func (s *story) do(command state.Command) string { return refusal(s.Do(command).Err) }

func (s *story) list(key string) []string {
	arg, _ := s.Arg(key)
	return arg.Vals
}

func (s *story) text(key, otherwise string) string {
	return cmp.Or(strings.Join(s.list(key), ","), otherwise)
}

func (s *story) number(key string, otherwise int) int {
	s.MaybeScanArgs(s.t, key, &otherwise)
	return otherwise
}

func (s *story) duration(key string) (d time.Duration) {
	s.MaybeScanArgs(s.t, key, &d)
	return d
}

func (s *story) key() model.JobKey {
	return model.JobKey{Namespace: model.DefaultNamespace, ID: s.text("job", "")}
}

func (s *story) record() *jobstate.Record { return state.Job(s.Store.Read(), s.key()) }

// node registers a node for each name. Devices are written as model:count:GiB.
func (s *story) node() (said string) {
	for _, name := range s.list("name") {
		node := simulate.NewNode(name, s.number("cpu", 4000), s.number("memory", 4000))
		node.Datacenter, node.NodePool = s.text("dc", "dc1"), s.text("pool", "")
		for _, pair := range s.list("meta") {
			key, value, _ := strings.Cut(pair, ":")
			node.Meta[key] = value
		}
		for core := range s.number("cores", 0) {
			node.NodeResources.CPU.TotalCores++
			node.NodeResources.CPU.ReservableCores = append(node.NodeResources.CPU.ReservableCores, uint16(core))
		}
		for _, device := range s.list("gpus") {
			parts := strings.Split(device, ":")
			count, _ := strconv.Atoi(parts[1])
			memory, _ := strconv.ParseInt(parts[2], 10, 64)
			simulate.AddDevices(node, "nvidia", "gpu", parts[0], count).Attributes = map[string]*model.Attribute{"memory": {Int: new(memory << 10), Unit: "MiB"}}
		}
		node.HostVolumes = map[string]*model.HostVolume{}
		for _, volume := range s.list("volumes") {
			node.HostVolumes[volume] = &model.HostVolume{Name: volume}
		}
		if s.HasArg("plugin") { // the CSI plugin "p", in a zone
			info := &model.CSINodeInfo{ID: name, MaxVolumes: int64(s.number("max-volumes", 0)), AccessibleTopology: zone(s.text("plugin", ""))}
			node.CSINodePlugins = map[string]*model.CSIInfo{"p": {Healthy: true, NodeInfo: info}}
		}
		if s.HasArg("controller") {
			node.CSIControllerPlugins = map[string]*model.CSIInfo{"p": {Healthy: true}}
		}
		if s.HasArg("taint") {
			node.Taints = []model.Taint{{Key: "special", Effect: model.TaintEffect(s.text("taint", ""))}}
		}
		said += s.do(state.RegisterNode{Node: node})
	}
	return said
}

func zone(name string) *model.CSITopology {
	return &model.CSITopology{Segments: map[string]string{"zone": name}}
}

// volume registers a CSI volume of the plugin "p" for each ID. "#1" in one stands for "[1]".
func (s *story) volume() (said string) {
	for _, id := range s.list("id") {
		if name, index, indexed := strings.Cut(id, "#"); indexed {
			id = name + "[" + index + "]"
		}
		v := &model.CSIVolume{Namespace: model.DefaultNamespace, ID: id, ExternalID: id, PluginID: "p", RequiresAttach: s.HasArg("attach")}
		for _, mode := range []string{model.SingleNodeWriter, model.MultiNodeSingleWriter, model.MultiNodeMultiWriter} {
			v.RequestedCapabilities = append(v.RequestedCapabilities, &model.CSICapability{AccessMode: mode, AttachmentMode: model.AttachFileSystem})
		}
		if s.HasArg("zone") {
			v.Topologies = []*model.CSITopology{zone(s.text("zone", ""))}
		}
		said += s.do(state.PutVolume{Volume: v})
	}
	return said
}

// job makes a job of one group and one task. Each input line starts with the
// block that it belongs in: job, group, task or resources. Semicolons end lines.
func (s *story) job() *model.Job {
	extra := map[string]string{}
	for line := range strings.Lines(s.Input) {
		block, text, _ := strings.Cut(line, ":")
		extra[block] += strings.NewReplacer(";", "\n", "{ ", "{\n", " }", "\n}").Replace(text) + "\n"
	}
	if s.HasArg("claim") {
		extra["group"] += fmt.Sprintf("volume \"v\" {\ntype = \"csi\"\nsource = %q\naccess_mode = %q\nattachment_mode = \"file-system\"\nread_only = %t\nper_alloc = %t\n}\n",
			s.text("claim", ""), s.text("mode", model.SingleNodeWriter), s.HasArg("read-only"), s.HasArg("per-alloc"))
	}
	cpu := fmt.Sprint("cpu = ", s.number("cpu", 1000))
	if strings.Contains(extra["resources"], "cores") {
		cpu = ""
	}
	text := fmt.Sprintf(`job %q {
		type = %q
		priority = %d
		%s
		group "g" {
			count = %d
			%s
			task "t" {
				driver = "exec"
				config { command = %q }
				%s
				resources {
					%s
					memory = %d
					%s
				}
			}
		}
	}`, s.key().ID, s.text("type", "service"), s.number("priority", 50), extra["job"], s.number("count", 1), extra["group"],
		s.text("command", "run"), extra["task"], cpu, s.number("memory", 1000), extra["resources"])
	job, err := jobspec.Parse(jobspec.Source{Path: "job.hcl", Text: []byte(text)})
	if err != nil {
		s.Fatalf(s.t, "%v", err)
	}
	job.Owner = s.text("user", "")
	return job
}

func (s *story) allocs() []*model.Allocation {
	return slices.SortedFunc(state.AllocsOfJob(s.Store.Read(), s.key()), func(a, b *model.Allocation) int {
		return cmp.Or(a.Index()-b.Index(), cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.NodeName, b.NodeName))
	})
}

// alloc returns the job's latest allocation that has reached its node, by index and perhaps node and group.
func (s *story) alloc() *model.Allocation {
	for _, a := range slices.Backward(s.allocs()) {
		if a.Hold == nil && a.Index() == s.number("index", 0) && a.NodeName == s.text("node", a.NodeName) && a.TaskGroup == s.text("group", a.TaskGroup) {
			return a
		}
	}
	s.Fatalf(s.t, "no such allocation")
	return nil
}

func (s *story) status() string {
	job := s.record()
	if job == nil {
		return "no such job\n"
	}
	said := fmt.Sprintf("%s v%d %s %+v\n", job.Status, job.Spec().Version, job.Result, job.Groups["g"])
	for _, a := range s.allocs() {
		if a.Ended() {
			continue
		}
		said += fmt.Sprintf("%s v%d on %s", a.Name, a.Job.Version, a.NodeName)
		for _, name := range slices.Sorted(maps.Keys(a.AllocatedResources.Tasks)) {
			task := a.AllocatedResources.Tasks[name]
			for _, devices := range task.Devices {
				said += fmt.Sprintf(" %s:%v", name, devices.DeviceIDs)
			}
			if task.CPU.ReservedCores != nil || task.Memory.MemoryMaxMB > 0 {
				said += fmt.Sprintf(" %+v %+v", task.CPU, task.Memory)
			}
		}
		said += "\n"
	}
	return said
}

func (s *story) why() (said string) {
	s.Consult(func(sched *scheduler.Scheduler, st state.Scheduling) {
		why := sched.Why(st, s.key(), s.Now)
		said = strings.Join(append([]string{why.Reason}, why.Details...), "\n") + "\n"
		if why.InLine > 0 {
			said += fmt.Sprintf("place %d of %d\n", why.Position, why.InLine)
		}
		for _, g := range why.Groups {
			said += fmt.Sprintf("%d nodes: ruled out %v, short of %v\n", g.Nodes.NodesEvaluated, g.Nodes.ConstraintFiltered, g.Nodes.DimensionExhausted)
			if g.ClosestNode != "" {
				said += fmt.Sprintf("closest %s %+v\nheld by %+v\n", g.ClosestNode, g.Shortfalls, g.Holders)
			}
		}
	})
	return said
}

func (s *story) plan() (said string) {
	job := s.job()
	jobspec.SetDefaults(job)
	s.Consult(func(sched *scheduler.Scheduler, st state.Scheduling) {
		fork := state.Fork(st.ReadTx)
		fork.Execute(state.Entry{Time: s.Now, Command: state.RegisterJob{Job: job}})
		preview := sched.Preview(state.Scheduling{ReadTx: fork.Read()}, job.Key(), s.Now)
		said = fmt.Sprintf("%+v, %d groups unplaced\n", *preview.Changes["g"], len(preview.Unplaced))
	})
	return said
}

// pending lists the evaluations that wait for the scheduler.
func (s *story) pending() string {
	var lines []string
	for e := range state.Evals.All(s.Store.Read()) {
		if e.Open() {
			lines = append(lines, fmt.Sprintf("%s %s %s, priority %d\n", e.JobID, e.TriggeredBy, e.Status, e.Priority))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
