package template

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	vaultapi "github.com/hashicorp/vault/api"

	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/vault"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// certificate is what pkiCert yields, in PEM.
type certificate struct {
	Cert, Key, CA string
	CAChain       []string
}

// Data lets templates write .Data.Cert too, as they may in consul-template.
func (c certificate) Data() certificate { return c }

// pkiCert has Vault issue a certificate. Unlike secret, it keeps one that is still good when the
// agent restarts or the task's token is replaced, so that neither restarts the task.
func (p *pass) pkiCert(path string, arguments ...string) (certificate, error) {
	if p.set.Vault == nil {
		return certificate{}, errNoVault
	}
	pairs, err := parsePairs(arguments)
	if err != nil {
		return certificate{}, err
	}
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", path, arguments)))
	issuer := &certificateIssuer{
		dir: p.set.Dir, file: filepath.Join(p.set.Task, allocdir.Secrets, ".certificate-"+key[:16]),
		request: vault.Secret{Token: p.set.Vault, Path: path, Write: pairs},
	}
	return outside(p, kindVariable, key, fmt.Sprintf("Vault certificate %q", path), issuer.next)
}

// certificateIssuer is the succession of the certificates that answer one request.
type certificateIssuer struct {
	dir allocdir.Dir
	// file holds kept for the next agent. It is among the task's secrets, and so in memory.
	file    string
	request vault.Secret

	// secret is nil before the first call of next.
	secret *vault.Secret
	// kept is nil if the latest certificate has a lease. That ends with the token, which secret follows.
	kept *keptCertificate
}

type keptCertificate struct {
	Certificate certificate
	RenewAt     time.Time
}

// next returns a certificate. From the second time on, it first waits until the last is due for renewal.
func (c *certificateIssuer) next(ctx context.Context) (certificate, error) {
	if c.secret == nil {
		c.secret = new(c.request)
		c.kept = c.load()
		if c.kept != nil {
			return c.kept.Certificate, nil
		}
	}
	if c.kept != nil {
		if !pace.Sleep(ctx, time.Until(c.kept.RenewAt)) {
			return certificate{}, ctx.Err()
		}
		c.secret, c.kept = new(c.request), nil // a new one does not wait
	}
	reply, err := c.secret.Next(ctx)
	if err != nil {
		return certificate{}, err
	}
	issued, expires, err := certificateOf(reply)
	if err != nil || reply.LeaseID != "" {
		return issued, err
	}
	c.kept = &keptCertificate{issued, time.Now().Add(vault.ReplaceAfter(time.Until(expires)))}
	text, _ := json.Marshal(c.kept)                          // text, and a time of this century
	_ = c.dir.WriteFile(c.file, text, 0o600, allocdir.Agent) // without it the next agent gets a new one
	return issued, nil
}

// load returns the certificate that an earlier issuer kept, if that is not yet due for renewal.
func (c *certificateIssuer) load() *keptCertificate {
	var kept keptCertificate
	text, err := c.dir.As(runas.Agent).ReadFile(c.file, maxBytes)
	if err != nil || json.Unmarshal(text, &kept) != nil || !time.Now().Before(kept.RenewAt) {
		return nil
	}
	return &kept
}

func certificateOf(reply *vaultapi.Secret) (_ certificate, expires time.Time, _ error) {
	asPEM := func(value any) string {
		if text, _ := value.(string); text != "" {
			return text + "\n" // Vault leaves it off, and templates put one block after another
		}
		return ""
	}
	c := certificate{Cert: asPEM(reply.Data["certificate"]), Key: asPEM(reply.Data["private_key"]), CA: asPEM(reply.Data["issuing_ca"])}
	chain, _ := reply.Data["ca_chain"].([]any)
	for _, authority := range chain {
		c.CAChain = append(c.CAChain, asPEM(authority))
	}
	block, rest := pem.Decode([]byte(c.Cert))
	for block != nil && block.Type != "CERTIFICATE" { // a pem_bundle begins with the key
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return certificate{}, expires, errors.New("the reply has no certificate in PEM")
	}
	parsed, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return certificate{}, expires, err
	}
	return c, parsed.NotAfter, nil
}
