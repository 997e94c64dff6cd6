package state

import "github.com/hashicorp/golang-lru/v2/simplelru"

// A write is retried within seconds, when an election ends, and the cluster
// applies nothing meanwhile. This many results outlast that at full speed.
const maxCachedResults = 1 << 15

type cachedResult struct {
	Seed   Seed
	Result Result
}

// idempotencyCache remembers the latest results, so that a retried entry changes nothing.
// It is replicated state: every server must forget the same result at the same entry.
type idempotencyCache struct {
	results *simplelru.LRU[Seed, Result]
}

func newIdempotencyCache() idempotencyCache {
	return idempotencyCache{must(simplelru.NewLRU[Seed, Result](maxCachedResults, nil))}
}

// find does not count as a use. Results are forgotten in the order of their entries,
// as they were when the logs of earlier releases were first applied.
func (c idempotencyCache) find(seed Seed) (Result, bool) { return c.results.Peek(seed) }

func (c idempotencyCache) add(seed Seed, result Result) { c.results.Add(seed, result) }

// list returns the results, oldest first.
func (c idempotencyCache) list() []cachedResult {
	results := c.results.Values()
	list := make([]cachedResult, len(results))
	for i, seed := range c.results.Keys() {
		list[i] = cachedResult{seed, results[i]}
	}
	return list
}
