package headscale

import (
	"context"
	"errors"
	"net/http"
	"strings"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ErrPolicyInFile means that the server reads its policy from a file, and takes none through the API.
var ErrPolicyInFile error = reconcile.Waitf(meshv1.PolicyModeUnsupportedReason, "the server reads its policy from a file: set policy.mode to database in its configuration")

// Version 0.29 tells these failures from any other by their text alone. The tests check them against the real server.
const (
	noPolicyText      = "policy not found"
	updateOffText     = "update is disabled"
	policyFileErrText = "reading policy from"
)

type policyBody struct {
	Policy string `json:"policy"`
}

// Policy returns the server's policy as it was given, or "" if it has none and so allows everything.
func (c *Client) Policy(ctx context.Context) (string, error) {
	var reply policyBody
	err := c.call(ctx, http.MethodGet, "/api/v1/policy", nil, &reply)
	switch {
	case refusedWith(err, noPolicyText):
		return "", nil
	case refusedWith(err, policyFileErrText):
		return "", ErrPolicyInFile
	}
	return reply.Policy, err
}

// CheckPolicy returns why the server would reject a policy, or "" if it would accept it.
func (c *Client) CheckPolicy(ctx context.Context, policy string) (rejection string, err error) {
	err = c.call(ctx, http.MethodPost, "/api/v1/policy/check", policyBody{policy}, nil)
	if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Status == http.StatusBadRequest {
		return refused.Message, nil
	}
	return "", err
}

// SetPolicy replaces the server's policy.
func (c *Client) SetPolicy(ctx context.Context, policy string) error {
	err := c.call(ctx, http.MethodPut, "/api/v1/policy", policyBody{policy}, nil)
	if refusedWith(err, updateOffText) {
		return ErrPolicyInFile
	}
	return err
}

func refusedWith(err error, text string) bool {
	refused, ok := errors.AsType[*RefusedError](err)
	return ok && strings.Contains(refused.Message, text)
}
