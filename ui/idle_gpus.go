package ui

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
	"github.com/caravan-scheduler/nomad/internal/format/usagecsv"
)

const shownIdleUsers = 8

type idleGPUsPage struct {
	table[model.IdleGPU]
	// Users are the first of AllUsers, by the hours that their GPUs have been idle.
	Users    []idleUser
	AllUsers int
}

type idleUser struct {
	Name  string
	GPUs  int
	Hours float64
	Bar   bar
}

func listIdleGPUs(v *visit) (any, error) {
	idle, err := v.api.IdleGPUs(v.usageFilter()).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	byUser := map[string]idleUser{}
	for _, gpu := range idle {
		user := byUser[gpu.User]
		byUser[gpu.User] = idleUser{Name: gpu.User, GPUs: user.GPUs + 1, Hours: user.Hours + max(time.Since(gpu.Since), 0).Hours()}
	}
	users := slices.SortedFunc(maps.Values(byUser), func(a, b idleUser) int {
		return cmp.Or(cmp.Compare(b.Hours, a.Hours), cmp.Compare(a.Name, b.Name))
	})
	page := idleGPUsPage{Users: users[:min(len(users), shownIdleUsers)], AllUsers: len(users)}
	for i := range page.Users {
		user := &page.Users[i]
		user.Bar.Total = users[0].Hours
		user.Bar.add("wait", twoPlaces(user.Hours)+" GPU-hours", user.Hours)
	}
	page.table = tableOfAll(v, idle, func(g model.IdleGPU) string {
		return strings.Join([]string{g.DeviceID, g.NodeName, g.User, g.Queue, g.Namespace, g.JobID}, " ")
	})
	return page, nil
}

func (idleGPUsPage) IdleFor(gpu model.IdleGPU) string {
	return timespan.Format(max(time.Since(gpu.Since), 0))
}

// Download leads to a CSV file with the page's filters.
func (p idleGPUsPage) Download() string {
	return p.links.to("usage/idle.csv", "user", p.Param("user"), "queue", p.Param("queue"), "flavor", p.Param("flavor"), "namespace", p.Param("namespace"))
}

func downloadIdleGPUs(v *visit) error {
	idle, err := v.api.IdleGPUs(v.usageFilter()).Get(v.ctx)
	if err != nil {
		return err
	}
	v.offerFile(csvType, "idle-gpus.csv")
	_ = usagecsv.Idle(v.w, idle) // the visitor may have left
	return nil
}
