// Package website holds the manual, and the tests that keep it true.
package website

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var project = os.DirFS("..")

// page is what the tests need of a Markdown file.
type page struct {
	links   []string
	anchors map[string]bool
	blocks  []block
}

// block is fenced code. Its info is what follows the opening fence.
type block struct {
	info, text string
	line       int
}

// readPages returns the manual and the other Markdown files, by their paths in the project.
func readPages(t *testing.T) map[string]page {
	pages := map[string]page{}
	for _, pattern := range []string{"*.md", "website/docs/*.md", "examples/*/*.md"} {
		names, err := fs.Glob(project, pattern)
		if err != nil || len(names) == 0 {
			t.Fatalf("found no %s: %v", pattern, err)
		}
		for _, name := range names {
			source, err := fs.ReadFile(project, name)
			if err != nil {
				t.Fatal(err)
			}
			pages[name] = parsePage(source)
		}
	}
	return pages
}

// notInAnchor is what GitHub drops from a heading to make its anchor.
var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

func parsePage(source []byte) page {
	p := page{anchors: map[string]bool{"": true}}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // fails only if this does
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			words := notInAnchor.ReplaceAllString(strings.ToLower(string(node.Lines().Value(source))), "")
			first := strings.ReplaceAll(words, " ", "-")
			anchor := first
			for n := 1; p.anchors[anchor]; n++ {
				anchor = first + "-" + strconv.Itoa(n)
			}
			p.anchors[anchor] = true
		case *ast.FencedCodeBlock:
			if node.Info != nil {
				line := 1 + strings.Count(string(source[:node.Info.Segment.Start]), "\n")
				p.blocks = append(p.blocks, block{string(node.Info.Value(source)), string(node.Lines().Value(source)), line})
			}
		}
		return ast.WalkContinue, nil
	})
	return p
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readPages(t)
	for name, p := range pages {
		for _, link := range p.links {
			target, err := url.Parse(link)
			if err != nil {
				t.Errorf("%s: %v", name, err)
				continue
			}
			if target.IsAbs() {
				continue // tests reach no other machine
			}
			file := name
			if target.Path != "" {
				file = path.Join(path.Dir(name), target.Path)
			}
			if _, err := fs.Stat(project, file); err != nil {
				t.Errorf("%s links to %s: %v", name, link, err)
			} else if target.Fragment != "" && !pages[file].anchors[target.Fragment] {
				t.Errorf("%s links to %s, and there is no such heading", name, link)
			}
		}
	}
}

func TestIndexListsEveryPage(t *testing.T) {
	const index = "website/docs/README.md"
	pages := readPages(t)
	listed := map[string]bool{index: true}
	for _, link := range pages[index].links {
		listed[path.Join(path.Dir(index), link)] = true
	}
	for name := range pages {
		if path.Dir(name) == path.Dir(index) && !listed[name] {
			t.Errorf("%s does not list %s", index, name)
		}
	}
}
