package state

import (
	"encoding/binary"
	"testing"
)

// A server that has just restored a snapshot knows nothing of earlier retries,
// so a retry must not change which result is forgotten next.
func TestResultsAreForgottenInTheOrderOfTheirEntries(t *testing.T) {
	seed := func(n int) (s Seed) {
		binary.BigEndian.PutUint64(s[:], uint64(n))
		return s
	}
	cache := newIdempotencyCache()
	for n := range maxCachedResults {
		cache.add(seed(n), Result{Index: uint64(n)})
	}
	if _, found := cache.find(seed(0)); !found {
		t.Fatal("the first result was forgotten before the cache was full")
	}
	cache.add(seed(maxCachedResults), Result{Index: maxCachedResults})

	list := cache.list()
	if len(list) != maxCachedResults {
		t.Fatalf("%d results are kept, want %d", len(list), maxCachedResults)
	}
	for i, cached := range list {
		if cached.Seed != seed(i+1) || cached.Result.Index != uint64(i+1) {
			t.Fatalf("place %d has the result of entry %d, want %d", i, cached.Result.Index, i+1)
		}
	}
}
