package slurm

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// show is "scontrol show". As in Slurm, "job=7" is "job 7", and a word may be in the plural.
func (s *session) show(ctx context.Context, args []string) error {
	kind, attached, _ := strings.Cut(args[0], "=")
	names := strings.Trim(strings.Join(append([]string{attached}, args[1:]...), ","), ",")
	switch strings.TrimSuffix(strings.ToLower(kind), "s") {
	case "job", "jobid":
		return s.showJobs(ctx, names)
	case "step":
		return s.showSteps(ctx, names)
	case "config":
		return s.showConfig()
	case "node", "nodename":
		return s.showNodes(ctx, names)
	case "partition", "partitionname", "part":
		return s.showPartitions(ctx, names)
	case "reservation", "re":
		return s.showReservations(ctx, names)
	case "hostname":
		hosts, err := expandHosts(cmp.Or(names, os.Getenv("SLURM_JOB_NODELIST")))
		if err == nil && len(hosts) == 0 {
			s.notef("error: host list is empty") // and, as in Slurm, no failure
		}
		for _, host := range hosts {
			s.Printf("%s", host)
		}
		return err
	case "hostlist", "hostlistsorted":
		hosts, err := readHosts(names)
		if strings.EqualFold(kind, "hostlistsorted") {
			slices.SortFunc(hosts, compareHosts)
		}
		if err == nil {
			s.Printf("%s", compressHosts(hosts))
		}
		return err
	}
	return fmt.Errorf("showing %q is not supported; use job, step, node, partition, reservation, config, hostnames or hostlist", kind)
}

// showConfig prints those of Slurm's settings that tools ask about, and that have a meaning here.
func (s *session) showConfig() error {
	for _, setting := range [][2]string{
		{"DefMemPerCPU", strconv.Itoa(defaultMemoryPerCPU)}, {"KillWait", fmt.Sprintf("%d sec", int(killWait.Seconds()))},
		{"MinJobAge", fmt.Sprintf("%d sec", int(recentlyEnded.Seconds()))}, {"MpiDefault", "none"}, {"SLURM_VERSION", dialect},
	} {
		s.Printf("%-23s = %s", setting[0], setting[1])
	}
	return nil
}

// printRecord prints lines of Key=Value words.
func (s *session) printRecord(lines ...string) error {
	between, after := "\n   ", "\n\n"
	if s.flags.has("oneliner") {
		between, after = " ", "\n"
	}
	for i, line := range lines {
		lines[i] = printable(line)
	}
	_, err := io.WriteString(s.Stdout, strings.Join(lines, between)+after)
	return err
}

// file returns the path of a batch job's output, by the key of its pattern.
func (r row) file(key string) string {
	if r.job.Meta[key] == "" {
		return ""
	}
	env := map[string]string{
		"SLURM_JOB_ID": strconv.FormatUint(r.number(), 10), "SLURM_ARRAY_JOB_ID": strconv.FormatUint(r.job.Number, 10),
		"SLURM_JOB_NAME": r.job.Name, "SLURM_JOB_USER": r.user(), "SLURMD_NODENAME": cmp.Or(r.first().NodeName, "%N"),
	}
	if r.indexes.Len() == 1 {
		env["SLURM_ARRAY_TASK_ID"] = r.indexText()
	}
	name, _ := expandPattern(r.job.Meta[key], env) // it was checked at submission
	return inFolder(r.job.Meta[metaWorkDir], name)
}

func (s *session) showJobs(ctx context.Context, names string) error {
	var words []string
	if names != "" {
		words = []string{names}
	}
	rows, err := s.listRows(ctx, words, api.ProgressFilter{Unfinished: names == ""})
	switch {
	case err != nil:
		return err
	case len(rows) == 0 && names != "":
		return errInvalidJob
	case len(rows) == 0:
		s.Printf("No jobs in the system")
	}
	for _, r := range rows {
		if err := s.printRecord(describeJob(r)...); err != nil {
			return err
		}
	}
	return nil
}

func describeJob(r row) []string {
	job, array := r.job, ""
	if job.Indexes != "" {
		array = fmt.Sprintf(" ArrayJobId=%d ArrayTaskId=%s", job.Number, r.indexText())
		if job.Parallelism < r.all.Len() {
			array += " ArrayTaskThrottle=" + strconv.Itoa(job.Parallelism)
		}
	}
	owner, isBatch := r.account(), 0
	if job.Meta[metaStdout] != "" {
		isBatch = 1
	}
	return []string{
		fmt.Sprintf("JobId=%d%s JobName=%s", r.number(), array, job.Name),
		fmt.Sprintf("UserId=%s(%s) GroupId=%s(%s) CaravanID=%s", r.user(), owner.uid, owner.group, owner.gid, job.ID),
		fmt.Sprintf("Priority=%d Nice=%s Account=%s QOS=%s WCKey=%s", job.Priority, cmp.Or(job.Meta[metaNice], "0"), job.Namespace, r.qos(), orNull(job.Meta[metaWCKey])),
		fmt.Sprintf("JobState=%s Reason=%s Dependency=%s", r.state, r.reason(), r.dependencies()),
		fmt.Sprintf("Requeue=%s Restarts=%d BatchFlag=%d ExitCode=%s", r.requeue(), r.restarts, isBatch, r.exitCode()),
		fmt.Sprintf("RunTime=%s TimeLimit=%s", clock(r.elapsed()), limitText(job.TimeLimit, clock)),
		fmt.Sprintf("SubmitTime=%s EligibleTime=%s", timeText(job.SubmittedAt, "Unknown"), timeText(r.eligible(), "Unknown")),
		fmt.Sprintf("StartTime=%s EndTime=%s", timeText(r.start(), "Unknown"), timeText(r.expectedEnd(), "Unknown")),
		"Partition=" + partitionName(job.Queue),
		fmt.Sprintf("ReqNodeList=%s ExcNodeList=%s", orNull(job.Meta[metaNodelist]), orNull(job.Meta[metaExclude])),
		"NodeList=" + compressHosts(r.nodeNames()),
		"BatchHost=" + orNull(r.first().NodeName),
		fmt.Sprintf("NumNodes=%d NumCPUs=%d NumTasks=%s CPUs/Task=%s",
			r.nodes(), r.cpus(), cmp.Or(job.Meta[metaTasks], strconv.Itoa(r.members())), cmp.Or(job.Meta[metaCPUsPerTask], "1")),
		"TRES=" + r.tres(),
		fmt.Sprintf("MinCPUsNode=%d MinMemoryNode=%s Features=%s", r.cpus()/max(r.members(), 1), memoryText(job.MemoryMB), orNull(job.Meta[metaFeatures])),
		fmt.Sprintf("OverSubscribe=%s Reservation=%s TresPerNode=%s", r.oversubscribe(), orNull(job.Meta[metaReservation]), r.gres()),
		"Command=" + orNull(job.Meta[metaCommand]),
		"WorkDir=" + orNull(job.Meta[metaWorkDir]),
		"Comment=" + orNull(job.Meta[metaComment]),
		"StdErr=" + r.file(metaStderr),
		"StdIn=" + r.file(metaStdin),
		"StdOut=" + r.file(metaStdout),
	}
}

