package ui

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// callbackPage is where a provider sends the browser back to. It is the address that Nomad's UI
// uses, so a provider that is set up for that needs no change.
const callbackPage = "settings/tokens"

// pasteHint is for a login from the command line, which ends here if its method allows no loopback address.
const pasteHint = `If you ran "nomad login" yourself, paste this page's address into that terminal. Give it to nobody else: they would be signed in as you.`

// beginSignIn sends the browser to an identity provider. A cookie holds what it must come back
// with, so a link cannot have it finish somebody else's login. A page on another port of the host can
// set that cookie, though, so the visitor still confirms who they are.
func beginSignIn(v *visit) error {
	begun := model.OIDCAuthURLRequest{AuthMethodName: v.Param("method"), RedirectURI: v.publicRoot() + callbackPage, ClientNonce: rand.Text()}
	address, err := v.server.api.BeginLogin(v.ctx, begun)
	if refused, ok := errors.AsType[*api.Error](err); ok {
		return v.showSignIn(refused.StatusCode, refused.Message)
	} else if err != nil {
		return err
	}
	v.setCookie("login", url.Values{
		"method": {begun.AuthMethodName}, "redirect": {begun.RedirectURI}, "nonce": {begun.ClientNonce}, "next": {v.Param("next")},
	}.Encode())
	redirect(v.w, address)
	return nil
}

// publicRoot is the address of /ui/ as the browser sees it. Behind a proxy only the page that the
// visitor came from tells the prefix. The servers take no address that the method does not list.
func (v *visit) publicRoot() string {
	if from, err := url.Parse(keyedRoot.ReplaceAllString(v.r.Referer(), "/ui/")); err == nil && from.Host != "" && strings.HasSuffix(from.Path, "/ui/sign-in") {
		return from.Scheme + "://" + from.Host + strings.TrimSuffix(from.EscapedPath(), "sign-in")
	}
	if v.overHTTPS() {
		return "https://" + v.r.Host + "/ui/"
	}
	return "http://" + v.r.Host + "/ui/"
}

// returnFromProvider passes the answer on to a page directly under /ui/, since a browser scopes a
// cookie to the folder that set it.
func returnFromProvider(v *visit) (string, error) {
	if !v.query.Has("state") {
		return v.links.to("sign-in"), nil
	}
	return "signed-in?" + v.query.Encode(), nil
}

func completeSignIn(v *visit) error {
	begun, err := url.ParseQuery(v.cookie(v.cookieName("login")))
	v.setCookie("login", "")
	answer := v.query
	v.query = url.Values{"next": {begun.Get("next")}}
	switch {
	case err != nil || !begun.Has("nonce"):
		return v.showSignIn(http.StatusForbidden, "This browser has no sign-in under way. Start again. "+pasteHint)
	case answer.Has("error"):
		return v.showSignIn(http.StatusForbidden, "The identity provider refused: "+answer.Get("error")+" "+answer.Get("error_description"))
	}
	token, err := v.server.api.CompleteLogin(v.ctx, model.OIDCCompleteAuthRequest{
		OIDCAuthURLRequest: model.OIDCAuthURLRequest{AuthMethodName: begun.Get("method"), RedirectURI: begun.Get("redirect"), ClientNonce: begun.Get("nonce")},
		State:              answer.Get("state"), Code: answer.Get("code"), Iss: answer.Get("iss"),
	})
	problem := "The cluster did not take the new token."
	if refused, ok := errors.AsType[*api.Error](err); ok {
		problem = sentence(refused.Message) + " " + pasteHint // the cookie may be left from an earlier attempt
	}
	return v.askToConfirm(token, err, problem)
}
