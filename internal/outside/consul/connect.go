package consul

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"
)

// The node attributes that describe Consul's service mesh.
const (
	// AttrGRPC is the port at which Envoy asks for its settings, or -1.
	AttrGRPC = "consul.grpc"
	// AttrACLs is "true" if Consul wants tokens.
	AttrACLs = "consul.acls"
	// AttrEnvoy is the newest Envoy that Consul supports. Releases before 1.7.9 do not say.
	AttrEnvoy = "consul.envoy_version"
)

// meshFacts is what Consul's agent says of its mesh in /v1/agent/self.
type meshFacts struct {
	DebugConfig struct {
		ConnectEnabled, ACLsEnabled bool
		GRPCPort, GRPCTLSPort       int
	}
	XDS struct{ SupportedProxies struct{ Envoy []string } }
}

func (f *meshFacts) addTo(attributes map[string]string, tls bool) {
	config := f.DebugConfig
	port := config.GRPCPort
	if config.GRPCTLSPort > 0 && (tls || port <= 0) { // since 1.14, Consul has a port for each
		port = config.GRPCTLSPort
	}
	attributes[AttrGRPC] = strconv.Itoa(cmp.Or(port, -1))
	attributes[AttrACLs] = strconv.FormatBool(config.ACLsEnabled)
	attributes["consul.connect"] = strconv.FormatBool(config.ConnectEnabled)
	if versions := f.XDS.SupportedProxies.Envoy; len(versions) > 0 {
		attributes[AttrEnvoy] = versions[0]
	}
}

// Access is how another program on this machine reaches Consul. It has no token.
type Access struct {
	// HTTP and GRPC are "host:port" or "unix://path". GRPC is empty unless it is configured.
	HTTP, GRPC string
	// Auth is "user:password", or empty.
	Auth      string
	Namespace string
	SSL       bool
	TLS       api.TLSConfig
	// GRPCCAFile verifies the gRPC port, where that has another authority than the API.
	GRPCCAFile string
	// ShareSSL lets tasks that call the API have the files of TLS.
	ShareSSL bool
}

// accessOf takes settings that [api.NewClient] has completed from Consul's own variables.
func accessOf(c Config, settings *api.Config) Access {
	withoutScheme := func(address string) string {
		return strings.TrimPrefix(strings.TrimPrefix(address, "http://"), "https://")
	}
	a := Access{
		HTTP: withoutScheme(c.address()), GRPC: withoutScheme(cmp.Or(c.GRPCAddress, os.Getenv(api.GRPCAddrEnvName))),
		Namespace: settings.Namespace, SSL: settings.Scheme == "https", TLS: settings.TLSConfig,
		GRPCCAFile: cmp.Or(c.GRPCCAFile, os.Getenv(api.GRPCCAFileEnvName)), ShareSSL: On(c.ShareSSL),
	}
	if auth := settings.HttpAuth; auth != nil {
		a.Auth = auth.Username + ":" + auth.Password
	}
	return a
}

// Host returns the name by which Consul is called, which its certificate must have.
func (a Access) Host() string {
	if strings.HasPrefix(a.HTTP, "unix://") {
		return "localhost"
	}
	host, _, err := net.SplitHostPort(a.HTTP)
	if err != nil { // the address has no port
		return a.HTTP
	}
	return host
}

// ServiceToken asks for a token that can act as some services of the mesh.
type ServiceToken struct {
	Accessor, Namespace, Description string
	Services                         []string
}

// EnsureToken returns the secret of the token with that accessor, and makes the token if there is none.
func (c *Client) EnsureToken(ctx context.Context, asked ServiceToken) (string, error) {
	token, err := c.readToken(ctx, asked.Namespace, asked.Accessor)
	if unknownToken(err) {
		wanted := &api.ACLToken{AccessorID: asked.Accessor, Description: asked.Description}
		for _, name := range asked.Services {
			wanted.ServiceIdentities = append(wanted.ServiceIdentities, &api.ACLServiceIdentity{ServiceName: name})
		}
		err = c.write(ctx, asked.Namespace, func(w *api.WriteOptions) (err error) {
			token, _, err = c.ACL().TokenCreate(wanted, w)
			return err
		})
	}
	if err != nil {
		return "", err
	}
	return token.SecretID, nil
}

func (c *Client) readToken(ctx context.Context, namespace, accessor string) (token *api.ACLToken, _ error) {
	err := c.call(ctx, namespace, func(q *api.QueryOptions) (err error) {
		token, _, err = c.ACL().TokenRead(accessor, q)
		return err
	})
	return token, err
}

// DeleteToken destroys a token. One that is gone already is no error.
func (c *Client) DeleteToken(ctx context.Context, namespace, accessor string) error {
	err := c.write(ctx, namespace, func(w *api.WriteOptions) error {
		_, err := c.ACL().TokenDelete(accessor, w)
		return err
	})
	if !Answered(err) {
		return err
	}
	// Releases differ in what they say of a token that is gone, and say the same of a caller whose own token is.
	if _, missing := c.readToken(ctx, namespace, accessor); !unknownToken(missing) {
		return err
	}
	return c.call(ctx, "", func(q *api.QueryOptions) error {
		_, _, err := c.ACL().TokenReadSelf(q)
		return err
	})
}

// write makes one request that changes something, within the timeout.
func (c *Client) write(ctx context.Context, namespace string, request func(*api.WriteOptions) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return request((&api.WriteOptions{Namespace: namespace}).WithContext(ctx))
}

// Answered reports whether an error is Consul's own reply, and not a failure to reach it.
func Answered(err error) bool {
	_, ok := errors.AsType[api.StatusError](err)
	return ok
}

// ConfigEntry returns a configuration entry, or nil if there is none.
func (c *Client) ConfigEntry(ctx context.Context, namespace, kind, name string) (entry api.ConfigEntry, _ error) {
	err := c.call(ctx, namespace, func(q *api.QueryOptions) (err error) {
		entry, _, err = c.ConfigEntries().Get(kind, name, q)
		return err
	})
	if reply, ok := errors.AsType[api.StatusError](err); ok && reply.Code == http.StatusNotFound {
		return nil, nil
	}
	return entry, err
}

// ErrChanged means that somebody else changed a configuration entry since it was read.
var ErrChanged = errors.New("it was changed meanwhile")

// PutConfigEntry replaces the entry that has this index, or with zero makes a new one.
func (c *Client) PutConfigEntry(ctx context.Context, namespace string, entry api.ConfigEntry, index uint64) error {
	return c.write(ctx, namespace, func(w *api.WriteOptions) error {
		done, _, err := c.ConfigEntries().CAS(entry, index, w)
		return unlessDone(done, err)
	})
}

// DeleteConfigEntry removes an entry as it was read.
func (c *Client) DeleteConfigEntry(ctx context.Context, namespace string, entry api.ConfigEntry) error {
	return c.write(ctx, namespace, func(w *api.WriteOptions) error {
		done, _, err := c.ConfigEntries().DeleteCAS(entry.GetKind(), entry.GetName(), entry.GetModifyIndex(), w)
		return unlessDone(done, err)
	})
}

func unlessDone(done bool, err error) error {
	if err == nil && !done {
		return ErrChanged
	}
	return err
}
