package transport

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// serve runs a port whose server has the ID "s1".
func serve(t *testing.T, tls *TLS, handler http.HandlerFunc) (port *Port, addr string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	port = NewPort(PortConfig{Listener: listener, ServerID: "s1", TLS: tls, Logger: hclog.NewNullLogger()})
	var wg sync.WaitGroup
	wg.Go(func() { port.Serve(t.Context(), handler) })
	t.Cleanup(wg.Wait)
	return port, listener.Addr().String()
}

func link(t *testing.T, tls *TLS, servers ...string) *Link {
	l := NewLink(LinkConfig{Servers: servers, TLS: tls})
	t.Cleanup(l.Close)
	return l
}

func get(through http.RoundTripper) (string, error) {
	resp, err := through.RoundTrip(must(http.NewRequest(http.MethodGet, "/", nil)))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func TestServerReachesANodeOnlyUnderItsSecret(t *testing.T) {
	port, addr := serve(t, nil, say("server"))
	for _, secret := range []string{"real", "guess"} {
		l := link(t, nil, addr)
		l.Offer(Identity{ID: "node", Secret: secret}, say(secret))
		if got := must(get(l)); got != "server" {
			t.Fatalf("the node heard %q", got)
		}
	}
	if got := must(get(port.Node(Identity{ID: "node", Secret: "real"}))); got != "real" {
		t.Errorf("the server reached %q", got)
	}
}

func TestProxyFailsOverUnderOneRequestID(t *testing.T) {
	seen := make(chan string, 2)
	note := func(r *http.Request) {
		seen <- fmt.Sprint(r.Header.Get(HeaderRequestID), " ", string(must(io.ReadAll(r.Body))), " ", r.Header[HeaderForNode])
	}
	_, second := serve(t, nil, func(_ http.ResponseWriter, r *http.Request) { note(r) })
	var l *Link
	_, first := serve(t, nil, func(_ http.ResponseWriter, r *http.Request) {
		note(r)
		l.SetServers([]string{second})
		l.connected().close()
	})
	l = link(t, nil, first)

	request, reply := httptest.NewRequest(http.MethodPut, "/", strings.NewReader("body")), httptest.NewRecorder()
	request.Header.Set(HeaderForNode, "from the caller")
	l.ServeHTTP(reply, request)
	if a, b := <-seen, <-seen; reply.Code != http.StatusOK || a != b || !strings.HasSuffix(a, " body []") || a[0] == ' ' {
		t.Errorf("status %d after attempts %q and %q", reply.Code, a, b)
	}
}

func TestRequestsCutShortByAMissingLeaderSaySo(t *testing.T) {
	first := make(chan struct{}, 1)
	arrived := make(chan struct{})
	_, addr := serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		select {
		case first <- struct{}{}:
			close(arrived)
			<-r.Context().Done()
			panic(http.ErrAbortHandler)
		default:
			w.Header().Set(HeaderNoLeader, "true")
		}
	})
	l, failed := link(t, nil, addr), make(chan error)
	go func() {
		_, err := get(l)
		failed <- err
	}()
	<-arrived
	l.SetServers([]string{"127.0.0.1:1"}) // a choice, which is never dialed
	must(get(l))
	if err := <-failed; err == nil || !strings.Contains(err.Error(), "no cluster leader") {
		t.Errorf("the waiting request got %v", err)
	}
}

func TestRaftStreamReachesOnlyTheServerItNames(t *testing.T) {
	port, addr := serve(t, nil, nil)
	if _, err := port.Raft().Dial(RaftTarget("s2", addr), time.Minute); err == nil || !strings.Contains(err.Error(), "belongs to server s1") {
		t.Errorf("dialing another server's ID: %v", err)
	}
}

// authority returns a function that makes the settings of an agent whose certificate has a name.
func authority(t *testing.T) func(name string) TLSConfig {
	dir, key := t.TempDir(), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		must(0, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	expiry := time.Now().Add(time.Hour)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}, IsCA: true, BasicConstraintsValid: true, NotAfter: expiry}
	caFile := write("ca", "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)))
	return func(name string) TLSConfig {
		own := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		cert := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: expiry}
		return TLSConfig{
			RPC: true, VerifyServerHostname: true, CAFile: caFile,
			CertFile: write(name, "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, cert, ca, own.Public(), key))),
			KeyFile:  write(name+".key", "EC PRIVATE KEY", must(x509.MarshalECPrivateKey(own))),
		}
	}
}

