package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// The keys of a job's meta, which keep what only Slurm's commands have a use for.
const (
	metaTasks       = "slurm_tasks"
	metaCPUs        = "slurm_cpus" // on each node
	metaCPUsPerTask = "slurm_cpus_per_task"
	metaCommand     = "slurm_command"
	metaWorkDir     = "slurm_work_dir"
	metaStdout      = "slurm_stdout"
	metaStderr      = "slurm_stderr"
	metaComment     = "slurm_comment"
	metaWCKey       = "slurm_wckey"
	metaFeatures    = "slurm_features"
	metaStdin       = "slurm_stdin"
	metaNodelist    = "slurm_nodelist"
	metaExclude     = "slurm_exclude"
	metaReservation = "slurm_reservation"
	metaNice        = "slurm_nice"
	metaNoRequeue   = "slurm_no_requeue"
)

// othersGroup holds a job's nodes after the first. The script runs on the first alone.
const othersGroup = "others"

// submission turns options into a job.
type submission struct {
	*session
	given settings
	// request has the script and its arguments, unless the job is only an allocation.
	request submit.Request
	// command is shown as what the job runs.
	command string

	client    *api.Client
	partition string
	choice    nodeChoice
	shape     shape
	singleton bool
	// whole is set for --exclusive.
	whole *room
	// warning is the signal of --signal, and the pattern of the pid files of those that get it.
	warning struct{ signal, pidFiles string }
}

// submit registers the job, and returns its ID and number. The client is then in its namespace.
func (s *submission) submit(ctx context.Context) (id string, number uint64, err error) {
	s.request.Namespace = cmp.Or(s.given["account"], s.API.CurrentNamespace())
	if s.request.Namespace == model.AllNamespaces {
		return "", 0, errors.New("a job is in one account; name it with --account")
	}
	s.client = s.API.InNamespace(s.request.Namespace)
	if err := s.readOptions(ctx); err != nil {
		return "", 0, err
	}
	id, number, err = s.register(ctx)
	if errors.Is(err, api.ErrInvalid) && s.spread(ctx) {
		id, number, err = s.register(ctx)
	}
	return id, number, err
}

func (s *submission) readOptions(ctx context.Context) (err error) {
	if s.given.has("verbose") {
		for _, name := range slices.Sorted(maps.Keys(s.given)) {
			s.notef("%-20s: %s", name, cmp.Or(s.given[name], "set"))
		}
	}
	if err := cmp.Or(checkValues(s.given), s.readRequest(), s.readPartition(ctx)); err != nil {
		return err
	}
	s.request.PriorityClass = priorityClassOf(ctx, s.client, s.given["qos"])
	s.choice, err = nodeChoiceOf(ctx, s.client, s.given)
	if err != nil {
		return err
	}
	s.shape, err = shapeOf(s.given, max(s.choice.named, 1))
	if err != nil {
		return err
	}
	if s.choice.named > 0 && s.shape.nodes > s.choice.named {
		return errors.New("--nodelist with fewer names than the job has nodes is not supported; name them all")
	}
	if err := cmp.Or(s.readWarning(), s.readMail()); err != nil {
		return err
	}
	if err := s.readDependencies(ctx); err != nil {
		return fmt.Errorf("--dependency: %w", err)
	}
	return cmp.Or(s.checkChoice(ctx), s.sizeByNodes(ctx))
}

// priorityClassOf returns the class that a QOS names. The usual QOS needs no class of its name.
func priorityClassOf(ctx context.Context, client *api.Client, qos string) string {
	if qos != usualQOS {
		return qos
	}
	if _, err := client.PriorityClass(qos).Get(ctx); errors.Is(err, api.ErrNotFound) {
		return ""
	}
	return qos
}

// withoutBrackets lets an array be given as squeue shows it, such as [0-9%2].
var withoutBrackets = strings.NewReplacer("[", "", "]", "")

// readRequest reads the options that "nomad submit" has too.
func (s *submission) readRequest() error {
	r := &s.request
	r.Name = cmp.Or(s.given["job-name"], r.Name)
	var dirErr, timeErr, arrayErr error
	r.Dir, dirErr = filepath.Abs(s.given["chdir"])
	if s.given.has("time") {
		r.TimeLimit, timeErr = parseLimit(s.given["time"])
	}
	if s.given.has("array") {
		r.Array, arrayErr = submit.ParseArray(withoutBrackets.Replace(s.given["array"]))
	}
	return cmp.Or(dirErr, about("time", timeErr), about("array", arrayErr))
}

func (s *submission) readPartition(ctx context.Context) (err error) {
	switch name := s.given["partition"]; {
	case strings.Contains(name, ","):
		return errors.New("--partition: a list is not supported; name one, or give one queue a flavor for each kind of node")
	case name == "" || name == noPartition: // sinfo shows that name where there is no queue
		s.partition, err = defaultQueue(ctx, s.client)
	default:
		s.partition, s.request.Queue = name, name
	}
	return err
}

