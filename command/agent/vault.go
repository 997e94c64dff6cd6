package agent

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// separateVaults takes the vault blocks that have a name of their own out of body, and returns them
// by name. Decoding the files as one would merge them with the default Vault's.
func separateVaults(body hclfile.Body) (rest hclfile.Body, named map[string]hclfile.Body) {
	named = map[string]hclfile.Body{}
	for _, item := range body {
		if item.Key != "vault" {
			rest = append(rest, item)
			continue
		}
		blocks, isList := item.Value.([]any) // as JSON writes several
		if !isList {
			blocks = []any{item.Value}
		}
		for _, block := range blocks {
			item.Value = block
			if name := nameIn(block); name == "" || name == model.DefaultCluster {
				rest = append(rest, item)
			} else {
				named[name] = append(named[name], item)
			}
		}
	}
	return rest, named
}

// nameIn returns the name that a block gives itself. What is no block has none, and fails to decode.
func nameIn(block any) (name string) {
	body, _ := block.(hclfile.Body)
	for _, item := range body {
		if item.Key == "name" && item.Value != nil {
			name = fmt.Sprint(item.Value)
		}
	}
	return name
}

// decodeVaults merges the blocks of each name.
func decodeVaults(decoder *hclfile.Decoder, named map[string]hclfile.Body) (all []vault.Config, _ error) {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(named)) {
		var file struct {
			Vault vault.Config `hcl:"vault,block"`
		}
		errs = append(errs, decoder.Decode(named[name], &file))
		all = append(all, file.Vault)
	}
	return all, errors.Join(errs...)
}

// vaults returns the default Vault's settings and those of the others, by name.
func (c *Config) vaults() map[string]vault.Config {
	all := map[string]vault.Config{model.DefaultCluster: c.Vault}
	for _, other := range c.OtherVaults {
		all[other.Name] = other
	}
	return all
}

func (c *Config) vaultWarnings() (warnings []string) {
	for _, block := range append([]vault.Config{c.Vault}, c.OtherVaults...) {
		if !block.Enabled && !reflect.ValueOf(block).IsZero() {
			warnings = append(warnings, "the "+block.Title()+" block has no effect without enabled = true")
		}
	}
	return warnings
}

func (c *Config) checkVaults() error {
	var errs []error
	for _, other := range c.OtherVaults {
		if !jobspec.ValidVaultName(other.Name) {
			errs = append(errs, fmt.Errorf(`vault.name must be a name of letters, digits, "-" and "_", not %q`, other.Name))
		}
		for _, name := range negatives(reflect.ValueOf(other), other.Title()+".") {
			errs = append(errs, fmt.Errorf("%s must not be negative", name))
		}
		errs = append(errs, other.Check())
	}
	return errors.Join(errs...)
}

// vaultClients returns a client, which has sent nothing yet, for each Vault that the agent calls.
func (c *Config) vaultClients() (map[string]*vault.Client, error) {
	clients := map[string]*vault.Client{}
	for name, block := range c.vaults() {
		calls := c.Client.Enabled || block.HasAddress() || block.ServerToken() != ""
		if !block.Enabled || !calls {
			continue
		}
		client, err := vault.New(block)
		if err != nil {
			return nil, err
		}
		clients[name] = client
	}
	return clients, nil
}
