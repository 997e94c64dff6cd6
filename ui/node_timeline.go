package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// Each node on the page is a request for its allocations, and each queue a question to the scheduler.
const (
	timelineNodes, timelineQueues = 20, 8
	// lanesPerNode is how many bars a node has for its work, those that end soonest first.
	lanesPerNode = 8
	// allocsPerNode is how many of a node's allocations are read.
	allocsPerNode = 100
	// timelineReservations is how many get a row of their own, the earliest first. All show on their nodes.
	timelineReservations = 10
)

// timelineSteps are the choices for a quarter of the page's width. The first quarter is the past.
var timelineSteps = []string{"1h", "6h", "1d", "7d"}

type nodeTimelinePage struct {
	table[*dashboard.NodeRow]
	Steps []string
	Step  string
	Axis  []string
	now   time.Time
	step  time.Duration

	// Starts has the first job in each of the longest lines, of which there are Lines.
	Starts []*timelineRow
	Lines  int
	// Reservations are the first of AllReservations.
	Reservations    []*timelineRow
	AllReservations int
	Nodes           []*timelineRow
}

// timelineRow is a node, a queue or a reservation, with a lane for each of its bars.
type timelineRow struct {
	ID, Name, Link string
	Standing       dashboard.Standing
	Lanes          []lane
	// Note is about what has no bar.
	Note string
}

// lane is one bar. X and Width are in percent, and Width is zero if its time is off the page or not known.
type lane struct {
	Class, Name, Note, Link string
	X, Width                float64
}

// Late reports whether the lane's words must end at its bar, for lack of room after its start.
func (l lane) Late() bool { return l.X > 50 }

func showNodeTimeline(v *visit) (any, error) {
	page := &nodeTimelinePage{Steps: timelineSteps, Step: cmp.Or(v.Param("step"), "6h"), now: time.Now()}
	if !slices.Contains(timelineSteps, page.Step) {
		return nil, refusal(http.StatusBadRequest, "The step is one of %s, not %q.", strings.Join(timelineSteps, ", "), page.Step)
	}
	page.step, _ = timespan.Parse(page.Step) // it is one of ours
	page.Axis = []string{"−" + wholeUnits(page.step), "now", "+" + wholeUnits(page.step), "+" + wholeUnits(2*page.step)}
	page.table = newTable[*dashboard.NodeRow](v, "name")
	page.perPage = timelineNodes

	var reservations []*model.NodeReservation
	f := &fetches{visit: v}
	fetch(f, &reservations, v.api.NodeReservations())
	f.Go(page.loadStarts)
	nodes, err := narrow(page.table, surveyNodes(v.api)).Get(v.ctx)
	page.Survey = nodes.Survey
	for _, node := range page.Rows {
		row := &timelineRow{ID: node.ID, Name: node.Name, Link: v.links.client(node.ID), Standing: node.Standing}
		page.Nodes = append(page.Nodes, row)
		if node.Allocations > 0 {
			f.Go(func() error { return page.loadWork(row, node.Allocations) })
		}
	}
	if err = cmp.Or(err, f.Wait()); err != nil {
		return nil, err
	}
	page.addReservations(reservations)
	return page, nil
}

func wholeUnits(d time.Duration) string {
	if d%oneDay == 0 {
		return fmt.Sprint(int(d/oneDay), "d")
	}
	return fmt.Sprint(int(d.Hours()), "h")
}

// place gives a lane its bar. A zero end is none.
func (p *nodeTimelinePage) place(l lane, start, end time.Time) lane {
	at := func(t time.Time) float64 { return min(max(25+25*float64(t.Sub(p.now))/float64(p.step), 0), 100) }
	right := 100.0
	if end.IsZero() {
		l.Class += " endless"
	} else {
		right = at(end)
	}
	l.X = hundredths(at(start))
	if l.X < 100 {
		l.Width = hundredths(max(right-l.X, 0.4)) // so that a short one can be seen
	}
	return l
}

func (p *nodeTimelinePage) until(t time.Time) string { return timespan.Format(max(t.Sub(p.now), 0)) }

// nodeWork is the allocations that one job has on one node.
type nodeWork struct {
	job              *model.Job
	allocs, devices  int
	start, end       time.Time
	unlimited, going bool
}

func (p *nodeTimelinePage) loadWork(row *timelineRow, held int) error {
	const unfinished = `ClientStatus != "complete" and ClientStatus != "failed" and ClientStatus != "lost"`
	query := api.NewQuery[[]*model.Allocation](p.api, api.V1("node", row.ID, "allocations"))
	allocs, err := optional(query.Filter(unfinished).Page(allocsPerNode, "").Get(p.ctx))
	if err != nil {
		return err
	}
	works := p.workByJob(allocs)
	for _, work := range works {
		// A gang's limit counts from when it started as a whole, and a job may have one on all its runs together.
		if work.job.Gang == nil && work.job.MaxExecutionTime == 0 {
			continue
		}
		_, endsBy, err := p.runTimes(work.job.Namespace, work.job.ID)
		if err != nil {
			return err
		}
		if !endsBy.IsZero() && (work.unlimited || work.job.Gang != nil || endsBy.Before(work.end)) {
			work.end, work.unlimited = endsBy, false
		}
	}
	endOf := func(work *nodeWork) time.Time {
		if work.unlimited {
			return p.now.AddDate(100, 0, 0)
		}
		return work.end
	}
	slices.SortFunc(works, func(a, b *nodeWork) int { return cmp.Or(endOf(a).Compare(endOf(b)), a.job.Key().Compare(b.job.Key())) })
	for _, work := range works[:min(len(works), lanesPerNode)] {
		row.Lanes = append(row.Lanes, p.workLane(work))
		held -= work.allocs
	}
	if held > 0 {
		row.Note = count(held, "allocation") + " not shown"
	}
	return nil
}

