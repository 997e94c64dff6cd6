//go:build linux

package docker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"

	"github.com/caravan-scheduler/nomad/jobspec"
)

// hubAddress is the name under which Docker's tools file the login for docker.io.
const hubAddress = "https://index.docker.io/v1/"

// credentials returns the encoded login for a registry: the task's, or else one from the
// node's config file or its helper, or else none.
func (d *Driver) credentials(ctx context.Context, domain string, own *jobspec.DockerAuth) (string, error) {
	if own != nil && own.Username+own.Password != "" {
		return authconfig.Encode(registry.AuthConfig{Username: own.Username, Password: own.Password, ServerAddress: own.ServerAddress})
	}
	var file struct {
		Auths       map[string]registry.AuthConfig
		CredHelpers map[string]string
		CredsStore  string
	}
	if path := d.config.Auth.Config; path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file); err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
	}
	for address, login := range file.Auths {
		if domainOf(address) != domain || file.CredHelpers[domain] != "" || login.Auth+login.Password+login.IdentityToken == "" {
			continue
		}
		if login.Auth != "" {
			pair, err := base64.StdEncoding.DecodeString(login.Auth)
			if err != nil {
				return "", fmt.Errorf("%s: the login for %s: %w", d.config.Auth.Config, address, err)
			}
			login.Username, login.Password, _ = strings.Cut(string(pair), ":")
		}
		login.Auth, login.ServerAddress = "", address
		return authconfig.Encode(login)
	}
	if helper := cmp.Or(file.CredHelpers[domain], file.CredsStore, d.config.Auth.Helper); helper != "" {
		return askHelper(ctx, "docker-credential-"+helper, domain)
	}
	return "", nil
}

// domainOf reduces a key of Docker's config file, which may be a URL, to a registry's name.
func domainOf(address string) string {
	address = strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://")
	domain, _, _ := strings.Cut(address, "/")
	if domain == "index.docker.io" {
		return "docker.io"
	}
	return domain
}

func askHelper(ctx context.Context, program, address string) (string, error) {
	if address == "docker.io" {
		address = hubAddress
	}
	ctx, cancel := context.WithTimeout(ctx, defaultPullTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "get")
	cmd.Stdin = strings.NewReader(address)
	output, err := cmd.Output()
	if err != nil && bytes.Contains(output, []byte("credentials not found")) { // the protocol's way to say none
		return "", nil
	}
	var login struct{ Username, Secret string }
	if err == nil {
		err = json.Unmarshal(output, &login)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", program, err) // without its output, which may hold a secret
	}
	if login.Username == "<token>" {
		return authconfig.Encode(registry.AuthConfig{IdentityToken: login.Secret, ServerAddress: address})
	}
	return authconfig.Encode(registry.AuthConfig{Username: login.Username, Password: login.Secret, ServerAddress: address})
}
