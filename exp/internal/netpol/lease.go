package netpol

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
)

// A Lease bounds the time for which a companion allows addresses that no manager confirms. The manager renews it in
// each member while the companions there are current. When it stops, the member's agents delete them. That only takes
// permissions away, since a companion isolates nothing that its source does not.
const (
	// LeaseName is that of the Lease, the ClusterRole, its binding and the nftables tables.
	LeaseName = "werft-mesh-companions"
	// DefaultLeaseDuration outlasts an upgrade or a move.
	DefaultLeaseDuration = 30 * time.Minute
)

// NewLease returns a member's Lease without a spec.
func NewLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: LeaseName}}
}

// LeaseDuration returns DefaultLeaseDuration for a Lease that names none.
func LeaseDuration(lease *coordinationv1.Lease) time.Duration {
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return DefaultLeaseDuration
}

// CanExpire reports whether a policy is a companion that allows anything.
func CanExpire(policy *networkingv1.NetworkPolicy) bool {
	_, isCompanion := SourceOf(policy)
	return isCompanion && len(policy.Spec.Ingress)+len(policy.Spec.Egress) > 0
}
