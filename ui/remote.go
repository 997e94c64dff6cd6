package ui

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// This file follows a dispatched job to the region that has its allocations.

// linksIn writes addresses in a region.
func (v *visit) linksIn(region string) links {
	if region == v.server.Region {
		return links{}
	}
	return links{region}
}

// Remote is nil unless the job's queue sends it to another region.
func (h jobHead) Remote() *model.RemoteRun { return model.Value(h.Workload).Remote }

// LinkIn leads to the same job in another region.
func (h jobHead) LinkIn(region string) string {
	return h.linksIn(region).job(h.Job.Namespace, h.Job.ID)
}

// ParentLink leads to the job that launched this one. It is not sent along with its launches.
func (h jobHead) ParentLink() string {
	return h.linksIn(cmp.Or(h.Job.Origin, h.Region())).job(h.Job.Namespace, h.Job.ParentID)
}

// follow calls load with a visit to the region that has the job's allocations, and
// the job's workload there. A page is worth showing without another region's part,
// so what keeps that from it is only noted.
func (h *jobHead) follow(load func(there *visit, w *model.Workload) error) error {
	run := h.Remote()
	if run == nil {
		return load(h.visit, h.Workload)
	} else if run.Region == "" {
		return nil
	}
	err := errors.New("it is out of reach")
	if !run.Live() || run.UnreachableSince.IsZero() {
		ctx, cancel := h.briefly()
		defer cancel()
		there := *h.visit
		there.ctx, there.api, there.links = ctx, h.api.InRegion(run.Region), h.linksIn(run.Region)
		var w *model.Workload
		if w, err = there.api.Workload(h.Job.ID).Get(ctx); err == nil {
			err = load(&there, w)
		}
	}
	switch {
	case errors.Is(err, api.ErrNotFound):
		h.Unheard = fmt.Sprintf("Region %s no longer keeps this job's allocations.", run.Region)
	case err != nil:
		h.Unheard = fmt.Sprintf("Region %s has this job's allocations, and did not list them: %v.", run.Region, err)
	}
	return nil
}

// workerOf returns the region in which an allocation runs a job that this one sent
// there, or nothing. Other regions' own allocations are left out.
func (v *visit) workerOf(allocID string) string {
	ctx, cancel := v.briefly()
	defer cancel()
	var wg sync.WaitGroup
	found := make([]string, len(v.Regions))
	for i, region := range v.Regions {
		if region != v.Region() {
			wg.Go(func() {
				if alloc, err := v.api.InRegion(region).Alloc(allocID).Get(ctx); err == nil && alloc.Job.Origin == v.Region() {
					found[i] = region
					cancel()
				}
			})
		}
	}
	wg.Wait()
	return cmp.Or(found...)
}

// JobTrail leads to the allocation's job, in the region where that was submitted.
func (h allocHead) JobTrail() []crumb {
	a, home := h.Alloc, h.linksIn(cmp.Or(h.Alloc.Job.Origin, h.Region()))
	return []crumb{
		{Text: "Jobs", Link: home.to("jobs")},
		{Text: a.Namespace, Link: home.to("jobs", "namespace", a.Namespace)},
		{Text: a.JobID, Link: home.job(a.Namespace, a.JobID)},
	}
}
