package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

type tagged struct {
	id   string
	tags []string
}

// This table is not among those of snapshots, which have fixtures.
var (
	taggedRows  = &Table[tagged]{name: "tagged", key: func(r *tagged) string { return r.id }}
	taggedByTag = taggedRows.multiIndex("tag", func(r *tagged, yield func(string)) {
		for _, tag := range r.tags {
			yield(tag)
		}
	})
	taggedByCount = taggedRows.postingIndex("count", func(r *tagged) string { return fmt.Sprint(min(len(r.tags), 2)) })
	// Some are prefixes of others.
	someTags = []string{"", "a", "ab", "the same start", "the same start too"}
)

// twin is a transaction, and what its table should hold.
type twin struct {
	tx   *Txn
	want map[string]*tagged
}

// commit returns a transaction that starts from what this one has written.
func (w twin) commit() twin {
	return twin{blankStore().begin(w.tx.finish().Tx.version, *w.tx.marks), w.want}
}

// fork returns another transaction on the version that a committed twin started from.
func (w twin) fork() twin {
	return twin{blankStore().begin(w.tx.version, *w.tx.marks), maps.Clone(w.want)}
}

func (w twin) change(random *rand.Rand) {
	id := someTags[random.IntN(len(someTags))] + fmt.Sprint(random.IntN(100))
	if old := w.want[id]; old != nil && random.IntN(2) == 0 {
		taggedRows.delete(w.tx, old)
		delete(w.want, id)
		return
	}
	row := &tagged{id: id}
	for range random.IntN(4) {
		row.tags = append(row.tags, someTags[random.IntN(len(someTags))])
	}
	taggedRows.put(w.tx, row)
	w.want[id] = row
}

func (w twin) sorted(keep func(*tagged) bool) (rows []*tagged) {
	for _, id := range slices.Sorted(maps.Keys(w.want)) {
		if keep(w.want[id]) {
			rows = append(rows, w.want[id])
		}
	}
	return rows
}

func (w twin) check(t *testing.T) {
	t.Helper()
	for count := range 4 {
		has := func(r *tagged) bool { return min(len(r.tags), 2) == count }
		if !slices.Equal(slices.Collect(taggedByCount.Find(w.tx, fmt.Sprint(count))), w.sorted(has)) {
			t.Errorf("wrong rows with %d tags", count)
		}
	}
	for _, tag := range someTags {
		starts := func(r *tagged) bool { return strings.HasPrefix(r.id, tag) }
		if !slices.Equal(slices.Collect(taggedRows.Prefix(w.tx, tag)), w.sorted(starts)) {
			t.Errorf("wrong rows with the prefix %q", tag)
		}
		has := func(r *tagged) bool { return slices.Contains(r.tags, tag) }
		if !slices.Equal(slices.Collect(taggedByTag.Find(w.tx, tag)), w.sorted(has)) {
			t.Errorf("wrong rows with the tag %q", tag)
		}
		for n := range 100 {
			if id := tag + fmt.Sprint(n); taggedRows.Get(w.tx, id) != w.want[id] {
				t.Errorf("wrong row for %q", id)
			}
		}
	}
}

func filledTwin(random *rand.Rand) twin {
	w := twin{blankStore().begin(emptyVersion([]table{taggedRows}), marks{}), map[string]*tagged{}}
	for range 1000 {
		w.change(random)
	}
	return w
}

func TestEveryVersionOfATableKeepsItsRows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	versions := []twin{filledTwin(random).commit()}
	for range 60 {
		w := versions[random.IntN(len(versions))].fork()
		for range random.IntN(200) {
			w.change(random)
		}
		w.check(t) // stored rows and buffered ones together
		versions = append(versions, w.commit())
	}
	for _, w := range versions {
		w.check(t)
	}
}

func TestALoopSeesTheRowsThatItStartedWith(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	w := filledTwin(random).commit()
	var loop func(depth int)
	loop = func(depth int) {
		want := w.sorted(func(*tagged) bool { return true })
		var got []*tagged
		for row := range taggedRows.All(w.tx) {
			if got = append(got, row); depth < 2 && len(got)%100 == 1 {
				loop(depth + 1)
			}
			w.change(random)
		}
		if !slices.Equal(got, want) {
			t.Errorf("a loop at depth %d saw what was written inside it", depth)
		}
	}
	loop(0)
	w.check(t)
}

func TestForksOfOneVersionAreWrittenAtOnce(t *testing.T) {
	base := filledTwin(rand.New(rand.NewPCG(3, 3))).commit()
	var forks sync.WaitGroup
	for seed := range uint64(4) {
		forks.Go(func() {
			w, random := base.fork(), rand.New(rand.NewPCG(seed, 4))
			for range 500 {
				w.change(random)
			}
			w.commit().check(t)
		})
	}
	forks.Wait()
	base.check(t)
}

func TestAPostingListGrowsToManyPagesAndShrinksToNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	w := twin{blankStore().begin(emptyVersion([]table{taggedRows}), marks{}), map[string]*tagged{}}
	var ids []string
	for len(ids) < 20*maxPage {
		for range 1 + random.IntN(2*maxPage) {
			row := &tagged{id: fmt.Sprint("row-", random.Uint64())}
			taggedRows.put(w.tx, row)
			w.want[row.id] = row
			ids = append(ids, row.id)
		}
		w = w.commit()
		w.check(t)
	}
	for _, page := range taggedByCount.postingList(w.tx.version.read, "0").pages {
		if len(page) == 0 || len(page) > maxPage {
			t.Errorf("a page has %d rows", len(page))
		}
	}
	for some := range slices.Chunk(ids, maxPage) {
		for _, id := range some {
			taggedRows.delete(w.tx, w.want[id])
			delete(w.want, id)
		}
		w = w.commit()
		w.check(t)
	}
	if list := taggedByCount.postingList(w.tx.version.read, "0"); list != nil {
		t.Errorf("a list with no rows is still stored: %+v", list)
	}
}
