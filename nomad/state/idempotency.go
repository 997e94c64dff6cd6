package state

// A write is retried within seconds, when an election ends, and the cluster
// applies nothing meanwhile. This many results outlast that at full speed.
const maxCachedResults = 1 << 15

type cachedResult struct {
	Seed   Seed
	Result Result
}

// idempotencyCache remembers the latest results, so that a retried entry changes nothing.
type idempotencyCache struct {
	order   []Seed // oldest first
	results map[Seed]Result
}

func (c *idempotencyCache) find(seed Seed) (Result, bool) {
	result, ok := c.results[seed]
	return result, ok
}

func (c *idempotencyCache) add(seed Seed, result Result) {
	if c.results == nil {
		c.results = map[Seed]Result{}
	}
	if len(c.order) == maxCachedResults {
		delete(c.results, c.order[0])
		c.order = c.order[1:]
	}
	c.order, c.results[seed] = append(c.order, seed), result
}

func (c *idempotencyCache) list() []cachedResult {
	list := make([]cachedResult, len(c.order))
	for i, seed := range c.order {
		list[i] = cachedResult{seed, c.results[seed]}
	}
	return list
}
