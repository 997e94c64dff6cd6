//go:build linux

package identity

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/keyring"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func newIssuer(cfg Config) *Issuer {
	store := state.New()
	commit := func(_ context.Context, command state.Command) (state.Result, error) {
		result := store.Execute(state.NewEntry(command))
		return result, result.Err
	}
	keys := &keyring.Keyring{Store: store, Commit: commit, Peers: func() []http.RoundTripper { return nil }}
	return &Issuer{Config: cfg, Region: "west", Store: store, Keys: keys, Commit: commit}
}

// allocWith returns an allocation of a dispatched job, whose task "main" has the given HCL.
func allocWith(t *testing.T, task string) *model.Allocation {
	job := harness.Must(jobspec.Parse(jobspec.Source{Text: []byte("job \"etl\" {\ngroup \"g\" {\ntask \"main\" {\n" + task + "\n}\n}\n}")}))(t)
	jobspec.SetDefaults(job)
	job.ID, job.ParentID, job.Owner = "etl/dispatch-1", "etl", "ada"
	return &model.Allocation{ID: "a1", Namespace: "lab", JobID: job.ID, TaskGroup: "g", Job: job}
}

func signed(t *testing.T, i *Issuer, a *model.Allocation, name string) string {
	return harness.Must(i.ForTask(t.Context(), a, &model.Node{Datacenter: "dc2"}, a.Group().Task("main"), name))(t)
}

// published returns the key set as another system receives it.
func published(t *testing.T, i *Issuer) (set jose.JSONWebKeySet) {
	text := harness.Must(json.Marshal(harness.Must(i.PublicKeys(t.Context()))(t)))(t)
	if err := json.Unmarshal(text, &set); err != nil || slices.ContainsFunc(set.Keys, func(k jose.JSONWebKey) bool { return !k.IsPublic() }) {
		t.Fatalf("the key set is damaged, or has a private key: %v", err)
	}
	return set
}

func claimsIn(token string, keys jose.JSONWebKeySet) (claims map[string]any, _ error) {
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return nil, err
	}
	err = parsed.Claims(keys, &claims)
	return claims, err
}

func TestAnotherSystemReadsATasksClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(Config{
			URL: "https://nomad.example", Vaults: map[string]Vault{model.DefaultCluster: {
				Identity: &model.WorkloadIdentity{Audience: []string{"vault.io"}, TTL: time.Hour},
				Claims:   map[string]string{"place": "${job.region}/${node.datacenter}", "nomad_task": "another"},
			}},
		})
		a := allocWith(t, `vault { role = "reader" }`)
		i.AddImplicit(a.Job, false)
		keys := published(t, i) // before the token exists
		got := harness.Must(claimsIn(signed(t, i, a, "vault_default"), keys))(t)
		now := float64(time.Now().Unix())
		want := map[string]any{
			"iss": "https://nomad.example", "sub": "west:lab:etl:g:main:vault_default", "aud": "vault.io", "jti": got["jti"],
			"iat": now - 60, "nbf": now - 60, "exp": now + 3600, "place": "west/dc2", "vault_role": "reader",
			"nomad_namespace": "lab", "nomad_job_id": "etl", "nomad_allocation_id": "a1", "nomad_task": "main", "caravan_owner": "ada",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAUserGetsNothingByTakingAJobsName(t *testing.T) {
	i, a := newIssuer(Config{}), allocWith(t, "")
	a.Job.RunsAs = model.RunsAsOwner
	claims := harness.Must(i.Verify(t.Context(), signed(t, i, a, "")))(t)
	if claims.JobID != "~ada/etl" || claims.Subject != "west:lab:~ada/etl:g:main:default" {
		t.Errorf("the claims are %+v", claims)
	}
}

func TestTheAPITakesOnlyLiveTokensThatAreMeantForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i, a := newIssuer(Config{}), allocWith(t, "identity { ttl = \"1h\" }\nidentity {\nname = \"aws\"\naud = [\"sts\"]\n}")
		own, foreign := signed(t, i, a, ""), signed(t, i, a, "aws")
		key := harness.Must(i.signingKey(t.Context(), time.Now()))(t)
		withMAC := func(id string, secret []byte) string {
			signer := harness.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: secret}, new(jose.SignerOptions).WithHeader("kid", id)))(t)
			return harness.Must(jwt.Signed(signer).Claims(Claims{AllocID: "a1", Task: "main"}).Serialize())(t)
		}
		stored := state.SigningKeys.Get(i.Store.Read(), key.KeyID)
		for name, c := range map[string]struct {
			token string
			want  error
		}{
			"the default identity":          {own, nil},
			"one for another system":        {foreign, ErrAudience},
			"another cluster's":             {signed(t, newIssuer(Config{}), a, ""), ErrUnknown},
			"with another's signature":      {own[:strings.LastIndex(own, ".")] + foreign[strings.LastIndex(foreign, "."):], ErrUnknown},
			"with the public key as a MAC":  {withMAC(stored.ID, stored.Public), ErrUnknown},
			"stored from the first release": {withMAC(stored.RootKeyID, harness.Must(i.Keys.IdentityMAC(t.Context(), stored.RootKeyID))(t)), nil},
			"no JWT":                        {"a.b.c", ErrUnknown},
		} {
			if claims, err := i.Verify(t.Context(), c.token); !errors.Is(err, c.want) || err == nil && claims.AllocID != "a1" {
				t.Errorf("%s: got %+v and %v, want the error %v", name, claims, err, c.want)
			}
		}
		time.Sleep(time.Hour + time.Second)
		if _, err := i.Verify(t.Context(), own); !errors.Is(err, ErrExpired) {
			t.Errorf("after its ttl: %v", err)
		}
		if _, err := i.ForTask(t.Context(), a, nil, a.Group().Task("main"), "vault_default"); !errors.Is(err, ErrNotAsked) {
			t.Errorf("an identity that the job lacks: %v", err)
		}
	})
}

