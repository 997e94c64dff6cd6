package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"strings"
)

// Route is where a request goes: an escaped path and its query parameters.
type Route struct {
	Path   string
	Params url.Values
}

// V1 returns the route /v1/segment/segment. Each segment is escaped, so a name
// from a user cannot lead to another route.
func V1(segments ...string) Route {
	var path strings.Builder
	path.WriteString("/v1")
	for _, segment := range segments {
		escaped := url.PathEscape(segment)
		if segment == "." || segment == ".." {
			escaped = strings.Repeat("%2E", len(segment))
		}
		path.WriteString("/" + escaped)
	}
	return Route{Path: path.String()}
}

// With returns the route with a query parameter set. The zero value of any type
// leaves it out; to send a zero, pass a pointer to it.
func (r Route) With(name string, value any) Route {
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.IsZero() {
		return r
	}
	params := url.Values{}
	maps.Copy(params, r.Params)
	params.Set(name, fmt.Sprint(reflect.Indirect(v)))
	return Route{r.Path, params}
}

// Put sends a write and decodes its reply.
func Put[T any](ctx context.Context, c *Client, route Route, body any) (T, error) {
	reply, _, err := exchange[T](ctx, c, http.MethodPut, route, body)
	return reply, err
}

// Delete sends a deletion and decodes its reply.
func Delete[T any](ctx context.Context, c *Client, route Route) (T, error) {
	reply, _, err := exchange[T](ctx, c, http.MethodDelete, route, nil)
	return reply, err
}

// Write sends a request whose reply says nothing but that it worked.
func (c *Client) Write(ctx context.Context, method string, route Route, body any) error {
	_, _, err := exchange[json.RawMessage](ctx, c, method, route, body)
	return err
}

// exchange makes one request. An empty reply decodes as the zero value.
func exchange[T any](ctx context.Context, c *Client, method string, route Route, body any) (reply T, _ http.Header, _ error) {
	resp, err := c.Do(ctx, method, route, body)
	if err != nil {
		return reply, nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &reply)
	}
	if err != nil {
		return reply, nil, fmt.Errorf("reading the reply of %s: %w", route.Path, err)
	}
	return reply, resp.Header, nil
}

// Stream yields the JSON values that a GET request sends one after another,
// until the reply or ctx ends. An error is the last thing yielded.
func Stream[T any](ctx context.Context, c *Client, route Route) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		body, err := c.Open(ctx, route)
		if err != nil {
			yield(*new(T), err)
			return
		}
		defer body.Close()
		for decoder := json.NewDecoder(body); ; {
			var value T
			err := decoder.Decode(&value)
			if errors.Is(err, io.EOF) || !yield(value, err) || err != nil {
				return
			}
		}
	}
}
