package template

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	vaultapi "github.com/hashicorp/vault/api"

	"github.com/caravan-scheduler/nomad/api/model"
	taskvault "github.com/caravan-scheduler/nomad/client/vault"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
)

// authority is a Vault that issues certificates for 100 hours, whose keys are their numbers.
type authority struct{ issued atomic.Int32 }

func (a *authority) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.URL.Path != "/v1/pki/issue/web" {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: r}, nil
	}
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	fields := &x509.Certificate{NotAfter: time.Now().Add(100 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, fields, fields, key.Public(), key)
	if err != nil {
		return nil, err
	}
	err = json.NewEncoder(w).Encode(map[string]any{"data": map[string]any{
		"certificate": strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))),
		"private_key": fmt.Sprint(a.issued.Add(1)), "issuing_ca": "ca", "ca_chain": []string{"ca", "root"},
	}})
	return w.Result(), err
}

func TestACertificateOutlastsTheAgentAndIsRenewedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := vaultapi.NewClient(&vaultapi.Config{Address: "http://vault.test", HttpClient: &http.Client{Transport: new(authority)}})
		if err != nil {
			t.Fatal(err)
		}
		cfg := config(t, &server{}, &model.Template{
			EmbeddedTmpl: `{{ with pkiCert "pki/issue/web" "common_name=web" }}{{ .Data.Key }}{{ .CA }}{{ len .CAChain }} {{ printf "%.10s" .Cert }}{{ end }}`,
		})
		cfg.Vault = taskvault.New(taskvault.Config{Vault: &vault.Client{Client: client}, Stored: "token"})
		// follow runs one agent for a while, and returns how often it changed the file under the task.
		follow := func(d time.Duration, wantKey int) (changes int) {
			set, err := New(cfg)
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			err = set.Run(ctx, func(context.Context, Change) error {
				changes++
				return nil
			})
			want := fmt.Sprintf("%d\nca\n2 -----BEGIN", wantKey)
			if got, _ := os.ReadFile(cfg.Dir.Path("web/local/out")); string(got) != want || err != nil {
				t.Fatalf("the file holds %q after %v, want %q", got, err, want)
			}
			cfg.Resumed = true
			return changes
		}
		follow(40*time.Hour, 1)
		if changes := follow(40*time.Hour, 1); changes != 0 {
			t.Errorf("a restart of the agent made %d changes", changes)
		}
		if changes := follow(10*time.Hour, 2); changes != 1 {
			t.Errorf("the renewal made %d changes, want 1", changes)
		}
		follow(80*time.Hour+time.Minute, 3)
	})
}
