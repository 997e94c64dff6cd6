package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Row is the cells of one line of a table. They are rendered by [Text], and may be [Styled].
type Row []any

// Table prints a row for each item, under a header of the form "ID|Name|Status".
func Table[T any](c *Call, items []T, header string, row func(T) Row) {
	rows := make([]Row, 1, len(items)+1)
	for title := range strings.SplitSeq(header, "|") {
		rows[0] = append(rows[0], title)
	}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	c.columns(rows, "  ")
}

// MapTable is [Table] for the entries of a map, in the order of their keys.
func MapTable[K cmp.Ordered, V any](c *Call, m map[K]V, header string, row func(K, V) Row) {
	Table(c, slices.Sorted(maps.Keys(m)), header, func(key K) Row { return row(key, m[key]) })
}

// Fields prints alternating names and values as aligned "name = value" lines.
// A value that is [Optional] and empty leaves its line out.
func (c *Call) Fields(pairs ...any) {
	var rows []Row
	for pair := range slices.Chunk(pairs, 2) {
		if o, ok := pair[1].(optional); !ok {
			rows = append(rows, pair)
		} else if Text(styled(o.value).value) != "" {
			rows = append(rows, Row{pair[0], o.value})
		}
	}
	c.columns(rows, " = ")
}

type optional struct{ value any }

// Optional marks a value of [Call.Fields] that is not worth a line when it is empty.
func Optional(value any) any { return optional{value} }

// MapSection prints a map as fields under a heading, or nothing if it is empty.
func MapSection[V any](c *Call, title string, m map[string]V) {
	if len(m) == 0 {
		return
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, key, m[key])
	}
	c.Section(title)
	c.Fields(pairs...)
}

// columns aligns cells itself, since text/tabwriter would count colour codes as
// width. An empty cell is shown as <none>, so that every row splits into as many words.
func (c *Call) columns(rows []Row, gap string) {
	texts := make([][]string, len(rows))
	widths := map[int]int{}
	for i, row := range rows {
		for j, cell := range row {
			text := cmp.Or(cleanLine(Text(styled(cell).value)), "<none>")
			texts[i] = append(texts[i], text)
			widths[j] = max(widths[j], utf8.RuneCountInString(text))
		}
	}
	var b strings.Builder
	color := c.colors(c.Stdout)
	for i, row := range rows {
		for j, text := range texts[i] {
			b.WriteString(styled(row[j]).paint(text, color))
			if j < len(row)-1 {
				b.WriteString(strings.Repeat(" ", widths[j]-utf8.RuneCountInString(text)) + gap)
			}
		}
		b.WriteByte('\n')
	}
	fmt.Fprint(c.Stdout, b.String())
}
