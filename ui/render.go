package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
)

//go:embed templates static
var files embed.FS

// templateCache holds each page's template once for each region, whose name is in
// every link. Regions are checked first, so it cannot grow without bound.
type templateCache struct{ parsed sync.Map }

func (c *templateCache) get(name string, l links) (*template.Template, error) {
	key := [2]string{name, l.region}
	if t, ok := c.parsed.Load(key); ok {
		return t.(*template.Template), nil
	}
	t, err := template.New("layout.html").Funcs(formats).Funcs(template.FuncMap{
		"link": l.to, "jobLink": l.job, "allocLink": l.alloc, "clientLink": l.client, "queueLink": l.queue,
		"static": func(file string) string { return "static/" + staticDigest() + "/" + file },
	}).ParseFS(files, "templates/layout.html", "templates/parts/*.html", "templates/"+name+".html")
	if err == nil {
		c.parsed.Store(key, t)
	}
	return t, err
}

// render sends a whole page or nothing.
func (v *visit) render(status int, name string, data any) error {
	var page bytes.Buffer
	t, err := v.server.templates.get(name, v.links)
	if err == nil {
		err = t.Execute(&page, data)
	}
	if err != nil {
		v.server.Log.Error("a page cannot be rendered", "page", name, "error", err)
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w) // the visitor may have left
	return nil
}

// staticDigest changes with any static file, which lets browsers keep them for good.
var staticDigest = sync.OnceValue(func() string {
	digest := sha256.New()
	names, _ := fs.Glob(files, "static/*") // embedded files cannot fail
	vendored, _ := fs.Glob(files, "static/*/*")
	for _, name := range append(names, vendored...) {
		data, _ := files.ReadFile(name)
		digest.Write(data)
	}
	return hex.EncodeToString(digest.Sum(nil)[:6])
})

func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("digest") == staticDigest() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
}

// links writes addresses relative to /ui/. Its region is empty for the agent's own.
type links struct{ region string }

// to takes an escaped path, and parameters as name and value. Empty ones are left out.
func (l links) to(path string, pairs ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(append(pairs, "region", l.region), 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	if len(query) == 0 {
		return "./" + path
	}
	return "./" + path + "?" + query.Encode()
}

func (l links) under(kind, id string, rest []string) string {
	return l.to(strings.Join(append([]string{kind, segment(id)}, rest...), "/"))
}

func (l links) job(namespace, id string, rest ...string) string {
	return l.under("jobs", id+"@"+namespace, rest)
}
func (l links) alloc(id string, rest ...string) string  { return l.under("allocations", id, rest) }
func (l links) client(id string, rest ...string) string { return l.under("clients", id, rest) }
func (l links) queue(id string, rest ...string) string  { return l.under("queues", id, rest) }

func segment(name string) string { return url.PathEscape(name) }
