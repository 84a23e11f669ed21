package remediation

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// spread is how far apart the Nodes that share a fault may be seen to fail, or to recover.
	spread = 30 * time.Second
	// poolPoll is how often a remediation that is held back looks at its pool, in the cache.
	poolPoll = 2 * time.Second
)

// awaitVerdict returns a hold for a request that no health check stands behind. A restore brings back old
// requests, and Machines without status.
func (c Course) awaitVerdict() error {
	if conditions.IsFalse(c.Machine, clusterv1.MachineHealthCheckSucceededCondition) || conditions.IsFalse(c.Machine, clusterv1.MachineNodeReadyCondition) {
		return nil
	}
	why := reconcile.Waitf(infrav1.WaitingForHealthCheckReason, "waiting for a MachineHealthCheck to judge the Machine: if none selects it, delete this object")
	if conditions.Has(c.Machine, clusterv1.MachineNodeReadyCondition) {
		return why
	}
	// If nothing reports on the Machine at all, the request is all there is to go by.
	since := c.Request.GetCreationTimestamp().Time
	if unpaused := conditions.GetLastTransitionTime(c.Request, clusterv1.PausedCondition); unpaused != nil && unpaused.After(since) {
		since = unpaused.Time
	}
	return waitUntil(since.Add(spread), why)
}

func (c Course) readHealth(ctx context.Context) (clusterHealth, error) {
	cluster := client.ObjectKey{Namespace: c.Machine.Namespace, Name: c.Machine.Spec.ClusterName}
	machines, err := listMachines(ctx, c.Client, cluster)
	if err != nil {
		return nil, err
	}
	return readHealth(ctx, c.Client, cluster, machines)
}

// holdBack returns a hold while many of the pool are unhealthy, and for a moment afterwards, since the last Nodes
// to recover would otherwise look broken. It records both ends, so that the time between does not count.
func (c Course) holdBack(ctx context.Context, health clusterHealth, done reboots) error {
	if why := health.sharedFault(c.Machine); why != nil {
		done.HeldBack = true
		return errors.Join(why.RetryAfter(poolPoll), c.save(ctx, reconcile.Copy(c.Request), done))
	}
	if done.HeldBack {
		done.HeldBack, done.Resumed = false, time.Now()
		if err := c.save(ctx, reconcile.Copy(c.Request), done); err != nil {
			return err
		}
	}
	return waitUntil(done.Resumed.Add(spread), reconcile.Waitf(infrav1.WaitingForRecoveryReason, "the pool is recovering, and the machine has %s to follow", spread))
}

// awaitPool returns a hold until a fault that has only just shown on this machine would have shown on the others too.
func (c Course) awaitPool(health clusterHealth) error {
	if health[poolOf(c.Machine)].total < 2 {
		return nil
	}
	signs := []time.Time{c.Request.GetCreationTimestamp().Time}
	for _, conditionType := range []string{clusterv1.MachineNodeReadyCondition, clusterv1.MachineHealthCheckSucceededCondition} {
		if condition := conditions.Get(c.Machine, conditionType); condition != nil && condition.Status != metav1.ConditionTrue {
			signs = append(signs, condition.LastTransitionTime.Time)
		}
	}
	return waitUntil(slices.MinFunc(signs, time.Time.Compare).Add(spread),
		reconcile.Waitf(infrav1.WaitingForRecoveryReason, "the machine has only just failed: waiting %s to see whether others of its pool do", spread))
}

// waitUntil returns why until a time, and nil from then on. The pool may change meanwhile.
func waitUntil(end time.Time, why *reconcile.WaitError) error {
	if left := time.Until(end); left > 0 {
		return why.RetryAfter(min(left, poolPoll))
	}
	return nil
}
