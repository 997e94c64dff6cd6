package ui

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

type serversPage struct {
	table[serverRow]
	// Leaderless names the regions that say that they have no leader.
	Leaderless []string
}

type serverRow struct {
	Name, Region, Datacenter, Address, Version string
	Standing                                   dashboard.Standing
	Leader                                     bool
}

// regionReport is what a server of a region says of that region now.
type regionReport struct {
	leader string
	pool   *model.Members
	err    error
}

// askRegions asks all regions side by side. The page matters most when one has no leader, or cannot be reached.
func (v *visit) askRegions() map[string]*regionReport {
	ctx, cancel := v.briefly()
	defer cancel()
	reports := map[string]*regionReport{v.Region(): {}}
	for _, region := range v.Regions {
		reports[region] = &regionReport{}
	}
	var asking sync.WaitGroup
	for region, report := range reports {
		asking.Go(func() {
			there := v.api.InRegion(region)
			if report.pool, report.err = there.ProbeMembers().Get(ctx); report.err == nil {
				report.leader, report.err = there.Leader().Stale().Get(ctx)
			}
		})
	}
	asking.Wait()
	return reports
}

// rowOf describes a member by gossip and by its region's report, which is nil if gossip has given that region up.
func (r *regionReport) rowOf(m *model.Member) serverRow {
	row := serverRow{
		Name: serverName(m), Region: m.Tags["region"], Datacenter: m.Tags["dc"], Version: m.Tags["caravan"],
		Address: net.JoinHostPort(cmp.Or(m.Tags["rpc_addr"], m.Addr), m.Tags["port"]), Standing: dashboard.Standing(m.Status),
	}
	switch {
	case m.Status != "alive":
	case r == nil || r.err != nil:
		row.Standing = "unknown"
	case slices.ContainsFunc(r.pool.Members, func(probed *model.Member) bool { return probed.Name == m.Name && probed.Silent }):
		row.Standing = "not answering"
	default:
		row.Leader = row.Address == r.leader
	}
	return row
}

// listServers searches and sorts by itself, since servers are few.
func listServers(v *visit) (any, error) {
	members, err := v.api.Members().Get(v.ctx)
	if err != nil {
		return nil, err
	}
	page, reports := serversPage{table: newTable[serverRow](v, "name")}, v.askRegions()
	for _, region := range slices.Sorted(maps.Keys(reports)) {
		if report := reports[region]; report.err == nil && report.leader == "" {
			page.Leaderless = append(page.Leaderless, region)
		}
	}
	page.Standings = map[dashboard.Standing]int{}
	for _, m := range members.Members {
		row := reports[m.Tags["region"]].rowOf(m)
		if text := strings.Join(slices.Collect(maps.Values(row.columns())), " "); !strings.Contains(strings.ToLower(text), strings.ToLower(v.Param("q"))) {
			continue
		}
		page.Standings[row.Standing]++
		if status := v.Param("status"); status == "" || status == string(row.Standing) {
			page.Rows = append(page.Rows, row)
		}
	}
	column, reverse := page.sorting()
	slices.SortFunc(page.Rows, func(a, b serverRow) int {
		return cmp.Or(strings.Compare(a.columns()[column], b.columns()[column]), strings.Compare(a.Name, b.Name))
	})
	if reverse {
		slices.Reverse(page.Rows)
	}
	page.Total = len(page.Rows)
	return page, nil
}

func (s serverRow) columns() map[string]string {
	return map[string]string{
		"name": s.Name, "standing": string(s.Standing), "region": s.Region, "datacenter": s.Datacenter, "address": s.Address, "version": s.Version,
	}
}
