package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// defaultMemoryPerCPU is in MB.
const defaultMemoryPerCPU = 2000

// layout spreads tasks over nodes in blocks. The first nodes take one more if they do not divide evenly.
type layout struct{ nodes, tasks int }

func (l layout) tasksOn(node int) int {
	if node < l.tasks%l.nodes {
		return l.tasks/l.nodes + 1
	}
	return l.tasks / l.nodes
}

// String writes the tasks of each node as SLURM_TASKS_PER_NODE has them, such as "3,2(x2)".
func (l layout) String() string {
	fuller := l.tasks % l.nodes
	if fuller == 0 {
		return repeated(l.tasksOn(0), l.nodes)
	}
	return repeated(l.tasksOn(0), fuller) + "," + repeated(l.tasksOn(fuller), l.nodes-fuller)
}

func repeated(value, times int) string {
	if times == 1 {
		return strconv.Itoa(value)
	}
	return fmt.Sprintf("%d(x%d)", value, times)
}

// layoutOf reads --nodes, --ntasks and --ntasks-per-node. usualNodes applies if they leave the number open.
func layoutOf(given settings, usualNodes int) (layout, error) {
	least, most, isRange := strings.Cut(given["nodes"], "-") // of a range, the least is tried first
	nodes, nodesErr := 0, error(nil)
	if given.has("nodes") {
		nodes, nodesErr = settings{"nodes": least}.count("nodes")
	}
	if limit, err := parseCount(most); isRange && (err != nil || limit < nodes) {
		return layout{}, fmt.Errorf("--nodes: %q is not a number, or a range such as 2-4", given["nodes"])
	}
	tasks, tasksErr := given.count("ntasks")
	perNode, perNodeErr := given.count("ntasks-per-node")
	if err := cmp.Or(nodesErr, tasksErr, perNodeErr); err != nil {
		return layout{}, err
	}
	if nodes == 0 && tasks > 0 && perNode > 0 {
		nodes = divideUp(tasks, perNode)
	}
	nodes = cmp.Or(nodes, usualNodes)
	tasks = cmp.Or(tasks, nodes*max(perNode, 1))
	switch {
	case tasks > maxCount:
		return layout{}, fmt.Errorf("%d tasks are more than the limit of %d", tasks, maxCount)
	case perNode > 0 && tasks > nodes*perNode:
		return layout{}, fmt.Errorf("%d tasks do not fit %d nodes with --ntasks-per-node=%d", tasks, nodes, perNode)
	}
	return layout{nodes: min(nodes, tasks), tasks: tasks}, nil
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// shape is what a job asks of each of its nodes, which are all given the same.
type shape struct {
	layout
	cpus int
	// memoryMB is zero for all of a node's.
	memoryMB int
	gpus     submit.GPUs
	// devices has the generic resources other than GPUs.
	devices map[string]int
}

func shapeOf(given settings, usualNodes int) (s shape, err error) {
	s.layout, err = layoutOf(given, usualNodes)
	if err != nil {
		return s, err
	}
	for _, names := range rivals {
		if both := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !given.has(name) }); len(both) > 1 {
			return s, fmt.Errorf("--%s and --%s cannot be used together", both[0], both[1])
		}
	}
	if err := s.readDevices(given); err != nil {
		return s, err
	}
	if (given.has("cpus-per-gpu") || given.has("mem-per-gpu")) && s.gpus.Count == 0 {
		return s, errors.New("--cpus-per-gpu and --mem-per-gpu need a number of GPUs")
	}
	perTask, taskErr := given.count("cpus-per-task")
	perGPU, gpuErr := given.count("cpus-per-gpu")
	least, leastErr := given.count("mincpus")
	sharers := s.tasksOn(0)
	if given.has("overcommit") { // a node's tasks then share the CPUs of one
		sharers = 1
	}
	s.cpus = max(sharers*max(perTask, 1), perGPU*s.gpus.Count, least)
	if s.cpus > maxCount {
		return s, fmt.Errorf("%d CPUs are more than any node has", s.cpus)
	}
	return s, cmp.Or(taskErr, gpuErr, leastErr, s.readMemory(given))
}

func (s *shape) readMemory(given settings) error {
	s.memoryMB = defaultMemoryPerCPU * s.cpus
	for name, times := range map[string]int{"mem": 1, "mem-per-cpu": s.cpus, "mem-per-gpu": s.gpus.Count} {
		if given.has(name) {
			each, err := parseMemory(given[name])
			if err != nil {
				return fmt.Errorf("--%s: %w", name, err)
			}
			s.memoryMB = each * times
		}
	}
	return nil
}

// readDevices reads --gres and the three ways to count GPUs, which must agree.
func (s *shape) readDevices(given settings) error {
	var asks []submit.GPUs
	s.devices = map[string]int{}
	for _, item := range given.list("gres") {
		name, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(item, "gres:"), "gres/"), ":")
		ask, err := parseDevices(rest)
		switch {
		case err != nil:
			return fmt.Errorf("--gres: %w", err)
		case strings.EqualFold(name, "none"):
		case name == "gpu":
			asks = append(asks, ask)
		case ask.Model != "":
			return fmt.Errorf("--gres: only GPUs have types; name the device as vendor/%s/model", name)
		case ask.Count > 0:
			s.devices[name] = ask.Count
		}
	}
	for _, name := range []string{"gpus-per-node", "gpus-per-task", "gpus"} {
		if !given.has(name) {
			continue
		}
		ask, err := parseDevices(given[name])
		switch {
		case err != nil:
			return fmt.Errorf("--%s: %w", name, err)
		case name == "gpus-per-task":
			ask.Count *= s.tasksOn(0)
		case name == "gpus" && ask.Count%s.nodes != 0:
			return fmt.Errorf("--gpus=%d cannot be spread evenly over %d nodes; use --gpus-per-node", ask.Count, s.nodes)
		case name == "gpus":
			ask.Count /= s.nodes
		}
		asks = append(asks, ask)
	}
	for i, ask := range asks {
		if i > 0 && (ask.Count != s.gpus.Count || ask.Model != "" && s.gpus.Model != "" && ask.Model != s.gpus.Model) {
			return errors.New("the options ask for different GPUs on each node; a job has one kind, and one number")
		}
		s.gpus = submit.GPUs{Count: ask.Count, Model: cmp.Or(ask.Model, s.gpus.Model)}
	}
	return nil
}

// parseDevices reads "", "2", "a100" or "a100:2".
func parseDevices(text string) (submit.GPUs, error) {
	kind, number, both := strings.Cut(text, ":")
	if !both {
		kind, number = text, "1"
		if _, err := strconv.Atoi(text); err == nil {
			kind, number = "", text
		}
	}
	count, err := parseCount(number)
	return submit.GPUs{Model: kind, Count: count}, err
}
