package vault

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// rereadEvery is how often a secret without a lease is read again, unless it asks for sooner.
const rereadEvery = 5 * time.Minute

// Secret follows one path. One goroutine at a time may use it.
type Secret struct {
	Token *Token
	Path  string
	// Write, if it is not nil, is written to the path, and the secret is the reply. List lists the path.
	Write map[string]any
	List  bool

	last    *api.Secret
	client  *vault.Client
	expired <-chan struct{}
}

// Next reads the secret. After a success it first waits for as long as that value can be kept good.
func (s *Secret) Next(ctx context.Context) (*api.Secret, error) {
	if s.last != nil {
		s.keep(ctx)
	}
	s.client, s.expired = s.Token.Client()
	var err error
	if s.last, err = s.read(ctx); err == nil && s.last == nil {
		if !s.List {
			return nil, errors.New("there is no such secret")
		}
		s.last = &api.Secret{}
	}
	if err != nil {
		s.last = nil
	}
	if vault.Refused(err) {
		pace.Wake(s.Token.doubted)
	}
	return s.last, err
}

func (s *Secret) read(ctx context.Context) (*api.Secret, error) {
	name, query, _ := strings.Cut(strings.Trim(strings.TrimSpace(s.Path), "/"), "?")
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return nil, err
	}
	kind := "data"
	if s.List {
		kind = "metadata"
	}
	name, versioned, err := s.route(ctx, name, kind)
	switch logical := s.client.Logical(); {
	case err != nil:
		return nil, err
	case s.List:
		return logical.ListWithContext(ctx, name)
	case s.Write != nil && versioned:
		return logical.WriteWithContext(ctx, name, map[string]any{"data": s.Write})
	case s.Write != nil:
		return logical.WriteWithContext(ctx, name, s.Write)
	}
	secret, err := s.client.Logical().ReadWithDataWithContext(ctx, name, parameters)
	if versioned && secret != nil && secret.Data["metadata"] != nil && secret.Data["data"] == nil {
		return nil, err // it has been deleted
	}
	return secret, err
}

// route adds "data" or "metadata" to a path in a versioned key-value store, where users may leave it out.
func (s *Secret) route(ctx context.Context, name, kind string) (_ string, versioned bool, _ error) {
	mount, err := s.client.Logical().ReadWithContext(ctx, "sys/internal/ui/mounts/"+name)
	if vault.Refused(err) || err == nil && mount == nil {
		return name, false, nil // the read itself will say what is wrong
	}
	if err != nil {
		return "", false, err
	}
	options, _ := mount.Data["options"].(map[string]any)
	prefix := fmt.Sprint(mount.Data["path"])
	rest, inside := strings.CutPrefix(name+"/", prefix)
	if options["version"] != "2" || !inside {
		return name, false, nil
	}
	if strings.HasPrefix(rest, "data/") || strings.HasPrefix(rest, "metadata/") {
		return name, true, nil
	}
	return path.Join(prefix, kind, rest), true, nil
}

// keep renews the last value's lease, and returns when it is time for a new value.
func (s *Secret) keep(ctx context.Context) {
	if !s.last.Renewable || s.last.LeaseID == "" || s.last.LeaseDuration == 0 {
		s.sleep(ctx, lifetime(s.last, time.Now()))
		return
	}
	granted := time.Duration(s.last.LeaseDuration) * time.Second
	lease := vault.Lifetime{Longest: granted}
	ends := time.Now().Add(granted)
	for s.sleep(ctx, vault.RenewAfter(time.Until(ends))) && time.Now().Before(ends) {
		renewed, err := s.client.Sys().RenewWithContext(ctx, s.last.LeaseID, 0)
		if vault.Refused(err) {
			return
		}
		if err != nil || renewed == nil {
			continue
		}
		granted = time.Duration(renewed.LeaseDuration) * time.Second
		if lease.Ending(granted) {
			return
		}
		ends = time.Now().Add(granted)
	}
}

// lifetime returns how long a secret that cannot be renewed is used.
func lifetime(secret *api.Secret, now time.Time) time.Duration {
	number := func(key string) int64 {
		text, _ := secret.Data[key].(json.Number)
		n, _ := text.Int64() // zero if there is none
		return n
	}
	lease := time.Duration(secret.LeaseDuration) * time.Second
	switch {
	case secret.Data["certificate"] != nil && number("expiration") > 0:
		lease = time.Unix(number("expiration"), 0).Sub(now)
	case secret.LeaseID != "": // every lease ends, so 0 means within a second
	case secret.Auth != nil: // only a root token is made without a TTL
		lease = cmp.Or(time.Duration(secret.Auth.LeaseDuration)*time.Second, rereadEvery)
	case secret.Data["last_vault_rotation"] != nil:
		return time.Duration(number("ttl")+1) * time.Second
	default:
		return max(min(cmp.Or(lease, rereadEvery), rereadEvery), time.Second)
	}
	return ReplaceAfter(lease)
}

// ReplaceAfter returns how long something with that much life left is used, which leaves its task time to restart.
func ReplaceAfter(life time.Duration) time.Duration { return max(life/20*17, time.Second) }

// sleep reports whether ctx and the token, whose leases end with it, have lasted.
func (s *Secret) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.expired:
	case <-ctx.Done():
	}
	return false
}
