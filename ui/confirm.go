package ui

import (
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Anybody can send a browser to an address, such as their own sign-in link. Signed in as the sender, the
// visitor would submit work that the sender can read. So no address opens a session. It leads to a page
// that names the user, and only that page's form, which no other origin can post, signs in.

const spentLink = "This sign-in link has expired or was already used."

type confirmation struct {
	*visit
	Token *model.ACLToken
	// OneTime stands for the token in the form, so that its secret is in no page.
	OneTime string
}

// Session keeps static/session.js from loading the page again under a stored key, since its address works only once.
func (confirmation) Session() string { return "" }

func followSignInLink(v *visit) error {
	token, err := v.api.ExchangeOneTimeToken(v.ctx, v.Param("ott"))
	v.query.Del("ott")
	return v.askToConfirm(token, err, spentLink)
}

// askToConfirm offers a session for a token that the API has vouched for, or asks the visitor to sign in again.
func (v *visit) askToConfirm(token *model.ACLToken, err error, problem string) error {
	var oneTime *model.OneTimeToken
	if err == nil {
		v.awaitCopy(token.SecretID)
		oneTime, err = v.server.api.WithToken(token.SecretID).NewOneTimeToken(v.ctx)
	}
	if isRefusal(err) {
		return v.showSignIn(http.StatusForbidden, problem)
	} else if err != nil {
		return err
	}
	v.Still = true
	return v.render(http.StatusOK, "sign-in-as", confirmation{visit: v, Token: token, OneTime: oneTime.OneTimeSecretID})
}

func confirmSignIn(v *visit) error {
	token, err := v.server.api.ExchangeOneTimeToken(v.ctx, v.field("one-time"))
	return v.admit(token, err, spentLink)
}
