// Package cloud asks the metadata service of Amazon, Google or Azure about the machine.
//
// Invariants:
//   - Nothing is detected. A service is asked only by a caller whose configuration names its cloud.
//   - A request to a metadata service goes through no proxy, and no request follows a redirect,
//     since both would show credentials to a third party.
package cloud

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// maxReplyBytes bounds one reply. A page of 500 of EC2's instances takes about 4 MB.
const maxReplyBytes = 32 << 20

// API is the client for a cloud's public API. It obeys HTTPS_PROXY.
var API = &http.Client{CheckRedirect: keepRedirect}

// Local is the client for a metadata service, which answers in milliseconds where it exists.
var Local = &http.Client{CheckRedirect: keepRedirect, Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}

func keepRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Refusal is a reply other than 200.
type Refusal struct {
	Host   string
	Status int
	Body   string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s answered %d: %s", r.Host, r.Status, strings.Join(strings.Fields(r.Body), " "))
}

// IsNotFound reports whether the service has answered that it has no such thing.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == http.StatusNotFound
}

// Send returns the body of the reply to a request, or a [Refusal].
func Send(client *http.Client, request *http.Request) ([]byte, error) {
	host := request.URL.Host
	reply, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL, whose query can run to kilobytes
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", host, err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", host, err)
	case len(body) > maxReplyBytes:
		return nil, fmt.Errorf("%s answered with more than %d MiB", host, maxReplyBytes>>20)
	case reply.StatusCode != http.StatusOK:
		return nil, &Refusal{Host: host, Status: reply.StatusCode, Body: string(body)}
	}
	return body, nil
}
