//go:build linux

package cli

import (
	"os"
	"strings"
	"testing"
)

func TestASignInLinkReachesTheBrowserInAPrivateFile(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	link, err := privateLink("http://127.0.0.1:4646/ui/?namespace=lab&ott=one-time")
	if err != nil {
		t.Fatal(err)
	}
	path, isFile := strings.CutPrefix(link, "file://")
	if !isFile || strings.Contains(link, "one-time") {
		t.Fatalf("the browser is given %s", link)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the page is %v: %v", info, err)
	}
	if page, err := os.ReadFile(path); !strings.Contains(string(page), `url=http://127.0.0.1:4646/ui/?namespace=lab&amp;ott=one-time"`) {
		t.Errorf("the page holds %s: %v", page, err)
	}
}
