package ui

import (
	"html/template"
	"strings"
	"testing"
)

func TestBareTilesAreEscapedAsATemplateWould(t *testing.T) {
	const markup = `"><script>alert('&amp;')</script>`
	tiles := []tile{
		{Link: links{region: "a&b"}.client(markup), Class: markup, Name: markup, Note: markup},
		{Link: links{}.alloc("1"), Class: "good", Name: "nœud", Note: "3 of 8 · ready"},
	}
	var want strings.Builder
	reference := template.Must(template.New("").Parse(`{{range .}}<a class="{{.Class}}" href="{{.Link}}" title="{{.Name}}: {{.Note}}"></a>{{end}}`))
	if err := reference.Execute(&want, tiles); err != nil {
		t.Fatal(err)
	}
	if got := string(bareTiles(tiles)); got != want.String() {
		t.Errorf("got  %s\nwant %s", got, &want)
	}
}
