// Package agentconfig is what the manager tells the agents of a member, and how both name a node.
package agentconfig

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Where the agent's objects are in a member. The Secret, the DaemonSet and the RBAC objects share the name.
const (
	Namespace = "werft-mesh"
	Name      = "werft-mesh-agent"
)

// The agent's pod, as both the manifest and the program know it.
const (
	StateDir = "/var/lib/werft-mesh"
	// SocketDir is where the tailscale command looks for the daemon.
	SocketDir  = "/var/run/tailscale"
	HealthHost = "127.0.0.1"
	HealthPort = 9446
)

// SecretField is the Secret's only key.
const SecretField = "config.json"

// The ranges from which Headscale gives nodes their own addresses.
var (
	TailnetV4 = netip.MustParsePrefix("100.64.0.0/10")
	TailnetV6 = netip.MustParsePrefix("fd7a:115c:a1e0::/48")
)

// Config is the same for all nodes of a member. Agents watch it, so a change restarts no pod.
type Config struct {
	ServerURL string `json:"serverURL"`
	// CA holds PEM certificates to trust besides the public roots.
	CA      string `json:"ca,omitempty"`
	AuthKey string `json:"authKey"`
	Tag     string `json:"tag"`
	// LocalRanges never enter the tunnel.
	LocalRanges []netip.Prefix `json:"localRanges"`
	// PeerRanges leave through the tunnel or not at all.
	PeerRanges []netip.Prefix `json:"peerRanges"`
	// Unregistered are the hostnames that Headscale does not know. tailscaled cannot tell that from an outage,
	// during which it has to keep its tunnels.
	Unregistered []string `json:"unregistered,omitempty"`
}

// FromSecret decodes the configuration.
func FromSecret(secret *corev1.Secret) (Config, error) {
	var config Config
	if json.Unmarshal(secret.Data[SecretField], &config) != nil || config.ServerURL == "" {
		// The decoder's error may quote the key. An empty URL would send tailscaled to Tailscale's own service.
		return Config{}, fmt.Errorf("%s in Secret %s is not an agent's configuration", SecretField, secret.Name)
	}
	return config, nil
}

// Hostname is a Node's name in the tailnet. It is a DNS label, and differs for a later Node of the same name.
func Hostname(node *corev1.Node) string {
	return Label(node.Name, 54, string(node.UID))
}

// Label makes a DNS label of at most limit characters of an object's name, followed by a digest of unique.
func Label(name string, limit int, unique string) string {
	name = strings.ReplaceAll(name[:min(len(name), limit)], ".", "-")
	return fmt.Sprintf("%s-%.4x", strings.TrimRight(name, "-"), sha256.Sum256([]byte(unique)))
}

// PodCIDRs returns the ranges that a Node advertises.
func PodCIDRs(node *corev1.Node) []netip.Prefix {
	return Prefixes(node.Spec.PodCIDRs)
}

// HoldsNode reports whether a range has the address of one of these Nodes. Their cluster cannot route such a range to a peer.
func HoldsNode(cidr netip.Prefix, nodes []corev1.Node) bool {
	for _, node := range nodes {
		for _, address := range node.Status.Addresses {
			if addr, err := netip.ParseAddr(address.Address); err == nil && cidr.Contains(addr) {
				return true
			}
		}
	}
	return false
}

// Prefixes parses ranges that an API server has validated.
func Prefixes[T ~string](cidrs []T) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, cidr := range cidrs {
		if prefix, err := netip.ParsePrefix(string(cidr)); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	return prefixes
}
