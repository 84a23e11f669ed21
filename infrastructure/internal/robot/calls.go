package robot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	hrobot "github.com/syself/hrobot-go"
	"github.com/syself/hrobot-go/models"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/log"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// call sends one request with hrobot-go. action is a format that says in its error what it was for.
func call[T any](ctx context.Context, c *Client, e endpoint, request func(hrobot.RobotClient) (T, error), action string, args ...any) (T, error) {
	var result T
	err := c.send(ctx, e, func(httpClient *http.Client) (err error) {
		api := hrobot.NewBasicAuthClientWithCustomHttpClient(c.credentials.User, c.credentials.Password, httpClient)
		api.SetBaseURL(c.accounts.endpoint)
		api.SetUserAgent("werft-hetzner")
		result, err = request(api)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", fmt.Sprintf(action, args...), err)
	}
	return result, err
}

// logChange logs a change unless it has failed, and returns err. The context's logger names the server.
func logChange(ctx context.Context, err error, message string, keysAndValues ...any) error {
	if err == nil {
		log.FromContext(ctx).Info(message, keysAndValues...)
	}
	return err
}

// Server is a dedicated server.
type Server struct {
	infrav1.RobotServer
	Name string
	// Ready is false while Hetzner is still setting the server up.
	Ready bool
}

// Server reads a server.
func (c *Client) Server(ctx context.Context, number int) (Server, error) {
	found, err := call(ctx, c, serverEndpoint, func(api hrobot.RobotClient) (*models.Server, error) { return api.ServerGet(number) }, "reading server %d from Robot", number)
	if err != nil {
		return Server{}, err
	}
	server := Server{Name: found.Name, Ready: found.Status == "ready"}
	server.IPv4, server.Product, server.Datacenter = found.ServerIP, found.Product, found.Dc
	if network, err := netip.ParseAddr(found.ServerIPv6Net); err == nil {
		server.IPv6 = network.Next().Next().String()
	}
	return server, nil
}

// Rename sets a server's name.
func (c *Client) Rename(ctx context.Context, number int, name string) error {
	_, err := call(ctx, c, serverEndpoint, func(api hrobot.RobotClient) (*models.Server, error) {
		return api.ServerSetName(number, &models.ServerSetNameInput{Name: name})
	}, "renaming server %d in Robot", number)
	return logChange(ctx, err, "Renamed the server in Robot", "name", name)
}

// Reset restarts a server, by Ctrl-Alt-Del or, if hard, by its reset button. A server that is switched off
// is switched on instead. It returns false if the server offers no such reset, or that failed. Type man,
// which summons a technician, cannot be sent.
//
// prepare, if not nil, runs once the reset is sure to be sent. Resets are the first limit to run out. If
// each waiting host activated its rescue system at each try, they would use up that limit too.
func (c *Client) Reset(ctx context.Context, number int, hard bool, prepare func(context.Context) error) (bool, error) {
	release, err := c.budget.reserve(resetWriteEndpoint, c.accounts.clock.Now())
	if err != nil {
		return false, fmt.Errorf("resetting server %d: %w", number, err)
	}
	defer release()
	offer, err := call(ctx, c, resetReadEndpoint, func(api hrobot.RobotClient) (*models.Reset, error) { return api.ResetGet(number) },
		"reading the reset types of server %d", number)
	if hasCode(err, "RESET_NOT_AVAILABLE") {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	kind := models.RebootTypeSoftware
	switch {
	case offer.OperatingStatus == "shut off" && slices.Contains(offer.Type, models.ResetTypePower):
		kind = models.ResetTypePower
	case hard:
		kind = models.ResetTypeHardware
	}
	if !slices.Contains(offer.Type, kind) {
		return false, nil
	}
	if prepare != nil {
		if err := prepare(ctx); err != nil {
			return false, err
		}
	}
	_, err = call(ctx, c, resetWriteEndpoint, func(api hrobot.RobotClient) (*models.ResetPost, error) {
		return api.ResetSet(number, &models.ResetSetInput{Type: kind})
	}, "resetting server %d", number)
	switch {
	case errors.Is(err, ErrUnreachable):
		return true, nil // It may well have acted, and each repeat would reset the server again.
	case hasCode(err, "RESET_FAILED"):
		return false, nil // Trying again would only use up the resets that other servers need.
	default:
		return err == nil, logChange(ctx, err, "Reset the server in Robot", "type", kind)
	}
}

// ArmRescue makes the server's next boot one into a rescue system that lets key in. The key is stored in
// Robot under keyName unless it is there already.
func (c *Client) ArmRescue(ctx context.Context, number int, keyName string, key ssh.PublicKey) error {
	fingerprint := ssh.FingerprintLegacyMD5(key)
	// Even an activation with our key is renewed, since it may be about to lapse.
	if err := c.DisarmRescue(ctx, number); err != nil {
		return err
	}
	if err := c.ensureKey(ctx, keyName, key); err != nil {
		return err
	}
	_, err := call(ctx, c, bootEndpoint, func(api hrobot.RobotClient) (*models.Rescue, error) {
		return api.BootRescueSet(number, &models.RescueSetInput{OS: "linux", AuthorizedKey: fingerprint})
	}, "activating the rescue system of server %d", number)
	return logChange(ctx, err, "Activated the rescue system in Robot", "fingerprint", fingerprint)
}

// DisarmRescue makes the server's next boot one from its disks.
func (c *Client) DisarmRescue(ctx context.Context, number int) error {
	rescue, err := call(ctx, c, bootEndpoint, func(api hrobot.RobotClient) (*models.Rescue, error) { return api.BootRescueGet(number) },
		"reading the boot configuration of server %d", number)
	if err != nil || !rescue.Active {
		return err
	}
	_, err = call(ctx, c, bootEndpoint, func(api hrobot.RobotClient) (*models.Rescue, error) { return api.BootRescueDelete(number) },
		"deactivating the rescue system of server %d", number)
	return logChange(ctx, err, "Deactivated the rescue system in Robot")
}

// storedKey is a key that Robot was seen to have.
type storedKey struct {
	fingerprint string
	seenAt      time.Time
}

// keyCacheTTL is long enough for hosts that start together, and soon notices a key that was deleted in Robot.
const keyCacheTTL = time.Minute

// ensureKey spares hosts that start together a listing and an upload each.
func (c *Client) ensureKey(ctx context.Context, name string, key ssh.PublicKey) error {
	if err := c.keyLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.keyLock.Release(1)
	fingerprint := ssh.FingerprintLegacyMD5(key)
	if c.lastKey.fingerprint == fingerprint && c.accounts.clock.Since(c.lastKey.seenAt) < keyCacheTTL {
		return nil
	}
	if err := c.storeKey(ctx, name, key); err != nil {
		return err
	}
	c.lastKey = storedKey{fingerprint, c.accounts.clock.Now()}
	return nil
}

// storeKey goes by fingerprint, not by name, so that a rotated key may keep its name.
func (c *Client) storeKey(ctx context.Context, name string, key ssh.PublicKey) error {
	stored, err := call(ctx, c, keyReadEndpoint, hrobot.RobotClient.KeyGetList, "listing the SSH keys in Robot")
	if err != nil && !IsNotFound(err) {
		return err
	}
	fingerprint := ssh.FingerprintLegacyMD5(key)
	if slices.ContainsFunc(stored, func(k models.Key) bool { return strings.EqualFold(k.Fingerprint, fingerprint) }) {
		return nil
	}
	_, err = call(ctx, c, keyWriteEndpoint, func(api hrobot.RobotClient) (*models.Key, error) {
		return api.KeySet(&models.KeySetInput{Name: name, Data: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))})
	}, "storing SSH key %q in Robot", name)
	if hasCode(err, "KEY_ALREADY_EXISTS") {
		return nil
	}
	return logChange(ctx, err, "Stored an SSH key in Robot", "name", name, "fingerprint", fingerprint)
}

// RescueHostKeys returns the fingerprints of the host keys of the rescue system that was last activated.
// Robot often gives none.
func (c *Client) RescueHostKeys(ctx context.Context, number int) ([]string, error) {
	var reply struct {
		Rescue struct {
			HostKey []json.RawMessage `json:"host_key"`
		}
	}
	err := c.send(ctx, bootEndpoint, func(httpClient *http.Client) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/boot/%d/rescue/last", c.accounts.endpoint, number), nil)
		if err != nil {
			return err
		}
		request.SetBasicAuth(c.credentials.User, c.credentials.Password)
		response, err := httpClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return json.NewDecoder(response.Body).Decode(&reply)
	})
	if err != nil && !IsNotFound(err) {
		return nil, fmt.Errorf("reading the rescue system's host keys of server %d: %w", number, err)
	}
	var fingerprints []string
	for _, raw := range reply.Rescue.HostKey {
		// The entries' shape is not documented, so one that is not understood counts as not given.
		var entry struct{ Key struct{ Fingerprint string } }
		if json.Unmarshal(raw, &entry) == nil && entry.Key.Fingerprint != "" {
			fingerprints = append(fingerprints, entry.Key.Fingerprint)
		}
	}
	return fingerprints, nil
}