func (p *nodeTimelinePage) workByJob(allocs []*model.Allocation) (works []*nodeWork) {
	byJob := map[model.JobKey]*nodeWork{}
	for _, a := range allocs {
		if a.Hold != nil { // it only waits for its room
			continue
		}
		start := p.now
		if a.StartTime != 0 {
			start = time.Unix(0, a.StartTime)
		}
		work := byJob[a.JobKey()]
		if work == nil {
			work = &nodeWork{job: a.Job, start: start}
			byJob[a.JobKey()] = work
			works = append(works, work)
		}
		work.allocs++
		work.devices += a.AllocatedResources.DeviceCount()
		work.going = work.going || dashboard.AllocStanding(a) == dashboard.Standing(model.ClientRunning)
		if start.Before(work.start) {
			work.start = start
		}
		if limit := a.Group().MaxRunDuration; limit == nil {
			work.unlimited = true
		} else if end := start.Add(*limit); end.After(work.end) {
			work.end = end
		}
	}
	return works
}

func (p *nodeTimelinePage) workLane(work *nodeWork) lane {
	l := lane{Class: "used", Name: work.job.Name, Link: p.links.job(work.job.Namespace, work.job.ID)}
	var notes []string
	if !work.going {
		l.Class, notes = "idle", append(notes, "not running")
	}
	if work.unlimited {
		work.end, notes = time.Time{}, append(notes, "no limit")
	} else {
		notes = append(notes, p.until(work.end)+" left")
	}
	if work.allocs > 1 {
		notes = append(notes, count(work.allocs, "allocation"))
	}
	if work.devices > 0 {
		notes = append(notes, count(work.devices, "device"))
	}
	if work.job.Owner != "" {
		notes = append(notes, work.job.Owner)
	}
	l.Note = strings.Join(notes, " · ")
	return p.place(l, work.start, work.end)
}

func (p *nodeTimelinePage) loadStarts() error {
	queues, err := optional(p.api.QueueStatuses().Get(p.ctx))
	if err != nil {
		return err
	}
	queues = slices.DeleteFunc(queues, func(q *model.QueueStatus) bool { return q.Pending == 0 })
	slices.SortStableFunc(queues, func(a, b *model.QueueStatus) int { return b.Pending - a.Pending })
	p.Lines = len(queues)
	f := &fetches{visit: p.visit}
	for _, queue := range queues[:min(len(queues), timelineQueues)] {
		row := &timelineRow{ID: queue.Name, Name: queue.Name, Link: p.links.queue(queue.Name)}
		if queue.Pending > 1 {
			row.Note = count(queue.Pending-1, "job") + " behind it"
		}
		p.Starts = append(p.Starts, row)
		f.Go(func() error { return p.loadStart(row) })
	}
	return f.Wait()
}

// loadStart draws the first job of a queue, from its expected start to the end of its time limit.
func (p *nodeTimelinePage) loadStart(row *timelineRow) error {
	line, err := optional(p.api.PendingWorkloads(row.ID, 1).Get(p.ctx))
	if len(line) == 0 {
		return err
	}
	first, l := line[0], lane{Class: "wait", Name: "Another team's job"}
	var progress []*model.JobProgress
	f := &fetches{visit: p.visit}
	if first.JobID != "" {
		l.Name, l.Link = first.JobID, p.links.job(first.Namespace, first.JobID)
		fetch(f, &progress, p.api.InNamespace(first.Namespace).JobProgress(api.ProgressFilter{JobID: first.JobID}))
	}
	start, err := p.expectedStart(first)
	if err = cmp.Or(err, f.Wait()); err != nil {
		return err
	}
	var limit time.Duration
	for _, job := range progress {
		l.Name, limit = job.Name, job.TimeLimit
	}
	if start.IsZero() {
		l.X, l.Note = 25, "start unknown"
		row.Lanes = []lane{l}
		return nil
	}
	var end time.Time
	if limit > 0 {
		end = start.Add(limit)
	}
	l.Note = "starts within " + p.until(start)
	row.Lanes = []lane{p.place(l, start, end)}
	return nil
}

func (p *nodeTimelinePage) addReservations(reservations []*model.NodeReservation) {
	slices.SortStableFunc(reservations, func(a, b *model.NodeReservation) int { return a.Start.Compare(b.Start) })
	p.AllReservations = len(reservations)
	for i, r := range reservations {
		l := lane{Class: "reserved", Name: r.Name, Note: "in " + p.until(r.Start) + ", for " + timespan.Format(r.End.Sub(r.Start))}
		if r.Active(p.now) {
			l.Note = p.until(r.End) + " left"
		}
		l.Note += " · " + cmp.Or(strings.Join(r.Users, ", "), "maintenance")
		l = p.place(l, r.Start, r.End)
		if i < timelineReservations {
			note := strings.TrimSuffix(count(len(r.NodeIDs), "client")+": "+r.Description, ": ")
			p.Reservations = append(p.Reservations, &timelineRow{ID: r.Name, Name: r.Name, Lanes: []lane{l}, Note: note})
		}
		for _, node := range p.Nodes {
			if r.Has(node.ID) {
				node.Lanes = append(node.Lanes, l)
			}
		}
	}
}
