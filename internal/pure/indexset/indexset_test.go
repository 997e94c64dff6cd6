package indexset

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestListsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"7":                  "7",
		"10-16:3":            "10,13,16",
		"10-17:3":            "10,13,16",
		" 5 , 1 - 3,\r\n4\n": "1-5",
		"9,0-4,2-6,007":      "0-7,9",
		"0-10:4000000":       "0",
		"4000000":            "4000000",
	} {
		if set, err := Parse(text); err != nil || set.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, set, err, want)
		}
	}
}

func TestBadListsAreRefusedWithTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "write an index",
		"1,,2":                        "write an index",
		"-1":                          "write an index",
		"1 2":                         "write an index",
		"0-9%2":                       `"0-9%2": write an index`,
		"5-3":                         "ends before it starts",
		"1-9:0":                       "at least 1",
		"4:2":                         "only a range",
		"4000001":                     "highest index",
		"99999999999999999999999":     "highest index",
		"0-1000000":                   "more than 1000000",
		strings.Repeat("1,", MaxText): "longer than",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.30q) fails with %v, want %q", text, err, want)
		}
	}
}

func TestSetsAgreeWithMaps(t *testing.T) {
	const size = 40
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var sets [2]Set
		models := [2]map[int]bool{{}, {}}
		for range 200 {
			which, index := rng.IntN(2), rng.IntN(size)
			if rng.IntN(5) < 3 {
				sets[which].Add(index)
				models[which][index] = true
			} else {
				sets[which].Remove(index)
				delete(models[which], index)
			}
		}
		check := func(name string, set Set, has func(int) bool) {
			want := map[int]bool{}
			for index := range size {
				if has(index) {
					want[index] = true
				}
				if set.Has(index) != has(index) {
					t.Fatalf("seed %d: %s %v is wrong about %d", seed, name, set, index)
				}
			}
			if got := slices.Collect(set.From(0)); !slices.Equal(got, slices.Sorted(maps.Keys(want))) || set.Len() != len(want) {
				t.Fatalf("seed %d: %s lists %v", seed, name, got)
			}
			if merged := merge(slices.Clone(set)); len(merged) != len(set) {
				t.Fatalf("seed %d: %s %v has ranges that touch", seed, name, set)
			}
		}
		check("the set", sets[0], func(i int) bool { return models[0][i] })
		check("the union", sets[0].Union(sets[1]), func(i int) bool { return models[0][i] || models[1][i] })
		check("the difference", sets[0].Minus(sets[1]), func(i int) bool { return models[0][i] && !models[1][i] })
	}
}
