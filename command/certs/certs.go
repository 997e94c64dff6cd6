// Package certs is "nomad tls": a small certificate authority for a cluster.
package certs

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are the verbs of "tls".
var Commands = []cli.Command{
	{Name: "tls", Summary: "Make certificates for a cluster"},
	{Name: "tls ca", Summary: "Work with the certificate authority"}, createCA, info("ca"),
	{Name: "tls cert", Summary: "Work with certificates"}, createCert, info("cert"),
}

// agentDomain ends the names that agents check, whatever -domain adds.
const agentDomain = "nomad"

// issue signs template, by itself if there is no parent, and writes it and its
// new key to stem.pem and stem-key.pem.
func issue(c *cli.Call, stem string, days int, template, parent *x509.Certificate, signer crypto.PrivateKey) error {
	if days < 1 || days > 36500 {
		return fmt.Errorf("-days must be from 1 to 36500, not %d", days)
	}
	certFile, keyFile := stem+".pem", stem+"-key.pem"
	for _, path := range []string{certFile, keyFile} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists already; move it away to make another", path)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if parent == nil {
		parent, signer = template, key
	}
	template.BasicConstraintsValid = true
	template.NotBefore = time.Now().Add(-5 * time.Minute) // for clocks that lag
	template.NotAfter = time.Now().AddDate(0, 0, days)
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return err
	}
	if parent != template {
		if err := verify(certDER, parent); err != nil {
			return fmt.Errorf("this authority cannot vouch for such a certificate: %w", err)
		}
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	if err := errors.Join(
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600),
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o644),
	); err != nil {
		return err
	}
	c.Printf("==> Certificate saved to %s\n==> Private key saved to %s", certFile, keyFile)
	return nil
}

// verify catches an expired authority, or one whose name constraints forbid the names.
func verify(der []byte, authority *x509.Certificate) error {
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority)
	_, err = cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err
}

func info(kind string) cli.Command {
	return cli.Command{
		Name:    "tls " + kind + " info",
		Args:    "<file>",
		Summary: "Show a certificate's names and expiry",
		Example: "nomad tls " + kind + " info certificate.pem",
		Local:   true,
		Setup: func(f *cli.Flags) cli.Run {
			f.Format()
			return describe
		},
	}
}

// details is what -json and -t show of a certificate.
type details struct {
	SerialNumber, IssuerCN, CommonName string
	ExpiryDate                         time.Time
	DNSNames, PermittedDNSDomains      []string
	IPAddresses                        []net.IP
}

func describe(_ context.Context, c *cli.Call) error {
	text, err := c.ReadText(c.Args[0])
	if err != nil {
		return err
	}
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE" {
		return fmt.Errorf("%s is not a PEM certificate", c.Args[0])
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return err
	}
	d := details{
		SerialNumber: cert.SerialNumber.String(), IssuerCN: cert.Issuer.CommonName, CommonName: cert.Subject.CommonName, ExpiryDate: cert.NotAfter,
		DNSNames: cert.DNSNames, PermittedDNSDomains: cert.PermittedDNSDomains, IPAddresses: cert.IPAddresses,
	}
	return c.Show(d, func() error {
		c.Fields(
			"Serial Number", d.SerialNumber, "Issuer CN", d.IssuerCN, "Common Name", d.CommonName,
			"Expiry Date", d.ExpiryDate, "DNS Names", cli.Optional(d.DNSNames), "IP Addresses", cli.Optional(d.IPAddresses),
			"Permitted DNS Domains", cli.Optional(d.PermittedDNSDomains),
		)
		return nil
	})
}
