package transport

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

// sayUser answers with the name of the Unix user that it was told of, and believed.
func sayUser(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, model.Value(SocketUserOf(r.Context())).Name)
}

// takesWord reports whether the other end believes that a request comes from root on a server's socket.
func takesWord(t *testing.T, through http.RoundTripper) bool {
	ctx := WithSocketUser(t.Context(), &model.SocketUser{Name: "root", OnServer: true})
	resp := must(through.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet, "/", nil))))
	defer resp.Body.Close()
	return string(must(io.ReadAll(resp.Body))) == "root"
}

func doubting(cfg TLSConfig) *TLS {
	settings := must(NewTLS("eu", cfg))
	settings.DoubtStrangers()
	return settings
}

func TestAServerTakesAUserOnlyFromACertificateOfTheRightRole(t *testing.T) {
	issue := authority(t)
	lax := func(name string) TLSConfig { // the least that TLS can be set to check
		cfg := issue(name)
		cfg.VerifyServerHostname, cfg.RPCUpgradeMode = false, true
		return cfg
	}
	_, plain := serve(t, doubting(TLSConfig{}), sayUser)
	_, secured := serve(t, doubting(lax("server.eu.nomad")), sayUser)
	for _, c := range []struct {
		addr             string
		who              TLSConfig
		asServer, asNode bool
	}{
		{plain, TLSConfig{}, false, false},
		{secured, TLSConfig{}, false, false},
		{secured, lax("cli.eu.nomad"), false, false},
		{secured, lax("client.eu.nomad"), false, true},
		{secured, lax("server.us.nomad"), true, false},
	} {
		settings := must(NewTLS("eu", c.who))
		peers := NewPeers(settings)
		defer peers.Close()
		asServer, asNode := takesWord(t, must(peers.Session(t.Context(), "eu", c.addr))), takesWord(t, link(t, settings, c.addr))
		if asServer != c.asServer || asNode != c.asNode {
			t.Errorf("%q is believed as a server: %v, and as a node: %v", c.who.CertFile, asServer, asNode)
		}
	}

	sealed := doubting(TLSConfig{})
	sealed.Seal()
	if _, addr := serve(t, sealed, sayUser); !takesWord(t, link(t, sealed, addr)) {
		t.Error("a sealed port doubts its own process")
	}
}

func TestANodeTakesAUserOnlyFromAServerThatItCanTell(t *testing.T) {
	issue := authority(t)
	client := issue("client.eu.nomad")
	client.VerifyServerHostname = false
	for name, c := range map[string]struct {
		server, node  TLSConfig
		own, believed bool
	}{
		"plain text":             {},
		"its own process":        {own: true, believed: true},
		"a server's certificate": {server: issue("server.eu.nomad"), node: client, believed: true},
		"a person's certificate": {server: issue("cli.eu.nomad"), node: client},
	} {
		port, addr := serve(t, must(NewTLS("eu", c.server)), say("ok"))
		cfg := LinkConfig{Servers: []string{addr}, TLS: doubting(c.node)}
		if c.own {
			cfg.OwnServer = cfg.Servers
		}
		node, id := NewLink(cfg), Identity{ID: "node", Secret: "secret"}
		t.Cleanup(node.Close)
		node.Offer(id, http.HandlerFunc(sayUser))
		must(get(node))
		if got := takesWord(t, port.Node(id)); got != c.believed {
			t.Errorf("%s is believed: %v", name, got)
		}
	}
}
