package vault

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// expiringVault answers for one token and one lease, which last a period at a time until they end.
// It also stands for the servers, which issue the next token.
type expiringVault struct {
	period time.Duration
	// ends is zero for a token that never expires.
	ends      time.Time
	renewable bool
}

func (v *expiringVault) RoundTrip(r *http.Request) (*http.Response, error) {
	seconds := int(min(v.period, time.Until(v.ends)).Seconds())
	w := httptest.NewRecorder()
	var reply any
	switch path := r.URL.Path; {
	case path == nodeproto.IssueVaultToken.Path:
		reply = map[string]any{"Token": "next"}
	case r.Header.Get("X-Vault-Token") == "next":
		reply = map[string]any{"auth": map[string]any{"lease_duration": 3600}}
	case strings.HasPrefix(path, "/v1/sys/internal"), strings.HasSuffix(path, "renew-self") && !v.renewable:
		w.WriteHeader(http.StatusBadRequest)
	case v.ends.IsZero():
		reply = map[string]any{"data": map[string]any{"ttl": 0, "expire_time": nil}}
	case time.Now().After(v.ends):
		w.WriteHeader(http.StatusForbidden)
	case strings.HasSuffix(path, "renew-self"):
		reply = map[string]any{"auth": map[string]any{"lease_duration": seconds}}
	case strings.HasSuffix(path, "lookup-self"):
		reply = map[string]any{"data": map[string]any{"ttl": seconds, "expire_time": v.ends}}
	default:
		reply = map[string]any{"lease_id": "db/1", "renewable": v.renewable, "lease_duration": seconds}
	}
	err := json.NewEncoder(w).Encode(reply)
	response := w.Result()
	response.Request = r
	return response, err
}

func (v *expiringVault) token(t *testing.T, replaced func()) *Token {
	client, err := api.NewClient(&api.Config{Address: "http://vault.test", HttpClient: &http.Client{Transport: v}})
	if err != nil {
		t.Fatal(err)
	}
	return New(Config{
		Vault: &vault.Client{Client: client}, Servers: &nodeproto.Client{Transport: v}, Stored: "first",
		Store: func(string) error { return nil }, Replaced: replaced, Waiting: func(message string) { t.Error(message) },
	})
}

func TestATokenIsReplacedShortlyBeforeItsMaximumTTL(t *testing.T) {
	for _, c := range []struct {
		period, maxTTL, leastNotice, mostNotice time.Duration
		renewable                               bool
	}{
		{4 * time.Second, 8 * time.Second, time.Second / 2, 2 * time.Second, true},
		{72 * time.Hour, 100 * time.Hour, 10 * time.Minute, 15 * time.Minute, true},
		{time.Hour, time.Hour, 10 * time.Minute, 15 * time.Minute, false},
		// An agent that starts in the token's last second sees only a TTL of 0.
		{time.Hour, time.Second / 2, time.Second / 2, time.Second / 2, true},
		{time.Hour, time.Second / 2, time.Second / 2, time.Second / 2, false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v := &expiringVault{period: c.period, ends: time.Now().Add(c.maxTTL), renewable: c.renewable}
				replaced := make(chan struct{})
				token := v.token(t, func() { close(replaced) })
				go func() { _ = token.Run(t.Context()) }()
				<-replaced
				if notice := time.Until(v.ends); notice < c.leastNotice || notice > c.mostNotice {
					t.Errorf("it was replaced %v before its end, want %v to %v", notice, c.leastNotice, c.mostNotice)
				}
			})
		})
	}
}

func TestATokenWithoutAnEndIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token := new(expiringVault).token(t, func() { t.Error("it was replaced") })
		go func() { _ = token.Run(t.Context()) }()
		time.Sleep(time.Hour)
	})
}

func TestALeasedSecretIsReadAgainBeforeItsMaximumTTL(t *testing.T) {
	for _, renewable := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			v := &expiringVault{period: time.Hour, ends: time.Now().Add(time.Hour), renewable: renewable}
			secret := &Secret{Token: v.token(t, nil), Path: "db/creds"}
			for range 2 {
				if _, err := secret.Next(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			if notice := time.Until(v.ends); notice < 5*time.Minute || notice > 15*time.Minute {
				t.Errorf("renewable %v: it was read again %v before its end", renewable, notice)
			}
		})
	}
}
