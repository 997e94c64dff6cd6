package placement

import (
	"cmp"
	"maps"
	"slices"
)

// This file lets groups that ask for the same share one [Shape].

// shapeAge is how many lookups make a generation of shapes. A shape that a whole
// generation has not asked for is forgotten, which only costs working it out again.
const shapeAge = 4096

// shapeID tells shapes apart. Jobs that yield at different priorities are still of one
// equivalence class, since its head has the highest priority and so yields least.
type shapeID struct {
	key      string
	yieldsAt int
}

// shapeCache holds the shapes of this generation and the last.
type shapeCache struct {
	recent, older map[shapeID]*Shape
	lookups       int
}

// share returns the known shape that equals s, or else s.
func (c *shapeCache) share(s *Shape) *Shape {
	if c.lookups%shapeAge == 0 {
		c.recent, c.older = map[shapeID]*Shape{}, c.recent
	}
	c.lookups++
	id := shapeID{s.Key, s.yieldsAt}
	if known := c.recent[id]; known != nil {
		return known
	}
	s = cmp.Or(c.older[id], s)
	c.recent[id] = s
	return s
}

// forgetShapes drops some shapes, and with them all that was worked out about them.
func (v *View) forgetShapes(stale func(*Shape) bool) {
	v.tables++
	for _, generation := range []map[shapeID]*Shape{v.shapes.recent, v.shapes.older} {
		maps.DeleteFunc(generation, func(_ shapeID, s *Shape) bool { return stale(s) })
	}
	for _, r := range v.rankings {
		if stale(r.shape) {
			r.shape.ranking = nil
		}
	}
	v.rankings = slices.DeleteFunc(v.rankings, func(r *ranking) bool { return r.shape.ranking == nil })
}
