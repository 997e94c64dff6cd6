package dispatch

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// refusalMemory is how long a refused offer rests before it is made again. Most
	// causes can pass: a token is replicated, or a queue applied.
	refusalMemory = 10 * time.Second
	// fullReportEvery catches what no index shows, such as a worker's restore from a snapshot.
	fullReportEvery = 30 * time.Second
	// A request's orders are one Raft entry of the worker's, so they stay few and small.
	maxOrders     = 256
	maxOrderBytes = 1 << 20
)

// View is what a manager's leader has heard from one worker. Its zero value has heard nothing.
type View struct {
	// reports is nil unless the last exchange worked. If it did not, failure says why.
	reports  map[model.JobKey]Report
	failure  string
	bidders  []model.JobKey
	refusals map[model.JobKey]refusal

	since  uint64
	fullAt time.Time
}

// refusal is a worker's answer to the offer of one version in one generation.
type refusal struct {
	generation, version uint64
	reason              string
	until               time.Time
}

// Len returns how many entries the view holds.
func (v *View) Len() int { return len(v.reports) + len(v.refusals) + len(v.bidders) }

// Request returns the next request to the worker, with as many of the orders as fit.
func (v *View) Request(manager string, orders []state.Order, now time.Time) (*Request, error) {
	request, size := &Request{Manager: manager}, 0
	if now.Sub(v.fullAt) < fullReportEvery {
		request.Since = v.since
	}
	for _, order := range orders {
		next := Order{Order: order}
		if order.Spec != nil {
			var err error
			if next.SpecJSON, err = json.Marshal(order.Spec); err != nil {
				return nil, err
			}
		}
		request.Orders = append(request.Orders, next)
		for _, set := range order.Done {
			size += len(set)
		}
		size += len(next.SpecJSON)
		if size > maxOrderBytes || len(request.Orders) == maxOrders {
			break
		}
	}
	return request, nil
}

// Take notes what came of a request.
func (v *View) Take(request *Request, reply *Reply, err error, now time.Time) {
	if err != nil {
		*v = View{failure: err.Error()} // its orders may or may not have been carried out
		return
	}
	if v.refusals == nil {
		v.refusals = map[model.JobKey]refusal{}
	}
	if request.Since == 0 {
		v.reports, v.fullAt = map[model.JobKey]Report{}, now
	}
	maps.DeleteFunc(v.refusals, func(_ model.JobKey, r refusal) bool { return !now.Before(r.until) })
	for i, order := range request.Orders {
		if reason, refused := reply.Refusals[i]; refused {
			v.refusals[order.Job] = refusal{order.Generation, order.Version, reason, now.Add(refusalMemory)}
		} else if order.Kind == state.OrderForget {
			delete(v.reports, order.Job)
		}
	}
	for _, report := range reply.Reports {
		v.reports[report.Job] = report
	}
	v.failure, v.bidders, v.since = "", reply.Bidders, reply.Index
	if len(v.reports) != reply.Total {
		*v = View{refusals: v.refusals} // a job has vanished there, or was not forgotten after all
	}
}
