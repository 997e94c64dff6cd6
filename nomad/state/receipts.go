package state

// A write is retried within seconds, when an election ends, and the cluster
// applies nothing meanwhile. This many receipts outlast that at full speed.
const maxReceipts = 1 << 15

type receipt struct {
	Seed   Seed
	Result Result
}

// receipts remembers the latest results, so that a retried entry changes nothing.
type receipts struct {
	order   []Seed // oldest first
	results map[Seed]Result
}

func (r *receipts) find(seed Seed) (Result, bool) {
	result, ok := r.results[seed]
	return result, ok
}

func (r *receipts) add(seed Seed, result Result) {
	if r.results == nil {
		r.results = map[Seed]Result{}
	}
	if len(r.order) == maxReceipts {
		delete(r.results, r.order[0])
		r.order = r.order[1:]
	}
	r.order, r.results[seed] = append(r.order, seed), result
}

func (r *receipts) list() []receipt {
	list := make([]receipt, len(r.order))
	for i, seed := range r.order {
		list[i] = receipt{seed, r.results[seed]}
	}
	return list
}
