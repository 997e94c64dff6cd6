//go:build linux

package harness

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

// Visitor uses the web UI as a browser without JavaScript does. e2e/browser has the rest.
type Visitor struct {
	// Root is the URL that paths start from. Once signed in, it has the session's key.
	Root   string
	Client *http.Client
	// Header is sent with every request.
	Header http.Header

	t testing.TB
}

// NewVisitor returns a visitor who has not signed in. To sign in: Post("sign-in", "token", secret).
func NewVisitor(t testing.TB, a *Agent) *Visitor {
	return &Visitor{Root: a.URL + "/ui/", Client: &http.Client{Jar: Must(cookiejar.New(nil))(t)}, Header: http.Header{}, t: t}
}

// uiRoot matches what a page's links start from.
var uiRoot = regexp.MustCompile(`^.*?/ui/(~\w+/)?`)

// Ask gets a page or, given a form, posts it. It returns the page that it ends on, and where that is.
func (v *Visitor) Ask(status int, path string, form url.Values) (page, at string) {
	v.t.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	req := Must(http.NewRequestWithContext(v.t.Context(), method, v.Root+path, strings.NewReader(form.Encode())))(v.t)
	req.Header = v.Header.Clone()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply := Must(v.Client.Do(req))(v.t)
	defer reply.Body.Close()
	page = string(Must(io.ReadAll(reply.Body))(v.t))
	if reply.StatusCode != status {
		v.t.Fatalf("%s %s: status %d, want %d\n%s", method, path, reply.StatusCode, status, page)
	}
	Contains(v.t, reply.Header.Get("Content-Security-Policy"), "default-src 'none'")
	v.Root = uiRoot.FindString(reply.Request.URL.String())
	return page, strings.TrimPrefix(reply.Request.URL.String(), v.Root)
}

// Page returns a page's HTML.
func (v *Visitor) Page(path string) string {
	v.t.Helper()
	page, _ := v.Ask(http.StatusOK, path, nil)
	return page
}

// See fails the test unless a page's HTML holds each of wants.
func (v *Visitor) See(path string, wants ...string) {
	v.t.Helper()
	Contains(v.t, v.Page(path), wants...)
}

// Post sends a form, given as names and values, that must be accepted. It returns where that leads.
func (v *Visitor) Post(path string, pairs ...string) (at string) {
	v.t.Helper()
	form := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
	}
	_, at = v.Ask(http.StatusOK, path, form)
	return at
}

// Text returns the text of the element of a page that has an ID, such as "main".
func (v *Visitor) Text(path, id string) string {
	v.t.Helper()
	return TextOf(v.t, v.Page(path), id)
}

// Markup is a user's text that would break out of an attribute and add an element, were it not escaped.
const Markup = `"'><img src=x onerror=alert(1)>`

// SeeMarkupAsText fails the test unless a page shows [Markup] to its reader, and nowhere obeys it.
func (v *Visitor) SeeMarkupAsText(path string) {
	v.t.Helper()
	page := v.Page(path)
	for node := range Must(html.Parse(strings.NewReader(page)))(v.t).Descendants() {
		if attribute(node, "onerror") != "" {
			v.t.Fatalf("/ui/%s made an element of a user's text:\n%s", path, page)
		}
	}
	Contains(v.t, TextOf(v.t, page, "main"), Markup)
}

// TextOf returns the text of the element with an ID, with one space between its words. It is empty
// if there is no such element.
func TextOf(t testing.TB, page, id string) string {
	t.Helper()
	for element := range Must(html.Parse(strings.NewReader(page)))(t).Descendants() {
		if attribute(element, "id") != id {
			continue
		}
		var words []string
		for node := range element.Descendants() {
			if node.Type == html.TextNode {
				words = append(words, strings.Fields(node.Data)...)
			}
		}
		return strings.Join(words, " ")
	}
	return ""
}

func attribute(node *html.Node, name string) string {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}
