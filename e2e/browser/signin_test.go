//go:build linux && system

package browser

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// confirmSignIn agrees to be signed in as the user that the page names.
func (b *tab) confirmSignIn(who string) {
	b.t.Helper()
	b.see("#who", who)
	b.click("#confirm button")
}

func TestNoAddressSignsABrowserInAsSomebodyElse(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: "acl { enabled = true }"})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	tokenOf := func(user string) string {
		return harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ManagementToken, User: user}))(t).SecretID
	}
	linkOf := func(user string) string {
		return "jobs?ott=" + harness.Must(a.API.WithToken(tokenOf(user)).NewOneTimeToken(t.Context()))(t).OneTimeSecretID
	}
	b := openBrowser(t, a.URL+"/ui/")

	t.Log("a link opens no session until it is confirmed")
	b.open(linkOf("bob"))
	b.see("h1", "Sign in as bob?")
	b.open("jobs")
	b.until(`document.querySelector("#sign-in") != null`)
	b.open(linkOf("ada"))
	b.confirmSignIn("ada")
	b.see("h1", "Jobs")

	t.Log("nor does it replace one")
	b.open(linkOf("bob"))
	b.see("h1", "Sign in as bob?")
	b.open("jobs")
	b.see("h1", "Jobs")
	b.see("aside", "ada")

	t.Log("a page on another port cannot hand over its own session")
	bob := harness.NewVisitor(t, a)
	if at := bob.Post("sign-in?next="+url.QueryEscape("a/../../~KEY/jobs"), "token", tokenOf("bob")); at != "" {
		t.Errorf("signing in led under another key, to %s%s", bob.Root, at)
	}
	cookie := bob.Client.Jar.Cookies(harness.Must(url.Parse(bob.Root))(t))[0]
	cookie.Path = strings.TrimPrefix(bob.Root, a.URL)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, cookie)
		http.Redirect(w, r, bob.Root+"servers", http.StatusSeeOther)
	}))
	t.Cleanup(other.Close)
	b.do(chromedp.Navigate(other.URL))
	b.see("h1", "Servers")
	b.see("aside", "ada")
}
