package agentconfig

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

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

// GuardObjects returns all that a member needs to run the guard, besides the namespace, in the order of creation.
// Its pods are placed like the agents, and have their image.
func GuardObjects(config GuardConfig, image string) []client.Object {
	agents := daemonSet(metav1.ObjectMeta{}, image, 0)
	namespaced, global := metav1.ObjectMeta{Namespace: Namespace, Name: GuardName}, metav1.ObjectMeta{Name: GuardName}
	account := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: GuardName}}
	return append(labelPolicy(),
		&corev1.ServiceAccount{ObjectMeta: namespaced},
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list", "watch", "patch"}},
		}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: account, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: GuardName}},
		&rbacv1.Role{ObjectMeta: namespaced, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{GuardName}, Verbs: []string{"get", "list", "watch"}},
		}},
		&rbacv1.RoleBinding{ObjectMeta: namespaced, Subjects: account, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: GuardName}},
		config.ConfigMap(),
		&appsv1.DaemonSet{ObjectMeta: namespaced, Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: PodLabels(GuardName)},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: PodLabels(GuardName)}, Spec: guardPod(agents.Spec.Template.Spec)},
		}},
	)
}

func guardPod(agent corev1.PodSpec) corev1.PodSpec {
	pod := *agent.DeepCopy()
	pod.ServiceAccountName = GuardName
	pod.Volumes = []corev1.Volume{
		{Name: "units", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: UnitDir, Type: new(corev1.HostPathDirectory)}}},
	}
	guard := &pod.Containers[0]
	guard.Name, guard.Args = "guard", []string{"guard", "--node-name=$(NODE_NAME)"}
	guard.ReadinessProbe, guard.Lifecycle = nil, nil
	guard.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	guard.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	guard.VolumeMounts = []corev1.VolumeMount{{Name: "units", MountPath: UnitDir}}
	return pod
}
