package slurm

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// job builds the job, with an ID that it has not had before.
func (s *submission) job() (*model.Job, error) {
	r := s.request
	r.GPUs, r.CPUs, r.MemoryMB = s.shape.gpus, s.shape.cpus, s.shape.memoryMB
	r.Env = map[string]string{"SLURMD_NODENAME": "${node.unique.name}", "NOMAD_UMASK": cmp.Or(cli.Umask(), "022")}
	if r.Array.Indexes != "" && s.shape.nodes > 1 {
		return nil, errors.New("--array with more than one node is not supported; submit a job for each index")
	}
	job, err := r.Job()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(s.setStart(job), s.setPriority(job), s.setDisk(job)); err != nil {
		return nil, err
	}
	job.Hold, job.Singleton = s.given.has("hold"), s.singleton
	job.Meta, job.Constraints = s.meta(), s.choice.constraints()

	task := job.TaskGroups[0].Tasks[0]
	task.Env = r.Env // without the variables for torchrun, which would be wrong for a step's tasks
	for _, name := range slices.Sorted(maps.Keys(s.shape.devices)) {
		task.Resources.Devices = append(task.Resources.Devices, &model.DeviceRequest{Name: name, Count: new(s.shape.devices[name])})
	}
	if s.whole != nil {
		task.Resources.Cores, task.Resources.CPU = 0, new(s.whole.mhz)
		job.Exclusive = true
	}
	if s.shape.nodes > 1 {
		s.addOtherNodes(job)
	}
	if r.Script == nil {
		runInBash(task, s.relay()+holdForClient, false)
		return job, nil
	}
	task.Identity = &model.WorkloadIdentity{File: true, Steps: true} // for srun
	prologue, err := s.prologue(job)
	runInBash(task, prologue, true)
	return job, err
}

func (s *submission) setStart(job *model.Job) error {
	if !s.given.has("begin") {
		return nil
	}
	at, err := parseTime(s.given["begin"], time.Now(), true)
	job.StartAt = at.UTC().Format(time.RFC3339)
	return about("begin", err)
}

// usualNice is that of a --nice without a value.
const usualNice = "100"

// setPriority takes one from the usual priority for each digit of --nice. That keeps the order of
// magnitudes, and stays short of the gap of 10 at which other jobs would evict this one.
func (s *submission) setPriority(job *model.Job) error {
	if !s.given.has("nice") {
		return nil
	}
	nice, err := parseCount(cmp.Or(s.given["nice"], usualNice))
	switch {
	case err != nil:
		return about("nice", err)
	case nice > 0 && job.PriorityClass != "":
		return errors.New("--nice cannot be used with --qos, which decides the job's priority")
	case nice > 0:
		job.Priority = model.DefaultPriority - len(strconv.Itoa(nice))
	}
	return nil
}

// usualDiskMB is what every job is given. --tmp asks for at least its size.
const usualDiskMB = 300

func (s *submission) setDisk(job *model.Job) error {
	megabytes, err := parseMemory(cmp.Or(s.given["tmp"], "0"))
	if megabytes > 0 {
		job.TaskGroups[0].EphemeralDisk = &model.EphemeralDisk{SizeMB: new(max(megabytes, usualDiskMB))}
	}
	return about("tmp", err)
}

// addOtherNodes makes the job a gang, whose other members only hold their nodes for steps.
func (s *submission) addOtherNodes(job *model.Job) {
	job.Gang = &model.Gang{Helpers: []string{othersGroup}, RetryLimit: new(0), FailureGrace: new(time.Duration(0)), RetryPause: new(time.Duration(0))}
	job.Constraints = append(job.Constraints, &model.Constraint{Operand: model.OpDistinctHosts, RTarget: "true"})
	first := job.TaskGroups[0]
	first.RestartPolicy, first.ReschedulePolicy = nil, nil // a gang recovers as one

	others, holder := *first, *first.Tasks[0]
	holder.Templates = nil
	runInBash(&holder, s.relay()+holdForScript, false)
	others.Name, others.Count, others.Tasks = othersGroup, new(s.shape.nodes-1), []*model.Task{&holder}
	job.TaskGroups = append(job.TaskGroups, &others)
}

func (s *submission) meta() map[string]string {
	meta := map[string]string{
		metaTasks: strconv.Itoa(s.shape.tasks), metaCPUs: strconv.Itoa(s.shape.cpus), metaCPUsPerTask: s.given["cpus-per-task"],
		metaCommand: s.command, metaWorkDir: s.request.Dir, metaComment: s.given["comment"], metaWCKey: s.given["wckey"],
		metaFeatures: s.given["constraint"], metaNodelist: s.given["nodelist"], metaExclude: s.given["exclude"], metaReservation: s.given["reservation"],
	}
	if s.given.has("nice") {
		meta[metaNice] = cmp.Or(s.given["nice"], usualNice)
	}
	if s.given.has("no-requeue") {
		meta[metaNoRequeue] = "1"
	}
	if s.request.Script != nil {
		meta[metaStdout], meta[metaStderr] = s.outputs()
		meta[metaStdin] = s.input()
	}
	maps.DeleteFunc(meta, func(_, value string) bool { return value == "" })
	return meta
}
