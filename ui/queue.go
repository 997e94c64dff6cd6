package ui

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// branch is one line of the cohort tree: a cohort, or a queue.
type branch struct {
	Name   string
	Depth  int
	Queue  *model.QueueStatus // or nil
	Share  model.Share
	Quotas []quota
	// Devices is how many a queue's jobs hold, whether or not its quota counts them.
	Devices int
}

// quota is the use of one resource, and the part of it that others are using.
type quota struct {
	model.ResourceStatus
	Lent int64
}

func newBranch(name string, depth int, share model.Share, resources []model.ResourceStatus) branch {
	b := branch{Name: name, Depth: depth, Share: share}
	for _, r := range resources {
		b.Quotas = append(b.Quotas, quota{ResourceStatus: r})
	}
	return b
}

// branches flattens the tree, each cohort before what it holds.
func branches(roots []*model.CohortStatus) (all []branch) {
	var walk func(c *model.CohortStatus, self branch)
	walk = func(c *model.CohortStatus, self branch) {
		depth := 0
		if c.Name != "" {
			all, depth = append(all, self), self.Depth+1
		}
		var children []branch
		for _, q := range c.Queues {
			children = append(children, newBranch(q.Name, depth, q.Share, q.Resources))
			children[len(children)-1].Queue = q
		}
		for _, sub := range c.Cohorts {
			children = append(children, newBranch(sub.Name, depth, sub.Share, sub.Resources))
		}
		for _, whole := range self.Quotas {
			shareOutLoans(whole, children)
		}
		all = append(all, children[:len(c.Queues)]...)
		for i, sub := range c.Cohorts {
			walk(sub, children[len(c.Queues)+i])
		}
	}
	for _, root := range roots {
		walk(root, newBranch(root.Name, 0, root.Share, root.Resources))
	}
	return all
}

// shareOutLoans says who lends what a cohort's children borrow. The scheduler pools
// idle quota and names no lender, so each is charged in proportion to what it has idle.
func shareOutLoans(whole quota, children []branch) {
	var lenders []*quota
	wanted, own, idle := whole.Lent-whole.Borrowed, whole.Nominal, int64(0)
	for _, child := range children {
		if i := slices.IndexFunc(child.Quotas, func(q quota) bool { return q.Flavor == whole.Flavor && q.Resource == whole.Resource }); i >= 0 {
			q := &child.Quotas[i]
			lenders, wanted, own, idle = append(lenders, q), wanted+q.Borrowed, own-q.lendable(q.Nominal), idle+q.idle()
		}
	}
	// Each takes its part of what is left, so that rounding loses nothing.
	supply := idle + max(own, 0)
	for _, q := range lenders {
		if wanted > 0 && q.idle() > 0 {
			q.Lent = min(q.idle(), int64(math.Round(float64(wanted)*float64(q.idle())/float64(supply))))
			wanted, supply = wanted-q.Lent, supply-q.idle()
		}
	}
}

func (q quota) lendable(n int64) int64 { return min(n, *cmp.Or(q.LendingLimit, &n)) }
func (q quota) idle() int64            { return q.lendable(max(q.Nominal-q.Used, 0)) }

// Bar spans the nominal quota, and whatever is borrowed beyond it.
func (q quota) Bar() bar {
	b := bar{Total: float64(max(q.Nominal, q.Used))}
	b.add("used", "used", float64(q.Used-q.Borrowed))
	b.add("borrowed", "borrowed", float64(q.Borrowed))
	b.add("lent", "lent", float64(q.Lent))
	return b
}

// FairShare is the dominant share, divided by the weight.
func (b branch) FairShare() string {
	if b.Share.Weighted == math.MaxInt64 {
		return "∞"
	}
	return fmt.Sprint(float64(b.Share.Weighted)/10, "%")
}

// Standing says whether a queue admits.
func (b branch) Standing() string {
	switch {
	case b.Queue.Active && len(b.StoppedLocalQueues()) == len(b.Queue.LocalQueues) && len(b.Queue.LocalQueues) > 0:
		return "on hold"
	case b.Queue.Active && len(b.StoppedLocalQueues()) > 0:
		return "partly on hold"
	case b.Queue.Active:
		return "active"
	case b.Queue.Reason == model.InactiveStopped:
		return "on hold"
	}
	return "inactive"
}

// StoppedLocalQueues returns the ways into a queue that admit nothing.
func (b branch) StoppedLocalQueues() []model.LocalQueueStatus {
	return slices.DeleteFunc(slices.Clone(b.Queue.LocalQueues), func(l model.LocalQueueStatus) bool { return l.StopPolicy == model.StopNone })
}

