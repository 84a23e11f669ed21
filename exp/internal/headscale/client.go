// Package headscale is a client for the REST API that Headscale 0.29 and later serve.
//
// An outage or a refusal is a *reconcile.WaitError, whose message stays the same from one attempt to the next.
package headscale

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	requestTimeout = 30 * time.Second
	// maxReply is far above a list of ten thousand nodes, and keeps a wrong URL from exhausting memory.
	maxReply = 64 << 20
	noAnswer = "it does not answer; check that it runs, and that the manager can connect to it"
)

// ErrUnauthorized means that the server does not accept the API key.
var ErrUnauthorized error = reconcile.Waitf(meshv1.APIKeyRefusedReason,
	"Headscale refuses the API key. A server that runs here gets a new one; for an external one, replace it in the Secret")

// localAddress is in Go's text for a broken connection, which Headscale passes on when it loses its database.
var localAddress = regexp.MustCompile(`\S+:\d+->`)

// RefusedError is Headscale's own answer to a request that it did not carry out.
// Version 0.29 gives most of them status 500, so callers look before they act.
type RefusedError struct {
	Status  int
	Message string
}

func (e *RefusedError) Error() string { return e.Message }

// Client talks to one server.
type Client struct {
	base   string
	apiKey string
	http   *http.Client
}

// New returns a client for the server at baseURL.
func New(baseURL, apiKey string, transport http.RoundTripper) *Client {
	return &Client{
		base:   strings.TrimSuffix(baseURL, "/"),
		apiKey: apiKey,
		http: &http.Client{
			Transport: transport,
			Timeout:   requestTimeout,
			// A redirect would turn a write into a GET that seems to succeed.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// Version returns the version that the server reports.
func (c *Client) Version(ctx context.Context) (string, error) {
	var reply struct{ Version string }
	err := c.call(ctx, http.MethodGet, "/version", nil, &reply)
	return reply.Version, err
}

// call sends request and decodes the answer into reply. Either may be nil.
func (c *Client) call(ctx context.Context, method, path string, request, reply any) error {
	var body []byte
	if request != nil {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.apiKey)
	resp, err := c.http.Do(req)
	if err != nil {
		return unreachable(describe(err), err)
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply)); err != nil {
		return unreachable(noAnswer, err)
	}
	if resp.StatusCode/100 != 2 {
		return classify(method+" "+req.URL.Path, resp.StatusCode, body)
	}
	if reply != nil && json.Unmarshal(body, reply) != nil {
		return unreachable("the reply is not Headscale's", nil)
	}
	return nil
}

// classify turns the reply to a request that has failed into an error.
func classify(request string, status int, body []byte) error {
	if status == http.StatusUnauthorized {
		return ErrUnauthorized
	}
	// 0.29 sends message. Later versions send problem+json, with the cause in detail and errors.
	var reply struct {
		Message, Detail string
		Errors          []struct{ Message string }
	}
	if json.Unmarshal(body, &reply) != nil || reply.Message+reply.Detail == "" || status > http.StatusInternalServerError {
		cause := fmt.Errorf("something other than Headscale's API answered with status %d", status)
		if status >= http.StatusInternalServerError {
			return unreachable(noAnswer, cause) // A proxy reports one outage as 502, 503 and 504 in turn.
		}
		return unreachable(cause.Error(), cause)
	}
	message := cmp.Or(reply.Message, reply.Detail)
	for _, cause := range reply.Errors {
		message += ": " + cause.Message
	}
	refused := &RefusedError{Status: status, Message: localAddress.ReplaceAllString(message, "")}
	return &reconcile.WaitError{Reason: meshv1.RequestFailedReason, Message: fmt.Sprintf("Headscale refused %s: %s", request, refused), Cause: refused}
}

// unreachable says that no reply came from Headscale. The request may still have been carried out.
func unreachable(why string, cause error) error {
	return &reconcile.WaitError{Reason: meshv1.UnreachableReason, Message: "cannot reach Headscale: " + why, Cause: cause}
}

// describe says why a request got no reply. The error's own text has ports and times in it, and one outage shows
// as refused, reset and timed-out connections in turn.
func describe(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot resolve " + dns.Name
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "its certificate has expired or is not yet valid"
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted.Error()
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return http.ErrSchemeMismatch.Error()
	}
	return noAnswer
}
