//go:build linux && system

// Package browser drives the web UI in Chromium, against real agents.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// tab is a browser of its own. Whatever its console complains of fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
	// root is the URL of /ui/.
	root string

	mu        sync.Mutex
	tolerated []string
	// inOutage allows any number of requests to fail.
	inOutage bool
}

func openBrowser(t *testing.T, root string) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.IgnoreCertErrors, chromedp.WindowSize(1280, 800),
		chromedp.WSURLReadTimeout(harness.Patience), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, quit := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		quit()
		watching.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	b, console := &tab{t: t, ctx: ctx, root: root}, chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			if (message.IsException() || message.Type == "error" || message.Type == "warning") && !b.expected(message.String()) {
				t.Errorf("the console says: %v", message)
			}
		}
	})
	return b
}

// expectStatus allows the one console line with which Chromium reports a refusal that the test provokes.
func (b *tab) expectStatus(status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tolerated = append(b.tolerated, fmt.Sprint("status of ", status))
}

// expectFailedRequests is for a test that takes servers away.
func (b *tab) expectFailedRequests() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inOutage = true
}

func (b *tab) expected(message string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inOutage && strings.Contains(message, "Failed to load resource") {
		return true
	}
	if len(b.tolerated) == 0 || !strings.Contains(message, b.tolerated[0]) {
		return false
	}
	b.tolerated = b.tolerated[1:]
	return true
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.root + path))
}

// until waits for an expression to be true, across page loads. Each %s in it is a quoted argument.
func (b *tab) until(expression string, args ...any) {
	b.t.Helper()
	for i, arg := range args {
		args[i] = harness.Must(json.Marshal(arg))(b.t)
	}
	expression = fmt.Sprintf(expression, args...)
	harness.Eventually(b.t, expression, func() error {
		page, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](
			`document.readyState == "complete" && (`+expression+`) ? "" : location.href + "\n" + document.body?.innerText`))
		if err == nil && page != "" {
			return fmt.Errorf("the page is %s", page)
		}
		return err
	})
}

// see waits for an element to show a text.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.until(`document.querySelector(%s)?.innerText.includes(%s)`, selector, text)
}

func (b *tab) miss(selector string) {
	b.t.Helper()
	b.until(`!document.querySelector(%s)`, selector)
}

// click uses the mouse, so it fails to reach what a person could not.
func (b *tab) click(selector string) {
	b.t.Helper()
	at := b.aimAt(selector)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// aimAt waits until an element shows and the page takes clicks again after the last, and returns its middle.
func (b *tab) aimAt(selector string) [2]float64 {
	b.t.Helper()
	b.until(`document.querySelector(%s)?.checkVisibility() && !document.body.hasAttribute("data-settling")`, selector)
	return harness.Must(chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(target => {
		target.scrollIntoView({block: "nearest"});
		const box = target.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector))))(b.t)
}

// fill replaces a field's text, as pasting does.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.until(`(field => field && (field.focus(), field.select(), document.execCommand("insertText", false, %s)))(document.querySelector(%s))`, text, selector)
}
