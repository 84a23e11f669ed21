package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	networkingv1client "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/netpol"
)

// deleteTimeout bounds the requests of one sync, so that addresses are blocked while the API server hangs.
const deleteTimeout = 30 * time.Second

// Filter is a node's packet filter.
type Filter interface {
	// Ensure drops new connections through the tunnel from and to these addresses, and no others. Both are sorted.
	Ensure(from, to []netip.Addr) error
}

// Expirer runs in every agent. It deletes the companions whose Lease has run out. While it cannot, as when the
// API server is down, the enforcer keeps their rules, so it blocks their addresses on its own node.
//
// Like leader election, it measures from when it saw a change, so no two clocks have to agree.
type Expirer struct {
	Filter   Filter
	Clock    clock.PassiveClock
	Interval time.Duration

	leases   coordinationv1client.LeaseInterface
	policies networkingv1client.NetworkingV1Interface

	// lease is the last one seen, and renewed is when that was first seen.
	lease   *coordinationv1.Lease
	renewed time.Time
	// written is when each companion's current rules were first seen. A write by the manager counts as a renewal.
	written map[revision]time.Time
}

// revision is one spec of one companion.
type revision struct {
	uid        types.UID
	generation int64
}

// Run works on the cluster of config until ctx ends, and then empties the Filter.
func (e *Expirer) Run(ctx context.Context, config *rest.Config) error {
	coordination, errLeases := coordinationv1client.NewForConfig(config)
	networking, errPolicies := networkingv1client.NewForConfig(config)
	if err := errors.Join(errLeases, errPolicies); err != nil {
		return err
	}
	e.leases, e.policies, e.lease = coordination.Leases(agentconfig.Namespace), networking, netpol.NewLease()
	leases := watchOne(ctx, coordination.RESTClient(), "leases", cache.NewObjectName(agentconfig.Namespace, netpol.LeaseName), &coordinationv1.Lease{})
	companions := watch(ctx, &networkingv1.NetworkPolicy{},
		cache.NewFilteredListWatchFromClient(networking.RESTClient(), "networkpolicies", metav1.NamespaceAll, func(options *metav1.ListOptions) {
			options.LabelSelector = meshv1.PolicyRoleLabel + "=" + meshv1.CompanionRole
		}))

	var watched *coordinationv1.Lease
	logged := fmt.Sprint(nil)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// A watch that is stuck behind a direct read shows the same object again, which is no renewal.
		if seen := leases(); seen != nil && seen != watched {
			watched = seen
			e.observe(watched)
		}
		left, err := e.deleteAll(ctx, e.expired(companions()))
		if ctx.Err() != nil {
			return
		}
		if err = errors.Join(err, e.Filter.Ensure(netpol.AllowedAddresses(left))); fmt.Sprint(err) != logged {
			logged = fmt.Sprint(err)
			klog.FromContext(ctx).Info("The companions whose addresses are blocked on this node have changed", "companions", len(left), "cause", err)
		}
	}, e.Interval)
	return e.Filter.Ensure(nil, nil)
}

func (e *Expirer) observe(lease *coordinationv1.Lease) (renewed bool) {
	if lease.Spec.RenewTime.Equal(e.lease.Spec.RenewTime) {
		return false
	}
	e.lease, e.renewed = lease, e.Clock.Now()
	return true
}

func (e *Expirer) expired(policies []*networkingv1.NetworkPolicy) (expired []*networkingv1.NetworkPolicy) {
	now, duration := e.Clock.Now(), netpol.LeaseDuration(e.lease)
	written := map[revision]time.Time{}
	for _, policy := range policies {
		if !netpol.CanExpire(policy) {
			continue
		}
		key := revision{policy.UID, policy.Generation}
		written[key] = cmp.Or(e.written[key], now)
		if now.Sub(written[key]) >= duration && now.Sub(e.renewed) >= duration {
			expired = append(expired, policy)
		}
	}
	e.written = written
	return expired
}

// deleteAll returns the companions that are still expired and still there. It first reads the Lease from the
// API server, since the watch may be behind.
func (e *Expirer) deleteAll(ctx context.Context, expired []*networkingv1.NetworkPolicy) (left []*networkingv1.NetworkPolicy, lastErr error) {
	if len(expired) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	switch lease, err := e.leases.Get(ctx, netpol.LeaseName, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return expired, fmt.Errorf("reading the Lease: %w", err)
	case e.observe(lease):
		return nil, nil
	}
	for _, companion := range expired {
		unchanged := &metav1.Preconditions{UID: &companion.UID, ResourceVersion: &companion.ResourceVersion}
		switch err := e.policies.NetworkPolicies(companion.Namespace).Delete(ctx, companion.Name, metav1.DeleteOptions{Preconditions: unchanged}); {
		case err == nil:
			klog.FromContext(ctx).Info("Deleted a companion whose Lease has run out", "NetworkPolicy", klog.KObj(companion))
		case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
			left, lastErr = append(left, companion), fmt.Errorf("deleting NetworkPolicy %s: %w", klog.KObj(companion), err)
		}
	}
	return left, lastErr
}
