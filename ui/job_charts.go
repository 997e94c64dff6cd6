package ui

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// clientTiles gives each client the standing of its latest allocations, the worst if groups differ.
func (v *visit) clientTiles(newestFirst []*dashboard.AllocRow, nodes []*dashboard.NodeRow) (tiles []tile) {
	worse := func(a, b *dashboard.AllocRow) bool {
		tones := []string{"idle", "done", "good", "wait", "bad"}
		return slices.Index(tones, tone(a.Standing)) > slices.Index(tones, tone(b.Standing))
	}
	seen, shown := map[[2]string]bool{}, map[string]*dashboard.AllocRow{}
	for _, a := range newestFirst {
		if place := [2]string{a.NodeID, a.TaskGroup}; !seen[place] {
			if seen[place] = true; shown[a.NodeID] == nil || worse(a, shown[a.NodeID]) {
				shown[a.NodeID] = a
			}
		}
	}
	for _, a := range shown {
		tiles = append(tiles, tile{Link: v.links.alloc(a.ID), Class: tone(a.Standing), Name: a.NodeName, Note: string(a.Standing)})
	}
	for _, n := range nodes {
		if shown[n.ID] == nil {
			tiles = append(tiles, tile{Link: v.links.client(n.ID), Class: "idle", Name: n.Name, Note: "not scheduled"})
		}
	}
	slices.SortFunc(tiles, func(a, b tile) int { return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Link, b.Link)) })
	return tiles
}

// ClientCounts is the legend of the chart of clients.
func (p jobPage) ClientCounts() map[string]int {
	counts := map[string]int{}
	for _, t := range p.Clients {
		counts[t.Note]++
	}
	return counts
}

// memberTiles shows the latest allocation of each member. They come by name, and then newest first.
func (v *visit) memberTiles(allocs []*dashboard.AllocRow, roster *model.Roster) (tiles []tile) {
	for _, a := range slices.CompactFunc(allocs, func(a, b *dashboard.AllocRow) bool { return a.TaskGroup == b.TaskGroup && a.Index == b.Index }) {
		name := a.TaskGroup + "[" + strconv.Itoa(a.Index) + "]"
		if rank, ranked := cmp.Or(roster, &model.Roster{}).Rank(a.TaskGroup, a.Index); ranked {
			name = "rank " + strconv.Itoa(rank)
		}
		tiles = append(tiles, tile{Link: v.links.alloc(a.ID), Class: tone(a.Standing), Name: name, Note: a.NodeName + " · " + string(a.Standing)})
	}
	return tiles
}
