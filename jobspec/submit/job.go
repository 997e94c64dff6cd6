package submit

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

// Job returns the job that carries out the request. It has no defaults yet, and the server validates it.
// Register it with EnforceIndex, so that it can never replace another.
func (r *Request) Job() (*model.Job, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	task, err := r.task()
	if err != nil {
		return nil, err
	}
	group := r.group(task)
	name := cmp.Or(r.Name, path.Base(cmp.Or(r.Command, model.Value(r.Script).Name, "script")))
	job := &model.Job{
		ID: cmp.Or(r.ID, FreshID(name)), Name: name, Namespace: r.Namespace, Type: model.JobBatch,
		Queue: r.Queue, PriorityClass: r.PriorityClass, After: r.After, Notify: r.Notify,
		SecretEnv: r.SecretEnv, TaskGroups: []*model.TaskGroup{group},
	}
	switch {
	case r.Nodes > 1:
		r.makeGang(job)
	case r.Array.Indexes != "":
		err = r.makeArray(group)
	}
	return job, err
}

const maxIDPrefix = 32

var notInIDs = regexp.MustCompile(`[^a-zA-Z0-9_]+`)

// FreshID returns an ID such as "train-5f3a9c1e07" for the name "train.sh". It is safe in a file's name.
func FreshID(name string) string {
	prefix := notInIDs.ReplaceAllString(strings.TrimSuffix(name, path.Ext(name)), "-")
	prefix = strings.Trim(prefix[:min(len(prefix), maxIDPrefix)], "-")
	var random [5]byte
	_, _ = rand.Read(random[:]) // never fails
	return cmp.Or(prefix, "job") + "-" + hex.EncodeToString(random[:])
}

// retryWindow is the interval within which retries are counted: in effect the job's whole life.
const retryWindow = 10 * 365 * 24 * time.Hour

func (r *Request) group(task *model.Task) *model.TaskGroup {
	group := &model.TaskGroup{
		Name: GroupName, Tasks: []*model.Task{task}, RequeueAtLimit: r.Requeue,
		// Neither policy applies to a member that is evicted or loses its node. That one always runs again.
		RestartPolicy:    &model.RestartPolicy{Attempts: new(0)},
		ReschedulePolicy: &model.ReschedulePolicy{Attempts: new(r.Retries)},
	}
	if r.Retries > 0 {
		group.ReschedulePolicy.Interval = new(retryWindow)
	}
	if r.TimeLimit > 0 {
		group.MaxRunDuration = new(r.TimeLimit)
	}
	return group
}

func (r *Request) makeArray(group *model.TaskGroup) error {
	indexes, err := indexset.Parse(r.Array.Indexes)
	if err != nil {
		return fmt.Errorf("the array's indexes: %w", err)
	}
	group.Indexes = r.Array.Indexes
	group.Parallelism = new(cmp.Or(r.Array.Parallelism, indexes.Len()))
	return nil
}

// imagePullTime is how long a gang's members may take to start when each has an image to pull.
const imagePullTime = 30 * time.Minute

func (r *Request) makeGang(job *model.Job) {
	group := job.TaskGroups[0]
	job.Gang = &model.Gang{RetryLimit: new(r.Retries)}
	if r.Image != "" {
		job.Gang.WarmupGrace = new(imagePullTime)
	}
	group.Count = new(r.Nodes)
	group.Constraints = []*model.Constraint{{Operand: model.OpDistinctHosts, RTarget: "true"}}
	group.RestartPolicy, group.ReschedulePolicy = nil, nil // a gang recovers as one

	// torchrun takes each of its flags from a variable PET_<FLAG>. Lightning and DeepSpeed read the others.
	env := map[string]string{
		"PET_NNODES": "${NOMAD_WORLD_SIZE}", "PET_NODE_RANK": "${NOMAD_RANK}",
		"PET_MASTER_ADDR": "${NOMAD_LEADER_ADDR}", "PET_MASTER_PORT": "${NOMAD_LEADER_PORT}",
		"NODE_RANK": "${NOMAD_RANK}", "MASTER_ADDR": "${NOMAD_LEADER_ADDR}", "MASTER_PORT": "${NOMAD_LEADER_PORT}",
	}
	task := group.Tasks[0]
	maps.Copy(env, task.Env)
	task.Env = env
}

