package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
)

// DefaultAddress is where an agent listens unless it is told otherwise.
const DefaultAddress = "http://127.0.0.1:4646"

// Config says which agent to call, and as whom. The zero value is usable.
type Config struct {
	// Address is the agent's URL. It may carry a user and password for a proxy.
	// With unix:///path it is the agent's socket, where a caller without a token is known by their account.
	Address   string
	Region    string
	Namespace string
	// Token is the secret ID of an ACL token.
	Token string
	TLS   TLSConfig
	// CheckConn, if set, may refuse each new TCP connection before anything is sent on it.
	// It is not used with HTTPClient.
	CheckConn func(context.Context, net.Conn) error
	// HTTPClient, if set, is used in place of one made from TLS.
	HTTPClient *http.Client
}

// TLSConfig names the PEM files of an https connection.
type TLSConfig struct {
	// CACert is a file of trusted authorities, and CAPath a folder of such
	// files. With neither, the system's are trusted.
	CACert     string
	CAPath     string
	ClientCert string
	ClientKey  string
	ServerName string
	SkipVerify bool
}

// ConfigFromEnv reads the NOMAD_* environment variables that the CLI reads.
func ConfigFromEnv() Config {
	skipVerify, _ := strconv.ParseBool(os.Getenv("NOMAD_SKIP_VERIFY")) // anything unclear verifies
	return Config{
		Address:   os.Getenv("NOMAD_ADDR"),
		Region:    os.Getenv("NOMAD_REGION"),
		Namespace: os.Getenv("NOMAD_NAMESPACE"),
		Token:     os.Getenv("NOMAD_TOKEN"),
		TLS: TLSConfig{
			CACert:     os.Getenv("NOMAD_CACERT"),
			CAPath:     os.Getenv("NOMAD_CAPATH"),
			ClientCert: os.Getenv("NOMAD_CLIENT_CERT"),
			ClientKey:  os.Getenv("NOMAD_CLIENT_KEY"),
			ServerName: os.Getenv("NOMAD_TLS_SERVER_NAME"),
			SkipVerify: skipVerify,
		},
	}
}

func (c TLSConfig) httpClient(check func(context.Context, net.Conn) error) (*http.Client, error) {
	roots, err := c.authorities()
	if err != nil {
		return nil, fmt.Errorf("loading the CA certificate: %w", err)
	}
	config := &tls.Config{RootCAs: roots, ServerName: c.ServerName, InsecureSkipVerify: c.SkipVerify}
	if (c.ClientCert == "") != (c.ClientKey == "") {
		return nil, errors.New("a client certificate and its key must be given together")
	}
	if c.ClientCert != "" {
		cert, err := tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("loading the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{cert}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	if dial := transport.DialContext; check != nil {
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			if err := check(ctx, conn); err != nil {
				return nil, errors.Join(err, conn.Close())
			}
			return conn, nil
		}
	}
	return &http.Client{Transport: transport, CheckRedirect: keepTokenHome}, nil
}

// keepTokenHome refuses a redirect to another host: net/http would send it the token.
func keepTokenHome(req *http.Request, via []*http.Request) error {
	if home := via[0].URL; req.URL.Host != home.Host || req.URL.Scheme != home.Scheme || len(via) >= 10 {
		return http.ErrUseLastResponse
	}
	return nil
}

func (c TLSConfig) authorities() (*x509.CertPool, error) {
	source, files := cmp.Or(c.CACert, c.CAPath), []string{c.CACert}
	if source == "" {
		return nil, nil
	}
	if c.CACert == "" {
		entries, err := os.ReadDir(c.CAPath)
		if err != nil {
			return nil, err
		}
		files = nil
		for _, entry := range entries {
			if !entry.IsDir() {
				files = append(files, filepath.Join(c.CAPath, entry.Name()))
			}
		}
	}
	pool, found := x509.NewCertPool(), false
	for _, file := range files {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		found = pool.AppendCertsFromPEM(pem) || found
	}
	if !found {
		return nil, fmt.Errorf("%s holds no PEM certificate", source)
	}
	return pool, nil
}
