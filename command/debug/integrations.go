package debug

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
)

// integrations are the Consul and the Vault that flags name. Without a flag, neither is contacted from here.
type integrations struct {
	consulConfig    consul.Config
	consulTokenFile string
	vaultConfig     vault.Config

	consul *consul.Client
	vault  *vault.Client
}

func (i *integrations) declareIntegrations(f *cli.Flags) {
	c, v := &i.consulConfig, &i.vaultConfig
	f.StringVar(&c.Address, "consul-http-addr", "", "The `url` of a Consul agent to ask from here.")
	f.StringVar(&c.Token, "consul-token", "", "The `secret` of a token for it.")
	f.StringVar(&i.consulTokenFile, "consul-token-file", "", "A `file` that holds that secret.")
	f.StringVar(&v.Address, "vault-address", "", "The `url` of a Vault to ask from here.")
	f.StringVar(&v.Token, "vault-token", "", "The `secret` of a token for it.")
	tls := func(name string, ca, caPath, cert, key *string) {
		prefix := strings.ToLower(name)
		f.StringVar(ca, prefix+"-ca-cert", "", "A PEM `file` of authorities to trust for "+name+".")
		f.StringVar(caPath, prefix+"-ca-path", "", "A `folder` of such files.")
		f.StringVar(cert, prefix+"-client-cert", "", "The PEM `file` of a client certificate for "+name+".")
		f.StringVar(key, prefix+"-client-key", "", "The PEM `file` of its key.")
	}
	tls("Consul", &c.CAFile, &c.CAPath, &c.CertFile, &c.KeyFile)
	tls("Vault", &v.CAFile, &v.CAPath, &v.CertFile, &v.KeyFile)
}

// connectIntegrations makes the clients, which have sent nothing yet.
func (i *integrations) connectIntegrations(c *cli.Call) (err error) {
	if i.consulTokenFile != "" && i.consulConfig.Token == "" {
		text, err := c.ReadText(i.consulTokenFile)
		if err != nil {
			return err
		}
		i.consulConfig.Token = strings.TrimSpace(string(text))
	}
	if i.consulConfig.LacksAddress() {
		return errors.New("the -consul flags need -consul-http-addr or CONSUL_HTTP_ADDR")
	}
	if i.consul, err = consul.New(i.consulConfig); err != nil {
		return err
	}
	i.vaultConfig.Enabled = !reflect.ValueOf(i.vaultConfig).IsZero()
	i.vault, err = vault.New(i.vaultConfig)
	return err
}

// askIntegrations captures the Consul and the Vault that flags name.
func (s *session) askIntegrations(ctx context.Context) {
	if s.consul != nil {
		s.note("Consul", s.writeJSON("cluster/consul.json", s.consul.State(ctx)))
	}
	if s.vault != nil {
		s.note("Vault", s.writeJSON("cluster/vault.json", s.vault.As(s.vaultConfig.Token, "").State(ctx)))
	}
}

// saveIntegrations captures Consul and Vault as an agent sees them. It writes nothing of one that is not configured.
func (s *session) saveIntegrations(ctx context.Context, a agent, round int) error {
	return s.download(ctx, a.route("agent", "integrations"), func(body io.Reader) error {
		var states map[string]json.RawMessage
		err := json.NewDecoder(body).Decode(&states)
		for _, name := range []string{"Consul", "Vault"} {
			if state := states[name]; state != nil {
				err = errors.Join(err, s.writeJSON(a.file("%s_%04d.json", strings.ToLower(name), round), state))
			}
		}
		return err
	})
}