func (r *Request) task() (*model.Task, error) {
	task := &model.Task{
		Name: TaskName, Driver: model.HostDriver, Resources: r.resources(),
		Env: r.env(), KillSignal: "SIGTERM", KillTimeout: new(killTimeout), Warning: r.Warning, Terminal: r.Terminal,
	}
	words := []string{Literal(r.Command)}
	if r.Script != nil {
		file, err := r.Script.template()
		if err != nil {
			return nil, err
		}
		task.Templates = []*model.Template{file}
		words = scriptCommand(file, r.Image != "")
	}
	for _, arg := range r.Args {
		words = append(words, Literal(arg))
	}
	if r.Image == "" {
		task.Config = r.hostConfig(words)
	} else {
		task.Driver, task.Config = "docker", r.dockerConfig(words)
	}
	return task, nil
}

// env returns the variables that show in the job, or nil.
func (r *Request) env() map[string]string {
	env := map[string]string{}
	if r.GPUs.Count > 1 {
		env["PET_NPROC_PER_NODE"] = strconv.Itoa(r.GPUs.Count)
	}
	if r.Umask != "" {
		env["NOMAD_UMASK"] = r.Umask
	}
	maps.Copy(env, r.Env)
	if len(env) == 0 {
		return nil
	}
	return env
}

func (r *Request) hostConfig(words []string) map[string]any {
	config := map[string]any{"command": words[0]}
	if len(words) > 1 {
		config["args"] = list(words[1:])
	}
	for key, value := range map[string]string{"work_dir": Literal(r.Dir), "stdout": r.Stdout, "stderr": r.Stderr} {
		if value != "" {
			config[key] = value
		}
	}
	return config
}

func (r *Request) dockerConfig(words []string) map[string]any {
	// A shell in the container opens the files, so that the account's rights apply and not the daemon's.
	if r.Stderr != "" {
		words = append([]string{"/bin/sh", "-c", `exec "$@" 2>>"$0"`, r.Stderr}, words...)
	}
	if r.Stdout != "" {
		words = append([]string{"/bin/sh", "-c", `exec "$@" >>"$0"`, r.Stdout}, words...)
	}
	config := map[string]any{
		"image": r.Image, "command": words[0],
		"init":         true,   // or the script would be process 1, which ignores signals that it does not handle
		"network_mode": "host", // as without an image: ranks and notebooks listen on ports of their own choosing
	}
	if len(words) > 1 {
		config["args"] = list(words[1:])
	}
	if r.Dir != "" {
		config["owner_dir"], config["work_dir"] = Literal(r.Dir), Literal(r.Dir)
	}
	return config
}

// list gives words the type that they have in a parsed job.
func list(words []string) []any {
	items := make([]any, len(words))
	for i, word := range words {
		items[i] = word
	}
	return items
}

func (r *Request) resources() *model.Resources {
	resources := &model.Resources{Cores: r.CPUs, MemoryMB: new(cmp.Or(r.MemoryMB, DefaultMemoryMB))}
	if r.CPUs == 0 {
		resources.CPU = new(DefaultCPUShares)
	}
	if r.GPUs.Count > 0 {
		resources.Devices = []*model.DeviceRequest{r.GPUs.request()}
	}
	return resources
}

func (g GPUs) request() *model.DeviceRequest {
	request := &model.DeviceRequest{Name: model.DeviceTypeGPU, Count: new(g.Count)}
	switch {
	case strings.Contains(g.Model, "/"):
		request.Name = g.Model
	case g.Model != "":
		// No digit may follow, or "a10" would take an A100.
		pattern := "(?i)" + regexp.QuoteMeta(g.Model) + "([^0-9]|$)"
		request.Constraints = []*model.Constraint{{LTarget: "${device.model}", Operand: model.OpRegexp, RTarget: pattern}}
	}
	return request
}
