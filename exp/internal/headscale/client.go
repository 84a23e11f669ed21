// Package headscale is a client for the REST API that Headscale 0.29 and later serve.
package headscale

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	requestTimeout = 30 * time.Second
	// maxReply is far above a list of ten thousand nodes, and keeps a wrong URL from exhausting memory.
	maxReply = 64 << 20
)

// ErrUnauthorized means that the server does not accept the API key.
var ErrUnauthorized = errors.New("the API key is not accepted")

// UnreachableError means that no reply came from Headscale. The request may still have been carried out.
type UnreachableError struct{ cause error }

func (e *UnreachableError) Error() string {
	// The outer errors name the local port, which differs each time.
	if op, ok := errors.AsType[*net.OpError](e.cause); ok {
		if dns, ok := errors.AsType[*net.DNSError](op); ok {
			return "cannot resolve " + dns.Name
		}
		return op.Err.Error()
	}
	if request, ok := errors.AsType[*url.Error](e.cause); ok {
		return request.Err.Error()
	}
	return e.cause.Error()
}

func (e *UnreachableError) Unwrap() error { return e.cause }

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
	if c.apiKey != "" {
		req.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return &UnreachableError{err}
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply)); err != nil {
		return &UnreachableError{err}
	}
	if resp.StatusCode/100 != 2 {
		return classify(resp.StatusCode, body)
	}
	if reply != nil && json.Unmarshal(body, reply) != nil {
		return &UnreachableError{errors.New("the reply is not Headscale's")}
	}
	return nil
}

func classify(status int, body []byte) error {
	if status == http.StatusUnauthorized {
		return ErrUnauthorized
	}
	// 0.29 sends message. Later versions send problem+json, with the cause in detail and errors.
	var reply struct {
		Message, Detail string
		Errors          []struct{ Message string }
	}
	if json.Unmarshal(body, &reply) != nil || reply.Message+reply.Detail == "" || status > http.StatusInternalServerError {
		return &UnreachableError{fmt.Errorf("something other than Headscale's API answered with status %d", status)}
	}
	message := cmp.Or(reply.Message, reply.Detail)
	for _, cause := range reply.Errors {
		message += ": " + cause.Message
	}
	return &RefusedError{Status: status, Message: message}
}
