package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	vaultapi "github.com/hashicorp/vault/api"
	"github.com/mitchellh/copystructure"

	"github.com/caravan-scheduler/nomad/client/vault"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// outside reads an input from Consul or Vault. next returns its value, and blocks from the
// second time on until there may be another. Their errors never fail a task, since an
// operator can mend them: the template waits for a first value, and keeps the last one.
func outside[T any](p *pass, kind, key, title string, next func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value   T
		problem string
	}
	var last outcome
	var version uint64
	var retry pace.Backoff
	latest, err := p.read(kind, title, key, func(ctx context.Context, _ *nodeproto.TaskQuery) (any, uint64, error) {
		if retry.Failing() {
			retry.Wait(ctx)
		}
		value, err := next(ctx)
		now := outcome{value: value}
		if err == nil {
			retry.Reset()
		} else {
			if !retry.Failing() {
				retry.Wait(ctx)
			}
			now = last
			if version == 0 {
				now.problem = strings.Join(strings.Fields(err.Error()), " ")
			}
		}
		if version == 0 || !reflect.DeepEqual(now, last) {
			last, version = now, version+1
		}
		return last, version, nil
	})
	found, _ := latest.(outcome)
	if found.problem != "" {
		err = missingError(fmt.Sprintf("%s (%s)", title, found.problem))
	}
	return found.value, err
}

var errNoVault = errors.New("it needs a vault block in the task")

func (p *pass) followSecret(secret *vault.Secret, arguments []string) (*vaultapi.Secret, error) {
	secret.Token = p.set.Vault
	if secret.Token == nil {
		return nil, errNoVault
	}
	// The arguments may be secret, and errors may quote the key.
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%v %q", secret.List, arguments)))
	latest, err := outside(p, kindVariable, key, fmt.Sprintf("Vault secret %q", secret.Path), secret.Next)
	if err != nil || latest == nil {
		return nil, cmp.Or(err, p.ctx.Err())
	}
	// mergeMap and sprig_set change the map that they are given, and the next rendering must not find it so.
	own, err := copystructure.Copy(latest)
	if err != nil {
		return nil, err
	}
	return own.(*vaultapi.Secret), nil
}

// secret reads a path, or with "key=value" arguments writes to it.
func (p *pass) secret(path string, arguments ...string) (_ *vaultapi.Secret, err error) {
	secret := &vault.Secret{Path: path}
	if len(arguments) > 0 {
		if secret.Write, err = parsePairs(arguments); err != nil {
			return nil, err
		}
	}
	return p.followSecret(secret, arguments)
}

func parsePairs(arguments []string) (map[string]any, error) {
	pairs := map[string]any{}
	for _, argument := range arguments {
		if key, value, ok := strings.Cut(argument, "="); ok {
			pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
		} else if argument != "" {
			return nil, errors.New(`what follows the path must be "key=value"`)
		}
	}
	return pairs, nil
}

func (p *pass) secrets(path string) (names []string, _ error) {
	list, err := p.followSecret(&vault.Secret{Path: path, List: true}, nil)
	if err != nil {
		return nil, err
	}
	keys, _ := list.Data["keys"].([]any)
	for _, key := range keys {
		names = append(names, fmt.Sprint(key))
	}
	slices.Sort(names)
	return names, nil
}
