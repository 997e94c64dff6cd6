// Package heaps adds keys and types to container/heap.
package heaps

import (
	"container/heap"
	"iter"
)

// Keyed is a priority queue that holds at most one value for each key.
type Keyed[K comparable, V any] struct{ h slice[K, V] }

// New returns an empty queue whose first value is the least by compare.
func New[K comparable, V any](compare func(a, b V) int) *Keyed[K, V] {
	return &Keyed[K, V]{slice[K, V]{compare: compare, byKey: map[K]*item[K, V]{}}}
}

// Len returns the number of values.
func (q *Keyed[K, V]) Len() int { return len(q.h.items) }

// Get returns the value of a key.
func (q *Keyed[K, V]) Get(key K) (value V, ok bool) {
	if it := q.h.byKey[key]; it != nil {
		return it.value, true
	}
	return value, false
}

// Set adds a value, or replaces the key's and moves it to its new place.
func (q *Keyed[K, V]) Set(key K, value V) {
	if it := q.h.byKey[key]; it != nil {
		it.value = value
		heap.Fix(&q.h, it.at)
		return
	}
	heap.Push(&q.h, &item[K, V]{key: key, value: value})
}

// Delete removes a key, if it is there.
func (q *Keyed[K, V]) Delete(key K) {
	if it := q.h.byKey[key]; it != nil {
		heap.Remove(&q.h, it.at)
	}
}

// First returns the least value without removing it.
func (q *Keyed[K, V]) First() (key K, value V, ok bool) {
	if len(q.h.items) == 0 {
		return key, value, false
	}
	return q.h.items[0].key, q.h.items[0].value, true
}

// All returns every key and value. The order is arbitrary, but the same after
// the same operations.
func (q *Keyed[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, it := range q.h.items {
			if !yield(it.key, it.value) {
				return
			}
		}
	}
}

type item[K comparable, V any] struct {
	key   K
	value V
	at    int
}

type slice[K comparable, V any] struct {
	items   []*item[K, V]
	byKey   map[K]*item[K, V]
	compare func(a, b V) int
}

func (s *slice[K, V]) Len() int           { return len(s.items) }
func (s *slice[K, V]) Less(i, j int) bool { return s.compare(s.items[i].value, s.items[j].value) < 0 }

func (s *slice[K, V]) Swap(i, j int) {
	s.items[i], s.items[j] = s.items[j], s.items[i]
	s.items[i].at, s.items[j].at = i, j
}

func (s *slice[K, V]) Push(x any) {
	it := x.(*item[K, V])
	it.at, s.byKey[it.key] = len(s.items), it
	s.items = append(s.items, it)
}

func (s *slice[K, V]) Pop() any {
	last := len(s.items) - 1
	delete(s.byKey, s.items[last].key)
	s.items[last] = nil
	s.items = s.items[:last]
	return nil
}
