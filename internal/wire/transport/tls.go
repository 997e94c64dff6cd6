package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
)

// TLSConfig is the agent's tls block.
type TLSConfig struct {
	HTTP                 bool   `hcl:"http,optional"`
	RPC                  bool   `hcl:"rpc,optional"`
	CAFile               string `hcl:"ca_file,optional"`
	CertFile             string `hcl:"cert_file,optional"`
	KeyFile              string `hcl:"key_file,optional"`
	VerifyServerHostname bool   `hcl:"verify_server_hostname,optional"`
	VerifyHTTPSClient    bool   `hcl:"verify_https_client,optional"`
	// RPCUpgradeMode lets plain connections in while a cluster moves to TLS.
	RPCUpgradeMode bool   `hcl:"rpc_upgrade_mode,optional"`
	MinVersion     string `hcl:"tls_min_version,optional"`
}

// TLS is an agent's certificates and TLS settings. They can be replaced while it
// runs. New certificates apply to new connections, and new rules of trust also
// end the RPC connections that were let in under the old ones. A nil
// *TLS means plain text.
type TLS struct {
	region  string
	current atomic.Pointer[credentials]
	// password is set by [TLS.Seal].
	password []byte
	// doubtsStrangers is set by [TLS.DoubtStrangers].
	doubtsStrangers bool
}

type credentials struct {
	TLSConfig
	cert       tls.Certificate
	roots      *x509.CertPool
	minVersion uint16
	// trusted ends when the rules for RPC connections change.
	trusted  context.Context
	distrust context.CancelFunc
}

// NewTLS loads the files that cfg names, for an agent in region.
func NewTLS(region string, cfg TLSConfig) (*TLS, error) {
	t := &TLS{region: region}
	return t, t.Reload(cfg)
}

// Check reports what is wrong with the settings, without reading any file.
func (c TLSConfig) Check() error {
	switch {
	case c.MinVersion != "" && c.MinVersion != "tls12" && c.MinVersion != "tls13":
		return fmt.Errorf(`tls_min_version must be "tls12" or "tls13", not %q`, c.MinVersion)
	case (c.HTTP || c.RPC) && (c.CertFile == "" || c.KeyFile == ""):
		return errors.New("tls needs cert_file and key_file")
	case (c.RPC || c.HTTP && c.VerifyHTTPSClient) && c.CAFile == "":
		return errors.New("tls needs ca_file to verify its peers")
	}
	return nil
}

// Reload replaces the settings. After an error the old ones stay in force.
func (t *TLS) Reload(cfg TLSConfig) error {
	if err := cfg.Check(); err != nil {
		return err
	}
	next := &credentials{TLSConfig: cfg, roots: x509.NewCertPool(), minVersion: tls.VersionTLS12}
	if cfg.MinVersion == "tls13" {
		next.minVersion = tls.VersionTLS13
	}
	if cfg.HTTP || cfg.RPC {
		if err := next.readFiles(); err != nil {
			return err
		}
	}
	old := t.current.Load()
	if old != nil && old.RPC == cfg.RPC && old.RPCUpgradeMode == cfg.RPCUpgradeMode &&
		old.VerifyServerHostname == cfg.VerifyServerHostname && old.roots.Equal(next.roots) {
		next.trusted, next.distrust = old.trusted, old.distrust
	} else {
		next.trusted, next.distrust = context.WithCancel(context.Background())
		if old != nil {
			defer old.distrust()
		}
	}
	t.current.Store(next)
	return nil
}

// govern returns conn, which is closed if the rules that it was made under change.
func (c *credentials) govern(conn net.Conn) net.Conn {
	stop := context.AfterFunc(c.trusted, func() { _ = conn.Close() })
	return onClose(conn, func() { stop() })
}

func (c *credentials) readFiles() (err error) {
	if c.cert, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile); err != nil {
		return fmt.Errorf("tls cert_file %s and key_file %s: %w", c.CertFile, c.KeyFile, err)
	}
	if c.CAFile == "" {
		return nil
	}
	pem, err := os.ReadFile(c.CAFile)
	if err != nil {
		return fmt.Errorf("tls ca_file: %w", err)
	}
	if !c.roots.AppendCertsFromPEM(pem) {
		return fmt.Errorf("tls ca_file %s holds no PEM certificate", c.CAFile)
	}
	return nil
}

func (t *TLS) load() *credentials {
	if t == nil {
		return &credentials{trusted: context.Background()}
	}
	return t.current.Load()
}

// HTTPS returns the HTTP port's listener, which speaks TLS whenever the settings say so.
func (t *TLS) HTTPS(l net.Listener) net.Listener { return httpsListener{l, t} }

type httpsListener struct {
	net.Listener
	tls *TLS
}

func (l httpsListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if c := l.tls.load(); err == nil && c.HTTP {
		return tls.Server(conn, c.accepting(c.VerifyHTTPSClient)), nil
	}
	return conn, err
}

func (c *credentials) accepting(mutual bool) *tls.Config {
	cfg := &tls.Config{Certificates: []tls.Certificate{c.cert}, MinVersion: c.minVersion}
	if mutual {
		cfg.ClientAuth, cfg.ClientCAs = tls.RequireAndVerifyClientCert, c.roots
	}
	return cfg
}

// dialing returns the configuration for a connection to a server of region.
func (c *credentials) dialing(region string) *tls.Config {
	cfg := &tls.Config{
		Certificates: []tls.Certificate{c.cert},
		RootCAs:      c.roots,
		MinVersion:   c.minVersion,
		ServerName:   CertName("server", region),
	}
	if !c.VerifyServerHostname {
		// crypto/tls checks name and chain together or not at all, so the chain is checked here.
		cfg.InsecureSkipVerify = true
		cfg.VerifyConnection = func(cs tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool()}
			for _, cert := range cs.PeerCertificates[1:] {
				opts.Intermediates.AddCert(cert)
			}
			_, err := cs.PeerCertificates[0].Verify(opts)
			return err
		}
	}
	return cfg
}

// CertName is the name in the certificate of a "server", "client" or "cli" of region.
func CertName(role, region string) string { return role + "." + region + ".nomad" }

func (t *TLS) homeRegion() string {
	if t == nil {
		return ""
	}
	return t.region
}