// deviceHolder is a line that follows a list of queues, for devices that none of them holds.
type deviceHolder struct {
	ID, Name string
	Devices  int
}

// heldOutside accounts for the held devices that the listed queues do not.
func heldOutside(listed []branch, holders dashboard.DeviceHolders) []deviceHolder {
	others := holders.HiddenQueues
	for _, devices := range holders.Queues {
		others += devices
	}
	for _, b := range listed {
		others -= b.Devices
	}
	lines := []deviceHolder{{"other-queues", "Other queues", others}, {"no-queue", "Jobs with no queue", holders.NoQueue}}
	return slices.DeleteFunc(lines, func(h deviceHolder) bool { return h.Devices == 0 })
}

const shownEvictions = 10

type queuesPage struct {
	*visit
	Tree      []branch
	Elsewhere []deviceHolder
	Evicted   dashboard.Survey[*dashboard.EvictionRow]
}

func loadQueues(v *visit) (queuesPage, error) {
	page, f := queuesPage{visit: v}, &fetches{visit: v}
	var nodes dashboard.NodeSurvey
	fetch(f, &nodes, surveyNodes(v.api).With("limit", 1))
	fetch(f, &page.Evicted, surveyEvictions(v.everywhere()).With("queue", v.arg("queue")).With("sort", "age").With("limit", shownEvictions))
	tree, err := v.api.QueueTree().Get(v.ctx)
	err = cmp.Or(err, f.Wait())
	page.Tree = branches(tree)
	for i, b := range page.Tree {
		if b.Queue != nil {
			page.Tree[i].Devices = nodes.DeviceHolders.Queues[b.Name]
		}
	}
	page.Elsewhere = heldOutside(page.Tree, nodes.DeviceHolders)
	return page, err
}

func listQueues(v *visit) (any, error) { return loadQueues(v) }

type queuePage struct {
	queuesPage
	Branch  branch
	Queue   *model.Queue
	Line    table[model.PendingWorkload]
	Holders table[*model.Workload]
}

// loadLine fetches one page of a queue's line. The API gives only its head, of at most [dashboard.MaxSurveyRows].
func loadLine(v *visit, queue *model.QueueStatus) (table[model.PendingWorkload], error) {
	line := newTable[model.PendingWorkload](v, "")
	line.pageParam = "line"
	end := min(line.offset()+line.perPage, dashboard.MaxSurveyRows)
	head, err := v.api.PendingWorkloads(queue.Name, end).Get(v.ctx)
	line.Rows, line.Total = head[min(line.offset(), len(head)):], len(head)
	if len(head) == end {
		line.Total = min(max(queue.Pending, end), dashboard.MaxSurveyRows)
	}
	if err == nil && line.offset() == 0 && len(head) > 0 {
		line.Rows[0].ExpectedStart, err = v.expectedStart(head[0])
	}
	return line, err
}

// expectedStart returns when the first job of a line starts at the latest, or zero. The line itself
// has that time only in a backfill queue, and the job's explanation has it in any.
func (v *visit) expectedStart(first model.PendingWorkload) (time.Time, error) {
	if first.JobID == "" { // it is another team's
		return first.ExpectedStart, nil
	}
	why, err := optional(v.api.InNamespace(first.Namespace).Why(first.JobID).Get(v.ctx))
	if why == nil {
		return first.ExpectedStart, err
	}
	return why.Start(), nil
}

func showQueue(v *visit) (_ any, err error) {
	var page queuePage
	name := v.arg("queue")
	if page.Queue, err = v.api.Queue(name).Get(v.ctx); err != nil {
		return nil, err
	}
	if page.queuesPage, err = loadQueues(v); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(page.Tree, func(b branch) bool { return b.Queue != nil && b.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("the scheduler does not know queue %q yet", name)
	}
	page.Branch = page.Tree[i]
	if page.Line, err = loadLine(v, page.Branch.Queue); err != nil {
		return nil, err
	}
	page.Holders = newTable[*model.Workload](v, "age")
	holders := narrow(page.Holders, surveyWorkloads(v.everywhere())).With("queue", name).With("standing", "reserved,admitted,evicting")
	page.Holders.Survey, err = optional(holders.Get(v.ctx))
	return page, err
}

func changeQueue(v *visit) (string, error) {
	policy, known := map[string]model.StopPolicy{"hold": model.StopHold, "resume": model.StopNone}[v.arg("verb")]
	if !known {
		return "", v.noSuchAction()
	}
	_, err := v.api.StopQueue(v.ctx, model.KindQueue, v.arg("queue"), policy)
	return v.links.queue(v.arg("queue")), err
}
