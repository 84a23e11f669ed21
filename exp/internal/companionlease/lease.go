// Package companionlease bounds the time for which a companion NetworkPolicy allows addresses that no manager confirms.
//
// The manager renews one Lease in each member while the companions there are current. When it stops, the member's
// agents delete them. That only takes permissions away, since a companion isolates nothing that its source does not.
package companionlease

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/netpol"
)

const (
	// Name is that of the Lease, the ClusterRole, its binding and the nftables tables.
	Name = "werft-mesh-companions"
	// DefaultDuration outlasts an upgrade or a move.
	DefaultDuration = 30 * time.Minute
)

// NewLease returns a member's Lease without a spec.
func NewLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: Name}}
}

// DurationOf returns DefaultDuration for a Lease that names none.
func DurationOf(lease *coordinationv1.Lease) time.Duration {
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return DefaultDuration
}

// CanExpire reports whether a policy is a companion that allows anything.
func CanExpire(policy *networkingv1.NetworkPolicy) bool {
	_, isCompanion := netpol.SourceOf(policy)
	return isCompanion && len(policy.Spec.Ingress)+len(policy.Spec.Egress) > 0
}

// RBAC lets the agents watch the Lease and NetworkPolicies, and delete the companions of these names. They can
// neither change a policy nor delete another.
func RBAC(companions []string) []client.Object {
	policies := []string{"networkpolicies"}
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, ResourceNames: []string{Name}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: []string{networkingv1.GroupName}, Resources: policies, Verbs: []string{"list", "watch"}},
	}
	if len(companions) > 0 { // A rule without names would hold for all.
		names := slices.Compact(slices.Sorted(slices.Values(companions)))
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{networkingv1.GroupName}, Resources: policies, ResourceNames: names, Verbs: []string{"delete"}})
	}
	meta := metav1.ObjectMeta{Name: Name}
	return []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: meta,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: agentconfig.Namespace, Name: agentconfig.Name}},
		},
	}
}