func (s *session) showNodes(ctx context.Context, list string) error {
	names, namesErr := expandHosts(list)
	nodes, nodesErr := s.API.NodeOccupancy().Get(ctx)
	if err := cmp.Or(namesErr, nodesErr); err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(nodes, func(node *model.NodeOccupancy) bool { return node.Name == name }) {
			return fmt.Errorf("there is no node %q", name)
		}
	}
	tres := func(cpus int, amounts model.Amounts) string {
		return strings.TrimSuffix(fmt.Sprintf("cpu=%d,mem=%s,%s", cpus, memoryText(amounts.MemoryMB), gresText(amounts.Devices, "gres/%s=%d", 1)), ",")
	}
	for _, node := range nodes {
		if len(names) > 0 && !slices.Contains(names, node.Name) {
			continue
		}
		err := s.printRecord(
			"NodeName="+node.Name,
			fmt.Sprintf("CPUAlloc=%d CPUEfctv=%d CPUTot=%[2]d", usedCPUs(node), nodeCPUs(node)),
			"AvailableFeatures="+orNull(node.Meta[featuresKey]),
			"ActiveFeatures="+orNull(node.Meta[featuresKey]),
			"Gres="+orNull(gresText(node.Offered.Devices, "%s:%d", 1)),
			fmt.Sprintf("NodeAddr=%s NodeHostName=%[1]s", node.Name),
			fmt.Sprintf("RealMemory=%d AllocMem=%d", node.Offered.MemoryMB, node.Used.MemoryMB),
			"State="+strings.ToUpper(nodeState(node)),
			"Partitions="+partitionName(strings.Join(node.Queues, ",")),
			"CfgTRES="+tres(nodeCPUs(node), node.Offered),
			"AllocTRES="+tres(usedCPUs(node), node.Used),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) showPartitions(ctx context.Context, name string) error {
	partitions, err := s.partitions(ctx)
	partitions = slices.DeleteFunc(partitions, func(p *partition) bool { return name != "" && p.Name != name })
	if err == nil && len(partitions) == 0 {
		return fmt.Errorf("there is no partition %q", name)
	}
	for _, p := range partitions {
		all := nodeSet{p, p.nodes}
		allocated, idle, other := all.tally(true)
		err = cmp.Or(err, s.printRecord(
			"PartitionName="+p.Name,
			fmt.Sprintf("AllowAccounts=%s Default=%s", strings.Replace(orNull(strings.Join(p.Namespaces, ",")), "*", "ALL", 1), map[bool]string{true: "YES", false: "NO"}[p.isDefault]),
			fmt.Sprintf("DefaultTime=%s MaxTime=%s", strings.Replace(limitText(p.DefaultRunTime, clock), "UNLIMITED", "NONE", 1), limitText(p.MaxRunTime, clock)),
			"Nodes="+orNull(compressHosts(all.names())),
			fmt.Sprintf("State=%s TotalCPUs=%d TotalNodes=%d", strings.ToUpper(p.availability()), allocated+idle+other, len(p.nodes)),
			"DefMemPerCPU="+strconv.Itoa(defaultMemoryPerCPU),
		))
	}
	return err
}

func (s *session) showReservations(ctx context.Context, name string) error {
	all, err := s.API.NodeReservations().Get(ctx)
	all = slices.DeleteFunc(all, func(r *model.NodeReservation) bool { return name != "" && r.Name != name })
	if err == nil && len(all) == 0 && name != "" {
		return fmt.Errorf("there is no reservation %q", name)
	}
	for _, r := range all {
		err = cmp.Or(err, s.printRecord(
			fmt.Sprintf("ReservationName=%s StartTime=%s EndTime=%s Duration=%s", r.Name, timeText(r.Start, ""), timeText(r.End, ""), clock(r.End.Sub(r.Start))),
			fmt.Sprintf("Nodes=%s NodeCnt=%d", compressHosts(slices.Sorted(slices.Values(r.NodeNames))), len(r.NodeNames)),
			"Users="+orNull(strings.Join(r.Users, ",")),
		))
	}
	return err
}
