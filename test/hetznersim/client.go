package hetznersim

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// Client controls a simulator in another process.
type Client struct {
	url string
}

// NewClient takes the simulator's base address, or its Cloud endpoint.
func NewClient(url string) *Client {
	return &Client{url: strings.TrimSuffix(strings.TrimSuffix(url, "/"), CloudPath)}
}

func ask[T any](ctx context.Context, c *Client, operation string, args controlArgs) (result T, err error) {
	body, err := json.Marshal(args)
	if err != nil {
		return result, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+ControlPath+"/"+operation, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return result, fmt.Errorf("calling the simulator: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(resp.Body)
		return result, fmt.Errorf("the simulator refused %s: %s", operation, bytes.TrimSpace(message))
	}
	if err := json.NewDecoder(resp.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("reading the simulator's reply to %s: %w", operation, err)
	}
	return result, nil
}

func (c *Client) tell(ctx context.Context, operation string, args controlArgs) error {
	_, err := ask[struct{}](ctx, c, operation, args)
	return err
}

// State calls [Simulator.State].
func (c *Client) State(ctx context.Context) (State, error) {
	return ask[State](ctx, c, "state", controlArgs{})
}

// NextState waits until the revision exceeds the given one, and returns that state.
func (c *Client) NextState(ctx context.Context, revision uint64) (State, error) {
	return ask[State](ctx, c, "next-state", controlArgs{Revision: revision})
}

// Requests calls [Simulator.Requests].
func (c *Client) Requests(ctx context.Context, f Filter) ([]Request, error) {
	return ask[[]Request](ctx, c, "requests", controlArgs{Filter: f})
}

// Counts calls [Simulator.Counts].
func (c *Client) Counts(ctx context.Context, f Filter) (Counts, error) {
	return ask[Counts](ctx, c, "counts", controlArgs{Filter: f})
}

// ResetRequests calls [Simulator.ResetRequests].
func (c *Client) ResetRequests(ctx context.Context) error {
	return c.tell(ctx, "reset-requests", controlArgs{})
}

// Inject calls [Simulator.Inject].
func (c *Client) Inject(ctx context.Context, f Fault) (int, error) {
	return ask[int](ctx, c, "inject", controlArgs{Fault: f})
}

// RemoveFault calls [Simulator.RemoveFault].
func (c *Client) RemoveFault(ctx context.Context, id int) error {
	return c.tell(ctx, "remove-fault", controlArgs{ID: int64(id)})
}

// ClearFaults calls [Simulator.ClearFaults].
func (c *Client) ClearFaults(ctx context.Context) error {
	return c.tell(ctx, "clear-faults", controlArgs{})
}

// AddProject calls [Simulator.AddProject].
func (c *Client) AddProject(ctx context.Context, name, token string) error {
	return c.tell(ctx, "add-project", controlArgs{Name: name, Token: Token{Value: token}})
}

// AddToken calls [Simulator.AddToken].
func (c *Client) AddToken(ctx context.Context, project string, t Token) error {
	return c.tell(ctx, "add-token", controlArgs{Project: project, Token: t})
}

// RevokeToken calls [Simulator.RevokeToken].
func (c *Client) RevokeToken(ctx context.Context, value string) error {
	return c.tell(ctx, "revoke-token", controlArgs{Token: Token{Value: value}})
}

// ConsoleToken calls [Simulator.ConsoleToken].
func (c *Client) ConsoleToken(ctx context.Context, project string) (string, error) {
	return ask[string](ctx, c, "console-token", controlArgs{Project: project})
}

// AddSSHKey calls [Simulator.AddSSHKey].
func (c *Client) AddSSHKey(ctx context.Context, project, name, publicKey string) (SSHKey, error) {
	return ask[SSHKey](ctx, c, "add-ssh-key", controlArgs{Project: project, Name: name, PublicKey: publicKey})
}

// AddImage calls [Simulator.AddImage].
func (c *Client) AddImage(ctx context.Context, project string, image Image) (Image, error) {
	return ask[Image](ctx, c, "add-image", controlArgs{Project: project, Image: image})
}

// SetOffer calls [Simulator.SetOffer].
func (c *Client) SetOffer(ctx context.Context, serverType, location string, o Offer) error {
	return c.tell(ctx, "set-offer", controlArgs{ServerType: serverType, Location: location, Offer: o})
}

// SetLocationClosed calls [Simulator.SetLocationClosed].
func (c *Client) SetLocationClosed(ctx context.Context, location string, closed bool) error {
	return c.tell(ctx, "set-location-closed", controlArgs{Location: location, Closed: closed})
}

// SetQuota calls [Simulator.SetQuota].
func (c *Client) SetQuota(ctx context.Context, project string, q Quota) error {
	return c.tell(ctx, "set-quota", controlArgs{Project: project, Quota: q})
}

// SetRateLimit calls [Simulator.SetRateLimit].
func (c *Client) SetRateLimit(ctx context.Context, project string, limit RateLimit) error {
	return c.tell(ctx, "set-rate-limit", controlArgs{Project: project, RateLimit: limit})
}

// SetTiming calls [Simulator.SetTiming].
func (c *Client) SetTiming(ctx context.Context, t Timing) error {
	return c.tell(ctx, "set-timing", controlArgs{Timing: t})
}

// SetAttachDelay calls [Simulator.SetAttachDelay].
func (c *Client) SetAttachDelay(ctx context.Context, names string, delay time.Duration) error {
	return c.tell(ctx, "set-attach-delay", controlArgs{Name: names, Duration: delay})
}

// ReleaseAttach calls [Simulator.ReleaseAttach].
func (c *Client) ReleaseAttach(ctx context.Context, serverID int64) error {
	return c.tell(ctx, "release-attach", controlArgs{ID: serverID})
}

// Advance calls [Simulator.Advance].
func (c *Client) Advance(ctx context.Context, d time.Duration) error {
	return c.tell(ctx, "advance", controlArgs{Duration: d})
}

// RemoveServer calls [Simulator.RemoveServer].
func (c *Client) RemoveServer(ctx context.Context, id int64) error {
	return c.tell(ctx, "remove-server", controlArgs{ID: id})
}

// GuestReboot calls [Simulator.GuestReboot].
func (c *Client) GuestReboot(ctx context.Context, ref MachineRef) error {
	return c.tell(ctx, "guest-reboot", controlArgs{Machine: ref})
}

// GuestPowerOff calls [Simulator.GuestPowerOff].
func (c *Client) GuestPowerOff(ctx context.Context, ref MachineRef) error {
	return c.tell(ctx, "guest-power-off", controlArgs{Machine: ref})
}

// SetHung calls [Simulator.SetHung].
func (c *Client) SetHung(ctx context.Context, ref MachineRef, hung bool) error {
	return c.tell(ctx, "set-hung", controlArgs{Machine: ref, Hung: hung})
}

// SetTargetHealth calls [Simulator.SetTargetHealth].
func (c *Client) SetTargetHealth(ctx context.Context, loadBalancerID int64, backend netip.Addr, listenPort int, h Health) error {
	return c.tell(ctx, "set-target-health", controlArgs{ID: loadBalancerID, Backend: backend, ListenPort: listenPort, Health: h})
}

// AddRobotAccount calls [Simulator.AddRobotAccount].
func (c *Client) AddRobotAccount(ctx context.Context, user, password string) error {
	return c.tell(ctx, "add-robot-account", controlArgs{User: user, Password: password})
}

// AddRobotServer calls [Simulator.AddRobotServer].
func (c *Client) AddRobotServer(ctx context.Context, wish RobotServer) (RobotServer, error) {
	return ask[RobotServer](ctx, c, "add-robot-server", controlArgs{RobotServer: wish})
}

// RemoveRobotServer calls [Simulator.RemoveRobotServer].
func (c *Client) RemoveRobotServer(ctx context.Context, number int64) error {
	return c.tell(ctx, "remove-robot-server", controlArgs{ID: number})
}

// SetRescueHostKeys calls [Simulator.SetRescueHostKeys].
func (c *Client) SetRescueHostKeys(ctx context.Context, number int64, boot int, lines []string) error {
	return c.tell(ctx, "set-rescue-host-keys", controlArgs{ID: number, Boot: boot, HostKeys: lines})
}

// SpendRobotLimit calls [Simulator.SpendRobotLimit].
func (c *Client) SpendRobotLimit(ctx context.Context, user, route string, n int) error {
	return c.tell(ctx, "spend-robot-limit", controlArgs{User: user, Route: route, Count: n})
}
