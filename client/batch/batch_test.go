package batch

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"
)

func TestFailedChangesAreSentAgainUnlessReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent, results := make(chan map[string]int), make(chan error)
		q := New(func(_ context.Context, changes map[string]int) error {
			sent <- changes
			return <-results
		})
		go q.Run(t.Context())

		began, flushed := time.Now(), make(chan error)
		q.Put("a", 1)
		q.Put("b", 1)
		go func() { flushed <- q.Flush(t.Context()) }()
		if got := <-sent; len(got) != 2 || time.Since(began) > 0 {
			t.Errorf("sent %v after %v, want both at once", got, time.Since(began))
		}
		q.Put("b", 2)
		results <- errors.New("disk full")
		if <-flushed == nil {
			t.Error("Flush hid the failure")
		}
		if got := <-sent; !maps.Equal(got, map[string]int{"a": 1, "b": 2}) {
			t.Errorf("the retry sent %v", got)
		}
		results <- nil
	})
}
