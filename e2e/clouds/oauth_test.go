//go:build linux && system

package clouds

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const tokenReply = `{"access_token": "hush-access", "token_type": "Bearer"}`

// oauthAPI is a cloud's API together with its token endpoint.
type oauthAPI struct {
	mux *http.ServeMux
	url string
}

func startOAuthAPI(t *testing.T) oauthAPI {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return oauthAPI{mux, server.URL}
}

// issue gives a token for each form that accept takes, and quotes the others.
func (a oauthAPI) issue(path string, accept func(*http.Request) bool) {
	a.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		if !accept(r) {
			http.Error(w, "invalid_client "+r.PostForm.Encode(), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, tokenReply)
	})
}

// list serves pages to those with the token. The value of a parameter chooses the page.
func (a oauthAPI) list(path, parameter string, pages map[string]string) {
	a.mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hush-access" {
			http.Error(w, "no token", http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, pages[r.URL.Query().Get(parameter)])
	})
}

func TestGCELookups(t *testing.T) {
	api, key := startOAuthAPI(t), harness.Must(rsa.GenerateKey(rand.Reader, 2048))(t)
	api.issue("/token", func(r *http.Request) bool {
		if r.FormValue("grant_type") == "refresh_token" {
			return r.FormValue("refresh_token") == "hush-refresh"
		}
		signed, err := jose.ParseSignedCompact(r.FormValue("assertion"), []jose.SignatureAlgorithm{jose.RS256})
		if err != nil {
			return false
		}
		claims, err := signed.Verify(&key.PublicKey)
		return err == nil && strings.Contains(string(claims), `"joiner@lab.example"`) && strings.Contains(string(claims), "compute.readonly")
	})
	instance := func(status, tag, role, ip string) string {
		return fmt.Sprintf(`{"status": %q, "tags": {"items": [%q]}, "labels": {"role": %q}, "networkInterfaces": [{"networkIP": %q}]}`, status, tag, role, ip)
	}
	api.list("/compute/v1/projects/lab/aggregated/instances", "pageToken", map[string]string{
		"": `{"nextPageToken": "p+2", "items": {"zones/us-east1-b": {}, "zones/us-west1-a": {"instances": [` +
			instance("RUNNING", "server", "prod", "10.0.0.1") + "," + instance("TERMINATED", "server", "prod", "10.0.0.2") + `]}}}`,
		"p+2": `{"items": {"zones/us-west10-a": {"instances": [` +
			instance("RUNNING", "server", "test", "10.0.0.3") + "," + instance("RUNNING", "web", "prod", "10.0.0.4") + `]}}}`,
	})
	api.list("/compute/v1/projects/endless/aggregated/instances", "none", map[string]string{"": `{"nextPageToken": "again"}`})
	file := func(fields map[string]string) string {
		fields["token_uri"] = api.url + "/token"
		return harness.WriteFile(t, "key.json", string(harness.Must(json.Marshal(fields))(t)))
	}
	account := file(map[string]string{
		"type": "service_account", "client_email": "joiner@lab.example",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: harness.Must(x509.MarshalPKCS8PrivateKey(key))(t)})),
	})
	user := func(refresh string) []string {
		return []string{"GOOGLE_APPLICATION_CREDENTIALS=" + file(map[string]string{"type": "authorized_user", "refresh_token": refresh})}
	}

	const servers = "10.0.0.1 10.0.0.3"
	query := "provider=gce endpoint=" + api.url
	inLab := query + " project_name=lab credentials_file=" + account
	runLookups(t, map[string]lookup{
		"tag":         {query: inLab + " tag_value=server", found: servers},
		"label":       {query: inLab + " label_key=role label_value=prod", found: "10.0.0.1 10.0.0.4"},
		"both":        {query: inLab + " tag_value=server label_key=role label_value=test", found: "10.0.0.3"},
		"zones":       {query: inLab + " tag_value=server zone_pattern=us-west1-.*", found: "10.0.0.1"},
		"environment": {query: query + " project_name=lab tag_value=server", env: user("hush-refresh"), found: servers},
		"instance":    {query: query + " tag_value=server", found: servers, asksInstance: true},

		"revoked":    {query: query + " project_name=lab tag_value=server", env: user("hush/revoked"), err: "invalid_client"},
		"other type": {query: query + " project_name=lab tag_value=server credentials_file=" + file(map[string]string{"type": "external_account"}), err: `"external_account"`},
		"endless":    {query: query + " project_name=endless tag_value=server credentials_file=" + account, err: "more than 1000 pages"},
	})
}

func TestAzureLookups(t *testing.T) {
	api := startOAuthAPI(t)
	api.issue("/tenant/oauth2/v2.0/token", func(r *http.Request) bool {
		return r.FormValue("grant_type") == "client_credentials" && r.FormValue("scope") == api.url+"/.default" &&
			r.FormValue("client_id") == "app" && r.FormValue("client_secret") == "hush+app="
	})
	nic := func(role, ip string) string {
		return fmt.Sprintf(`{"tags": {"Role": %q}, "properties": {"ipConfigurations": [{"properties": {"privateIPAddress": %q}}]}}`, role, ip)
	}
	const all = "/subscriptions/sub/providers/Microsoft.Network/networkInterfaces"
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the token followed a link to another host") }))
	defer elsewhere.Close()
	api.list(all, "$skiptoken", map[string]string{
		"":  `{"value": [` + nic("server", "10.0.0.1") + "," + nic("web", "10.0.0.2") + `], "nextLink": "` + elsewhere.URL + all + `?$skiptoken=2"}`,
		"2": `{"value": [` + nic("server", "10.0.0.3") + `]}`,
	})
	api.list("/subscriptions/sub/resourceGroups/lab/providers/Microsoft.Compute/virtualMachineScaleSets/pool/networkInterfaces",
		"api-version", map[string]string{"2018-10-01": `{"value": [` + nic("", "10.0.1.1") + `]}`})

	const servers, app = "10.0.0.1 10.0.0.3", " subscription_id=sub tenant_id=tenant client_id=app secret_access_key="
	authority := "AZURE_AUTHORITY_HOST=" + api.url
	tagged := "provider=azure tag_name=role tag_value=server endpoint=" + api.url
	runLookups(t, map[string]lookup{
		"tag":       {query: tagged + app + "'hush+app=' msft_telemetry_opt_in=false", env: []string{authority}, found: servers},
		"scale set": {query: "provider=azure resource_group=lab vm_scale_set=pool endpoint=" + api.url + app + "hush+app=", env: []string{authority}, found: "10.0.1.1"},
		"environment": {
			query: tagged, found: servers,
			env: []string{authority, "ARM_SUBSCRIPTION_ID=sub", "AZURE_TENANT_ID=tenant", "ARM_CLIENT_ID=app", "ARM_CLIENT_SECRET=hush+app="},
		},
		"instance": {query: tagged, found: servers, asksInstance: true},

		"wrong identity": {query: tagged + " client_id=other", err: "Identity not found", asksInstance: true},
		"wrong secret":   {query: tagged + app + "hush+wrong=", env: []string{authority}, err: "client_secret=<redacted>"},
		"no tenant":      {query: tagged + " subscription_id=sub secret_access_key=hush", err: "needs tenant_id"},
	})
}
