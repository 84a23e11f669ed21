package headscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// User is a person or an account that owns nodes.
type User struct {
	ID        string
	Name      string
	Email     string
	CreatedAt time.Time
	// ProviderID is set for a user who came through OpenID Connect. Their names need not be unique.
	ProviderID string
}

// NewUser describes a user to create.
type NewUser struct {
	Name        string `json:"name"`
	DisplayName string `json:"displayName,omitempty"`
	Email       string `json:"email,omitempty"`
	PictureURL  string `json:"pictureUrl,omitempty"`
}

// FindUser returns the local user of this name, or nil.
func (c *Client) FindUser(ctx context.Context, name string) (*User, error) {
	var reply struct{ Users []User }
	if err := c.call(ctx, http.MethodGet, "/api/v1/user?name="+url.QueryEscape(name), nil, &reply); err != nil {
		return nil, err
	}
	for _, user := range reply.Users {
		if user.Name == name && user.ProviderID == "" {
			return &user, nil
		}
	}
	return nil, nil
}

// CreateUser creates a user.
func (c *Client) CreateUser(ctx context.Context, user NewUser) (*User, error) {
	var reply struct{ User User }
	err := c.call(ctx, http.MethodPost, "/api/v1/user", user, &reply)
	return &reply.User, err
}

// DeleteUser deletes a user who owns no nodes, and their keys.
func (c *Client) DeleteUser(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodDelete, "/api/v1/user/"+url.PathEscape(id), nil, nil)
}

// Node is a registered machine.
type Node struct {
	ID uint64 `json:"id,string"`
	// Name is the hostname that the node reports.
	Name            string
	User            User
	Tags            []string
	Online          bool
	AvailableRoutes []netip.Prefix
	ApprovedRoutes  []netip.Prefix
}

// Nodes lists all nodes.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	var reply struct{ Nodes []Node }
	err := c.call(ctx, http.MethodGet, "/api/v1/node", nil, &reply)
	return reply.Nodes, err
}

// DeleteNode removes a node from the tailnet. One that is gone already is no error.
func (c *Client) DeleteNode(ctx context.Context, id uint64) error {
	err := c.call(ctx, http.MethodDelete, fmt.Sprint("/api/v1/node/", id), nil, nil)
	if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Status == http.StatusNotFound {
		return nil
	}
	return err
}

// ApproveRoutes replaces the set of a node's approved routes.
func (c *Client) ApproveRoutes(ctx context.Context, id uint64, routes []netip.Prefix) error {
	request := struct {
		Routes []netip.Prefix `json:"routes"`
	}{append([]netip.Prefix{}, routes...)}
	return c.call(ctx, http.MethodPost, fmt.Sprintf("/api/v1/node/%d/approve_routes", id), request, nil)
}

// Key is an API key or a pre-auth key as the server lists it. Its secret is shown only once, at creation.
type Key struct {
	ID string
	// Masked is the public start of the key, followed by asterisks.
	Masked     string
	Expiration time.Time
	// UsedUp is true for a single-use key with which a node has registered.
	UsedUp bool
}

// Matches reports whether secret starts like this key.
func (k Key) Matches(secret string) bool {
	start := strings.TrimRight(k.Masked, "*")
	return start != "" && strings.HasPrefix(secret, start)
}

// keys lists either kind of key. An API key has its start in Prefix, and a pre-auth key in Key.
func (c *Client) keys(ctx context.Context, path string) (keys []Key, _ error) {
	var reply struct {
		APIKeys, PreAuthKeys []struct {
			ID, Prefix, Key string
			Expiration      time.Time
			Reusable, Used  bool
		}
	}
	err := c.call(ctx, http.MethodGet, path, nil, &reply)
	for _, key := range slices.Concat(reply.APIKeys, reply.PreAuthKeys) {
		keys = append(keys, Key{ID: key.ID, Masked: cmp.Or(key.Prefix, key.Key), Expiration: key.Expiration, UsedUp: key.Used && !key.Reusable})
	}
	return keys, err
}

type keyID struct {
	ID string `json:"id"`
}

// APIKeys are the keys of the API itself.
type APIKeys struct{ Client *Client }

// List lists all API keys, expired ones included.
func (a APIKeys) List(ctx context.Context) ([]Key, error) {
	return a.Client.keys(ctx, "/api/v1/apikey")
}

// Create makes an API key and returns its secret.
func (a APIKeys) Create(ctx context.Context, expiration time.Time) (string, error) {
	request := struct {
		Expiration time.Time `json:"expiration"`
	}{expiration}
	var reply struct{ APIKey string }
	err := a.Client.call(ctx, http.MethodPost, "/api/v1/apikey", request, &reply)
	return reply.APIKey, err
}

// Expire ends an API key now.
func (a APIKeys) Expire(ctx context.Context, id string) error {
	return a.Client.call(ctx, http.MethodPost, "/api/v1/apikey/expire", keyID{id}, nil)
}

// Grant holds the properties of a pre-auth key, and of the nodes that register with it.
type Grant struct {
	UserID    string       `json:"user,omitempty"`
	Tags      []meshv1.Tag `json:"aclTags,omitempty"`
	Reusable  bool         `json:"reusable"`
	Ephemeral bool         `json:"ephemeral"`
}

// PreAuthKeys are the keys with which nodes register.
type PreAuthKeys struct {
	Client *Client
	// Grant applies to the keys that Create makes.
	Grant Grant
}

// List lists all pre-auth keys, expired ones included.
func (p PreAuthKeys) List(ctx context.Context) ([]Key, error) {
	return p.Client.keys(ctx, "/api/v1/preauthkey")
}

// Create makes a pre-auth key and returns its secret.
func (p PreAuthKeys) Create(ctx context.Context, expiration time.Time) (string, error) {
	request := struct {
		Grant
		Expiration time.Time `json:"expiration"`
	}{p.Grant, expiration}
	var reply struct{ PreAuthKey struct{ Key string } }
	err := p.Client.call(ctx, http.MethodPost, "/api/v1/preauthkey", request, &reply)
	return reply.PreAuthKey.Key, err
}

// Expire ends a pre-auth key now. Deleting it would also strip its nodes of their ephemeral flag.
func (p PreAuthKeys) Expire(ctx context.Context, id string) error {
	return p.Client.call(ctx, http.MethodPost, "/api/v1/preauthkey/expire", keyID{id}, nil)
}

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
