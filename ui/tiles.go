package ui

import (
	"html"
	"html/template"
	"strings"
)

// tile is one square of a chart or a map. Its Link comes from [links], so it is always relative.
type tile struct{ Link, Class, Name, Note string }

// bareTiles draws tiles whose names show only under the pointer. There may be thousands,
// and a template takes many times as long over them.
func bareTiles(tiles []tile) template.HTML {
	var out strings.Builder
	field := func(markup, text string) {
		out.WriteString(markup)
		out.WriteString(html.EscapeString(text))
	}
	for _, t := range tiles {
		field(`<a class="`, t.Class)
		field(`" href="`, t.Link)
		field(`" title="`, t.Name)
		field(`: `, t.Note)
		out.WriteString(`"></a>`)
	}
	return template.HTML(out.String())
}
