// Package api is the Go client of Caravan's HTTP API. Objects are declared in
// package model.
//
// A read is a [Query], which can be narrowed and then fetched once or watched:
//
//	client, err := api.New(api.ConfigFromEnv())
//	job, err := client.Job("web").Get(ctx)
//	for allocs, err := range client.JobAllocs("web").Watch(ctx) { ... }
//
// A write is a method that takes a context. A refusal by the server is an
// [*Error], which [errors.Is] matches with [ErrNotFound] and its kin.
// [NewQuery], [Put], [Delete] and [Client.Do] reach any route.
package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// Client calls one agent. It is immutable, and so safe for concurrent use.
type Client struct {
	base      url.URL
	socket    string // the path that is dialed in place of base's host, if any
	http      *http.Client
	region    string
	namespace string
	token     string
}

// New returns a client. It opens no connection.
func New(config Config) (*Client, error) {
	address := cmp.Or(config.Address, DefaultAddress)
	socket := socketPath(address)
	if socket != "" {
		address, config.HTTPClient = "http://localhost", cmp.Or(config.HTTPClient, socketClient(socket))
	}
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("the address %q is not of the form http://host:port, https://host:port or unix:///path", address)
	}
	client := config.HTTPClient
	if client == nil {
		if client, err = config.TLS.httpClient(config.CheckConn); err != nil {
			return nil, err
		}
	}
	return &Client{*base, socket, client, config.Region, config.Namespace, strings.TrimSpace(config.Token)}, nil
}

// Address returns the agent's URL.
func (c *Client) Address() string {
	if c.socket != "" {
		return SocketScheme + c.socket
	}
	return c.base.Redacted()
}

// CurrentNamespace returns the namespace of requests. Empty means the default one.
func (c *Client) CurrentNamespace() string { return c.namespace }

// CurrentRegion returns the region of requests. Empty means the agent's own.
func (c *Client) CurrentRegion() string { return c.region }

// InNamespace returns a client for another namespace that shares c's connections.
func (c *Client) InNamespace(namespace string) *Client {
	other := *c
	other.namespace = namespace
	return &other
}

// InRegion returns a client for another region that shares c's connections.
func (c *Client) InRegion(region string) *Client {
	other := *c
	other.region = region
	return &other
}

// WithToken returns a client with another ACL token that shares c's connections.
func (c *Client) WithToken(token string) *Client {
	other := *c
	other.token = token
	return &other
}

// NewRequest prepares a request with the client's region, namespace and token.
// A body that is an [io.Reader] is sent as it is, and any other but nil as JSON.
func (c *Client) NewRequest(ctx context.Context, method string, route Route, body any) (*http.Request, error) {
	reader, raw := body.(io.Reader)
	if !raw && body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, fmt.Errorf("encoding the request: %w", err)
		}
		reader = bytes.NewReader(data)
	}
	params := url.Values{}
	for name, value := range map[string]string{"region": c.region, "namespace": c.namespace} {
		if value != "" {
			params.Set(name, value)
		}
	}
	maps.Copy(params, route.Params)
	req, err := http.NewRequestWithContext(ctx, method, c.base.String()+route.Path, reader)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = params.Encode()
	if !raw && body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("X-Nomad-Token", c.token)
	}
	return req, nil
}

// Send sends a request. A status other than 2xx is returned as an [*Error].
// Otherwise the caller closes the response's body.
func (c *Client) Send(req *http.Request) (*http.Response, error) {
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, errorOf(resp)
	}
	return resp, nil
}

// Do is [Client.NewRequest] followed by [Client.Send].
func (c *Client) Do(ctx context.Context, method string, route Route, body any) (*http.Response, error) {
	req, err := c.NewRequest(ctx, method, route, body)
	if err != nil {
		return nil, err
	}
	return c.Send(req)
}

// Open starts a GET request whose reply is a stream of bytes.
func (c *Client) Open(ctx context.Context, route Route) (io.ReadCloser, error) {
	resp, err := c.Do(ctx, http.MethodGet, route, nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}