func TestCertificateRoles(t *testing.T) {
	issue := authority(t)
	_, addr := serve(t, must(NewTLS("eu", issue("server.eu.nomad"))), nil)
	foreign := authority(t)("server.eu.nomad")
	foreign.CAFile = issue("any").CAFile
	for _, c := range []struct {
		who     TLSConfig
		allowed string
	}{
		{issue("server.eu.nomad"), "RSN"},
		{issue("server.us.nomad"), "S"},
		{issue("client.eu.nomad"), "N"},
		{issue("client.us.nomad"), ""},
		{issue("cli.eu.nomad"), ""},
		{foreign, ""},
		{TLSConfig{}, ""},
	} {
		allowed := ""
		for _, hello := range []string{"Rs1\n", "S", "Neu id secret\n"} {
			if conn, err := dial(t.Context(), must(NewTLS("eu", c.who)), "eu", addr, []byte(hello)); err == nil {
				allowed += hello[:1]
				conn.Close()
			}
		}
		if allowed != c.allowed {
			t.Errorf("%s may open %q, want %q", c.who.CertFile, allowed, c.allowed)
		}
	}
}

func TestClientCertificateCannotPassForAServer(t *testing.T) {
	issue := authority(t)
	client := issue("client.eu.nomad")
	_, addr := serve(t, must(NewTLS("eu", client)), say("ok"))
	if _, err := get(link(t, must(NewTLS("eu", client)), addr)); !errors.Is(err, ErrNoServers) {
		t.Errorf("with verify_server_hostname: %v", err)
	}
	client.VerifyServerHostname = false
	if _, err := get(link(t, must(NewTLS("eu", client)), addr)); err != nil {
		t.Errorf("without it: %v", err)
	}
	client.CAFile = authority(t)("any").CAFile
	if _, err := get(link(t, must(NewTLS("eu", client)), addr)); !errors.Is(err, ErrNoServers) {
		t.Errorf("without it, trusting another authority: %v", err)
	}
}

func TestLeavingUpgradeModeCutsPlainSessions(t *testing.T) {
	issue := authority(t)
	cfg := issue("server.eu.nomad")
	cfg.RPCUpgradeMode = true
	tls := must(NewTLS("eu", cfg))
	_, addr := serve(t, tls, say("ok"))
	plain := link(t, nil, addr)
	must(get(plain))
	session := plain.connected()

	issue("server.eu.nomad") // renews the files
	must(0, tls.Reload(cfg))
	must(get(session))

	cfg.RPCUpgradeMode = false
	must(0, tls.Reload(cfg))
	<-session.mux.CloseChan()
	if _, err := get(plain); err == nil || !strings.Contains(err.Error(), "requires TLS") {
		t.Errorf("connecting again: %v", err)
	}
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	listener := LimitPerHost(must(net.Listen("tcp", "127.0.0.1:0")), 1, hclog.NewNullLogger())
	defer listener.Close()
	connect := func() net.Conn {
		conn := must(net.Dial("tcp", listener.Addr().String()))
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	connect()
	first, next := must(listener.Accept()), make(chan net.Conn)
	go func() { next <- must(listener.Accept()) }()
	if _, err := connect().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("reading past the limit: %v", err)
	}
	first.Close()
	connect()
	(<-next).Close()
}

func TestAnOlderTLSIsRefusedIfAsked(t *testing.T) {
	cfg := authority(t)("server.global.nomad")
	for least, refused := range map[string]bool{"": false, "tls13": true} {
		cfg.HTTP, cfg.MinVersion = true, least
		server := httptest.NewUnstartedServer(say("hello"))
		server.Listener = must(NewTLS("global", cfg)).HTTPS(server.Listener)
		server.Start()
		conn, err := tls.Dial("tcp", server.Listener.Addr().String(), &tls.Config{MaxVersion: tls.VersionTLS12, InsecureSkipVerify: true})
		if (err != nil) != refused {
			t.Errorf("with tls_min_version = %q, TLS 1.2 gets %v", least, err)
		} else if err == nil {
			conn.Close()
		}
		server.Close()
	}
}
