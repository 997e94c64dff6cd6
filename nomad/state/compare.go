package state

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Compare returns the first difference between two states, in what they would store.
func Compare(a, b ReadTx) error {
	options := encoding.EncOptions()
	options.Sort = cbor.SortCanonical
	canonical := must(options.EncMode())
	stored := func(row any) []byte {
		if alloc, ok := row.(*model.Allocation); ok {
			row = []any{alloc, alloc.Job}
		}
		return must(canonical.Marshal(row))
	}
	left, right := append(slices.Collect(Rows(a)), a.marks), append(slices.Collect(Rows(b)), b.marks)
	for i := range min(len(left), len(right)) {
		if l, r := stored(left[i]), stored(right[i]); !bytes.Equal(l, r) {
			return fmt.Errorf("the states differ:\n%s\n%s", must(cbor.Diagnose(l)), must(cbor.Diagnose(r)))
		}
	}
	return nil
}
