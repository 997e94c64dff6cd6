package cli

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// RegionPatience is how long a command waits for a region that it was not asked about.
const RegionPatience = 5 * time.Second

// FollowJob moves [Call.API] to the region that has a job's allocations and deployments.
func (c *Call) FollowJob(ctx context.Context, job string) error {
	there, err := c.API.WhereJobRuns(ctx, job)
	if err == nil {
		c.API = there
	}
	return err
}

// JobAllocs lists a job's allocations, after [Call.FollowJob].
func (c *Call) JobAllocs(ctx context.Context, job string) ([]*model.AllocListStub, error) {
	if err := c.FollowJob(ctx, job); err != nil {
		return nil, err
	}
	return c.API.JobAllocs(job).Get(ctx)
}

// remoteAlloc is an allocation in another region.
type remoteAlloc struct {
	*model.AllocListStub
	region string
}

// remoteAllocs finds, by a prefix, the allocations of jobs that this region has sent to
// others. The other regions' own are left out, and so are regions that do not answer.
func (c *Call) remoteAllocs(ctx context.Context, prefix string) []remoteAlloc {
	regions, _ := api.NewQuery[[]string](c.API, api.V1("regions")).Get(ctx)
	if len(regions) < 2 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, RegionPatience)
	defer cancel()
	var wg sync.WaitGroup
	found := make([][]remoteAlloc, len(regions))
	for i, region := range regions {
		wg.Go(func() {
			allocs, _ := few(c.Anywhere().InRegion(region).Allocs()).Prefix(prefix).Get(ctx)
			for _, a := range allocs {
				if there, err := c.API.InNamespace(a.Namespace).WhereJobRuns(ctx, a.JobID); err == nil && there.CurrentRegion() == region {
					found[i] = append(found[i], remoteAlloc{a, region})
				}
			}
		})
	}
	wg.Wait()
	return slices.Concat(found...)
}
