package autojoin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/oauth2"

	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
)

// exchange gets an access token from the source that open returns.
func exchange(ctx context.Context, open func(context.Context) oauth2.TokenSource) (string, error) {
	// The source for a signed JWT takes a client from the context, but not its deadline.
	client := &http.Client{CheckRedirect: cloud.API.CheckRedirect, Transport: boundTransport{ctx}}
	token, err := open(context.WithValue(ctx, oauth2.HTTPClient, client)).Token()
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

// boundTransport ends every request with one context.
type boundTransport struct{ ctx context.Context }

func (t boundTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return http.DefaultTransport.RoundTrip(r.WithContext(t.ctx))
}

// instanceToken gets the access token of the machine's own identity.
func instanceToken(ctx context.Context, service cloud.Metadata, path string) (string, error) {
	var reply struct {
		AccessToken string `json:"access_token"`
	}
	err := service.JSON(ctx, path, &reply)
	if err == nil && reply.AccessToken == "" {
		err = errors.New("the reply has no token")
	}
	if err != nil {
		return "", fmt.Errorf("no credentials are given, and the instance has none: %w", err)
	}
	return reply.AccessToken, nil
}
