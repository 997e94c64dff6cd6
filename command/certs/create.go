package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

var createCA = cli.Command{
	Name:    "tls ca create",
	Summary: "Make a certificate authority",
	Help:    "Writes nomad-agent-ca.pem and its key to the current folder. No agent needs the key: keep it off them.",
	Example: "nomad tls ca create",
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		ca := &x509.Certificate{IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature}
		days := f.Int("days", 1825, "The `number` of days for which it is valid.")
		domain := f.String("domain", agentDomain, "The cluster's `domain`, which also names the files.")
		constrained := f.Bool("name-constraint", false, "Let it vouch only for the domain, localhost and additional domains.")
		additional := f.Strings("additional-domain", "Another `domain` that -name-constraint allows.")
		f.StringVar(&ca.Subject.CommonName, "common-name", "Caravan Agent CA", "The authority's `name`.")
		for name, field := range map[string]*[]string{
			"country": &ca.Subject.Country, "province": &ca.Subject.Province, "locality": &ca.Subject.Locality,
			"street-address": &ca.Subject.StreetAddress, "postal-code": &ca.Subject.PostalCode,
			"organization": &ca.Subject.Organization, "organizational-unit": &ca.Subject.OrganizationalUnit,
		} {
			f.Func(name, "This `part` of the authority's subject.", func(value string) error {
				*field = append(*field, value)
				return nil
			})
		}
		return func(_ context.Context, c *cli.Call) error {
			switch {
			case *constrained:
				ca.PermittedDNSDomainsCritical = true
				ca.PermittedDNSDomains = append(slices.Compact([]string{*domain, agentDomain, "localhost"}), *additional...)
			case len(*additional) > 0:
				return errors.New("-additional-domain needs -name-constraint")
			}
			return issue(c, *domain+"-agent-ca", *days, ca, nil, nil)
		}
	},
}

var createCert = cli.Command{
	Name:    "tls cert create",
	Summary: "Make a certificate for a server, a client or the CLI",
	Help: `Writes <region>-<role>-nomad.pem and its key to the current folder. All the servers
of a region can share one, and so can all its clients.`,
	Example: "nomad tls cert create -server -region eu",
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		roles := map[string]*bool{
			"server": f.Bool("server", false, "Make a server's certificate. Whoever holds it controls the cluster."),
			"client": f.Bool("client", false, "Make a client's certificate."),
			"cli":    f.Bool("cli", false, "Make a certificate for calling the API."),
		}
		days := f.Int("days", 365, "The `number` of days for which it is valid.")
		region := f.String("region", "global", "The agents' `region`.")
		f.StringVar(region, "cluster-region", *region, "The same as -region, for a `region`.")
		domain := f.String("domain", agentDomain, "The cluster's `domain`.")
		caFile := f.String("ca", "", "The authority's `file`, by default <domain>-agent-ca.pem.")
		keyFile := f.String("key", "", "The `file` of its key, by default <domain>-agent-ca-key.pem.")
		names := f.Strings("additional-dnsname", "Another `name` beside localhost.")
		addrs := f.Strings("additional-ipaddress", "Another `address` beside 127.0.0.1.")
		return func(_ context.Context, c *cli.Call) error {
			maps.DeleteFunc(roles, func(_ string, chosen *bool) bool { return !*chosen })
			if len(roles) != 1 {
				return errors.New("give one of -server, -client and -cli")
			}
			role := slices.Collect(maps.Keys(roles))[0]
			cert, err := template(role, *region, *domain, *names, *addrs)
			if err != nil {
				return err
			}
			ca, err := tls.LoadX509KeyPair(cmp.Or(*caFile, *domain+"-agent-ca.pem"), cmp.Or(*keyFile, *domain+"-agent-ca-key.pem"))
			if err != nil {
				return fmt.Errorf(`reading the authority that "nomad tls ca create" makes: %w`, err)
			}
			return issue(c, strings.Join([]string{*region, role, *domain}, "-"), *days, cert, ca.Leaf, ca.PrivateKey)
		}
	},
}

func template(role, region, domain string, names, addrs []string) (*x509.Certificate, error) {
	own := strings.Join([]string{role, region, domain}, ".")
	cert := &x509.Certificate{
		Subject:     pkix.Name{CommonName: own},
		DNSNames:    append(slices.Compact([]string{own, transport.CertName(role, region), "localhost"}), names...),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if role != "cli" {
		cert.ExtKeyUsage = append(cert.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, addr := range append([]string{"127.0.0.1"}, addrs...) {
		ip := net.ParseIP(addr)
		if ip == nil {
			return nil, fmt.Errorf("%q is not an IP address", addr)
		}
		cert.IPAddresses = append(cert.IPAddresses, ip)
	}
	return cert, nil
}