func TestANodeNamesOnlyItsAllocationsServices(t *testing.T) {
	i, a := newIssuer(Config{}), allocWith(t, "service {\nname = \"web-${meta.rack}\"\nidentity {}\n}\nservice { name = \"plain\" }")
	for name, allowed := range map[string]bool{"web-r1": true, "db": false, "a-web-r1": false, "plain": false} {
		token, err := i.ForService(t.Context(), a, "main", name)
		if (err == nil) != allowed {
			t.Errorf("%s: %v", name, err)
		} else if claims, _ := claimsIn(token, published(t, i)); allowed && (claims["nomad_service"] != name || claims["nomad_task"] != nil) {
			t.Errorf("%s has the claims %v", name, claims)
		}
	}
}

func TestKeysArePublishedAheadAndWithdrawnWhenSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		i, a := newIssuer(Config{KeyLifetime: 8 * day}), allocWith(t, "")
		go i.RotateKeys(t.Context(), hclog.NewNullLogger())
		first := signed(t, i, a, "")
		time.Sleep(5 * day)
		cached := published(t, i)

		time.Sleep(3*day + 30*time.Minute)
		second := signed(t, i, a, "")
		if _, err := claimsIn(second, cached); err != nil || len(cached.Keys) != 2 {
			t.Errorf("a verifier with the %d keys of three days ago: %v", len(cached.Keys), err)
		}
		harness.Must(i.Verify(t.Context(), first))(t)

		time.Sleep(time.Hour)
		if _, err := claimsIn(first, published(t, i)); err == nil {
			t.Error("a key that no task can hold is still published")
		}

		oldRoot := harness.Must(i.Keys.ActiveID(t.Context()))(t)
		harness.Must(i.Keys.Rotate(t.Context()))(t)
		third := signed(t, i, a, "")
		harness.Must(i.Verify(t.Context(), second))(t)
		harness.Must(i.Commit(t.Context(), state.DeleteRootKey{KeyID: oldRoot}))(t)
		harness.Must(claimsIn(third, published(t, i)))(t)
		if _, err := claimsIn(second, published(t, i)); err == nil {
			t.Error("a key outlived its root key")
		}
	})
}

func TestAKeyStaysWhileATaskMayHoldItsToken(t *testing.T) {
	stopped := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		task    string
		created time.Duration
		want    bool
	}{
		{`identity { env = true }`, -time.Hour, true},
		{`identity { env = true }`, time.Hour, false},
		{"identity {\nfile = true\nttl = \"3h\"\n}", -time.Hour, true},
		{"identity {\nfile = true\nttl = \"1h\"\n}", -time.Hour, false},
		{`identity { name = "vault_default" }`, -time.Hour, false},
	} {
		a := allocWith(t, c.task)
		a.CreateTime = stopped.Add(c.created).UnixNano()
		if got := mayHold(a, &state.SigningKey{SignsUntil: stopped}, stopped.Add(2*time.Hour)); got != c.want {
			t.Errorf("%q, created at %v: %v, want %v", c.task, c.created, got, c.want)
		}
	}
}

func TestWhichTasksLogInToVault(t *testing.T) {
	cfg := Config{Vaults: map[string]Vault{model.DefaultCluster: {Identity: &model.WorkloadIdentity{Audience: []string{"vault.io"}}}}}
	for _, c := range []struct {
		task                        string
		serversIssue, logsIn, warns bool
	}{
		{`vault {}`, true, true, false},
		{`vault { policies = ["a"] }`, true, false, false},
		{`vault { policies = ["a"] }`, false, true, true},
		{"vault {\npolicies = [\"a\"]\nrole = \"r\"\n}", true, true, true},
		{``, false, false, false},
	} {
		a := allocWith(t, c.task)
		warnings := cfg.AddImplicit(a.Job, c.serversIssue)
		cfg.AddImplicit(a.Job, c.serversIssue) // as when an inspected job is run again
		if got := a.Group().Task("main").Identities; (len(got) == 1) != c.logsIn || (len(warnings) > 0) != c.warns {
			t.Errorf("%+v: %d identities, and the warnings %q", c, len(got), warnings)
		}
	}
}