// checkChoice refuses a job that too few nodes suit. The server would let it wait for more to join.
func (s *submission) checkChoice(ctx context.Context) error {
	if len(s.choice.constraints()) == 0 {
		return nil
	}
	rooms, err := roomsFor(ctx, s.client, s.partition, s.choice, "")
	if err == nil && len(rooms) < s.shape.nodes {
		return fmt.Errorf("%w: the job needs %d nodes, and %d of the partition have those names and features", errNoSuchNodes, s.shape.nodes, len(rooms))
	}
	return err
}

// sizeByNodes settles --exclusive and --mem=0, which ask for as much as a node has.
func (s *submission) sizeByNodes(ctx context.Context) error {
	exclusive := s.given.has("exclusive")
	if !exclusive && s.shape.memoryMB > 0 {
		return nil
	}
	if exclusive && !slices.ContainsFunc(memoryOptions, s.given.has) {
		s.shape.memoryMB = 0
	}
	rooms, err := roomsFor(ctx, s.client, s.partition, s.choice, s.shape.gpus.Model)
	if err != nil {
		return err
	}
	whole, err := wholeNode(rooms, s.shape)
	s.shape.memoryMB = cmp.Or(s.shape.memoryMB, whole.memoryMB)
	if exclusive {
		s.whole, s.shape.cpus, s.shape.gpus.Count = &whole, whole.cpus, whole.gpus
	}
	if exclusive && err == nil && (s.given.has("mem-per-cpu") || s.given.has("mem-per-gpu")) { // for each that the job now has
		err = s.shape.readMemory(s.given)
		s.shape.memoryMB = min(cmp.Or(s.shape.memoryMB, whole.memoryMB), whole.memoryMB)
	}
	return err
}

// spread finds the fewest nodes for a job that is too large for the least that it allows: one, or the start of its range.
// It reports whether that changed the shape.
func (s *submission) spread(ctx context.Context) bool {
	_, rangeEnd, isRange := strings.Cut(s.given["nodes"], "-")
	isFixed := !isRange && (s.given.has("nodes") || s.shape.nodes > 1)
	if isFixed || s.whole != nil || s.request.Array.Indexes != "" {
		return false
	}
	rooms, _ := roomsFor(ctx, s.client, s.partition, s.choice, s.shape.gpus.Model) // without them, the refusal stands
	least, most := s.shape.nodes, len(rooms)
	if isRange {
		allowed, _ := parseCount(rangeEnd) // layoutOf has checked it
		most = min(most, allowed)
	}
	open := maps.Clone(s.given)
	delete(open, "nodes")
	for nodes := least; nodes <= most; nodes++ {
		wider, err := shapeOf(open, nodes)
		if err != nil || wider.nodes != nodes || wider.memoryMB == 0 {
			continue
		}
		if fitting := slices.DeleteFunc(slices.Clone(rooms), func(r room) bool { return !r.holds(wider) }); len(fitting) >= nodes {
			s.shape = wider
			return nodes > least
		}
	}
	return false
}

// usualWarning is how long before the limit a --signal without a time comes.
const usualWarning = 60

// readWarning reads --signal=[B:]SIGNAL[@SECONDS].
func (s *submission) readWarning() error {
	if !s.given.has("signal") {
		return nil
	}
	text, toScript := strings.CutPrefix(strings.ToUpper(s.given["signal"]), "B:")
	name, lead, timed := strings.Cut(text, "@")
	signal, err := signalName(name)
	seconds := usualWarning
	if timed && err == nil {
		seconds, err = parseCount(lead)
	}
	if err != nil {
		return fmt.Errorf("--signal: %w", err)
	}
	before := time.Duration(seconds) * time.Second
	if limit := s.request.TimeLimit; limit > 0 {
		before = min(before, limit-time.Second)
	}
	s.request.Warning = &model.Warning{Signal: warningSignal, Before: max(before, time.Second)}
	s.warning.signal, s.warning.pidFiles = signal, "step.*"
	if toScript {
		s.warning.pidFiles = "script"
	}
	return nil
}

var mailEvents = map[string][]model.NotifyEvent{
	"NONE": nil, "BEGIN": {model.NotifyStart}, "END": {model.NotifyEnd}, "FAIL": {model.NotifyFailure},
	"REQUEUE": {model.NotifyEviction}, "ALL": model.NotifyEvents,
}

func (s *submission) readMail() error {
	var events []model.NotifyEvent
	for _, kind := range s.given.list("mail-type") {
		more, known := mailEvents[strings.ToUpper(kind)]
		if !known {
			return fmt.Errorf("--mail-type=%s is not supported; use BEGIN, END, FAIL, REQUEUE, ALL or NONE", kind)
		}
		events = append(events, more...)
	}
	slices.Sort(events)
	if len(events) > 0 {
		s.request.Notify = []*model.Notify{{On: slices.Compact(events), To: s.given["mail-user"]}}
	}
	return nil
}
