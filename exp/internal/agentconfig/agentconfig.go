// Package agentconfig is what the manager tells the agents of a member, and how both name a node.
package agentconfig

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// PodLabels select the pods of the DaemonSet with this name.
func PodLabels(name string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": name}
}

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

// The guard refuses traffic for other members that the tunnel does not take. It has a DaemonSet of its own, so that
// it can be in place before an agent is stopped, and so that tailscaled's pod cannot write to the host.
const (
	// GuardName is shared by the guard's DaemonSet, ConfigMap and RBAC objects.
	GuardName = "werft-mesh-guard"
	// GuardedLabel is on a Node from when its guard's rules and unit are in place until the guard has removed them.
	GuardedLabel = "werft-capi.github.io/mesh-guarded"
	// UnitDir holds systemd's units, on the host and in the guard's pod.
	UnitDir = "/etc/systemd/system"

	guardField = "config.json"
	// refuseFormerFor outlasts TCP's retransmissions, which Linux gives up after about 15 minutes.
	refuseFormerFor = 30 * time.Minute
)

// GuardConfig is the same for all nodes of a member.
type GuardConfig struct {
	// LocalRanges and PeerRanges are those of the Config.
	LocalRanges []netip.Prefix `json:"localRanges,omitempty"`
	PeerRanges  []netip.Prefix `json:"peerRanges,omitempty"`
	// FormerRanges were PeerRanges. They stay refused, since connections to them may still be open.
	FormerRanges []FormerRange `json:"formerRanges,omitempty"`
	// Leaving tells the guards to undo what they did. Nothing else does: a guard that is stopped leaves its rules.
	Leaving bool `json:"leaving,omitempty"`
}

// FormerRange is a pod CIDR of a member that has left.
type FormerRange struct {
	Range netip.Prefix `json:"range"`
	// Until is when the manager drops it.
	Until time.Time `json:"until"`
}

// After returns c with the FormerRanges that follow from the previous configuration. None holds an address of the
// member's own, since the guard would refuse that too.
func (c GuardConfig) After(previous GuardConfig, nodes []corev1.Node, now time.Time) GuardConfig {
	former := slices.Clone(previous.FormerRanges)
	for _, cidr := range previous.PeerRanges {
		former = append(former, FormerRange{Range: cidr, Until: now.Add(refuseFormerFor).UTC().Truncate(time.Second)})
	}
	c.FormerRanges = slices.DeleteFunc(former, func(f FormerRange) bool {
		return !now.Before(f.Until) || slices.Contains(c.PeerRanges, f.Range) || slices.ContainsFunc(c.LocalRanges, f.Range.Overlaps) || HoldsNode(f.Range, nodes)
	})
	return c
}

// Refused returns the ranges that must not be reached outside the tunnel.
func (c GuardConfig) Refused() []netip.Prefix {
	refused := slices.Clone(c.PeerRanges)
	for _, former := range c.FormerRanges {
		refused = append(refused, former.Range)
	}
	return refused
}

// ConfigMap encodes the configuration.
func (c GuardConfig) ConfigMap() *corev1.ConfigMap {
	encoded, _ := json.Marshal(c) // No field can fail.
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: GuardName},
		Data:       map[string]string{guardField: string(encoded)},
	}
}

// FromConfigMap decodes the configuration.
func FromConfigMap(configMap *corev1.ConfigMap) (GuardConfig, error) {
	var config GuardConfig
	if json.Unmarshal([]byte(configMap.Data[guardField]), &config) != nil || len(config.LocalRanges) == 0 && !config.Leaving {
		return GuardConfig{}, fmt.Errorf("%s in ConfigMap %s is not a guard's configuration", guardField, configMap.Name)
	}
	return config, nil
}

// Guarded reports whether a Node refuses traffic for other members while its tunnel is down.
func Guarded(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, GuardedLabel)
}

// AwaitsGuard reports whether a Node is Ready and not guarded.
func AwaitsGuard(node *corev1.Node) bool {
	return !Guarded(node) && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
