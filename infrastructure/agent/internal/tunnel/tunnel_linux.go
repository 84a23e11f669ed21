package tunnel

import (
	"context"
	"errors"
	"path/filepath"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
)

// Tunnel is the pod network of the namespace that the process is in. It is not safe for concurrent use.
type Tunnel struct {
	key   keyFile
	table table
	// keyWasUsed says that peers may have sessions with the key, even from before a reboot.
	keyWasUsed bool
	// userspace is nil unless wireguard-go runs.
	userspace *userspace
}

// New changes nothing on the node. hostRoot is the folder that holds the node's agentconfig.StateDir.
func New(hostRoot string) *Tunnel {
	key := keyFile(filepath.Join(hostRoot, agentconfig.StateDir, "wireguard.key"))
	return &Tunnel{key: key, keyWasUsed: key.exists()}
}

// Ensure makes the kernel follow state. It changes nothing that is right already, so it can be called to repair. It
// returns the node's public key, which is empty if the node uses no tunnel.
func (t *Tunnel) Ensure(ctx context.Context, state agentconfig.State) (publicKey string, err error) {
	if !state.PodNetwork {
		return "", nil
	}
	tableErr := t.table.ensure(ctx, state)
	publicKey, err = t.ensureWireGuard(ctx, state)
	return publicKey, errors.Join(tableErr, err)
}

func (t *Tunnel) ensureWireGuard(ctx context.Context, state agentconfig.State) (publicKey string, err error) {
	// A node that is no member for now cannot tell whom it tunnels to, and keeps what it has.
	isMember := state.Self != nil
	if !state.UsesWireGuard() {
		if isMember {
			t.keyWasUsed = false
			return "", errors.Join(ensureRules(ctx, nil, nil), t.removeLink(ctx), t.key.remove(ctx))
		}
		if !t.key.exists() {
			return "", nil
		}
	}
	key, err := t.key.ensure(ctx)
	if err != nil {
		return "", err
	}
	if isMember {
		err = t.connect(ctx, state, key)
	}
	return key.PublicKey().String(), err
}

func (t *Tunnel) connect(ctx context.Context, state agentconfig.State, key wgtypes.Key) error {
	link, err := t.ensureLink(ctx, state.TunnelMTU())
	if err != nil {
		return err
	}
	plan := planRouting(state)
	// Each step runs even if another fails: routes without peers drop traffic that would otherwise leave in plain.
	routingErr := errors.Join(ensureAddresses(ctx, link, plan.addresses), ensureRoutes(ctx, link, plan), ensureRules(ctx, state.PodCIDRs, sshPorts(state)))
	if err = ensurePeers(ctx, state, key, t.keyWasUsed); err == nil {
		t.keyWasUsed = true
	}
	return errors.Join(routingErr, err)
}

// Close stops wireguard-go, if it runs. The link, its routes and the packet rules stay.
func (t *Tunnel) Close() error {
	if t.userspace == nil {
		return nil
	}
	err := t.userspace.close()
	t.userspace = nil
	return err
}
