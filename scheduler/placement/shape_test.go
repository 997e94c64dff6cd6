package placement

import "testing"

func TestOnlyUnusedShapesAreForgotten(t *testing.T) {
	var cache shapeCache
	busy, idle := cache.share(&Shape{Key: "busy"}), cache.share(&Shape{Key: "idle"})
	for i := range 2 * shapeAge {
		if cache.share(&Shape{Key: "busy"}) != busy {
			t.Fatalf("a shape in use was forgotten after %d lookups", i)
		}
	}
	if cache.share(&Shape{Key: "idle"}) == idle {
		t.Error("a shape outlived a generation that did not ask for it")
	}
}
