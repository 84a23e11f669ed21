// Package remediation cures unhealthy machines by rebooting them, and has them replaced if that fails.
package remediation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Patient is a machine of some kind that can be rebooted.
type Patient interface {
	// Hopeless says why the machine cannot recover, whatever becomes of its pool, or returns nothing.
	Hopeless(ctx context.Context) (why string, err error)
	// Rebootable returns a hold while a reboot cannot be asked for.
	Rebootable(ctx context.Context) error
	// Reboot asks for a reboot. sent is true if it may happen.
	Reboot(ctx context.Context) (sent bool, err error)
	// GiveUp is called before the Machine is handed to its owner.
	GiveUp(ctx context.Context) error
}

// Course is one pass over a remediation request, inside runner.Runner.Run.
type Course struct {
	Client client.Client
	// Live reads past the cache.
	Live     client.Reader
	Recorder events.EventRecorder
	// Request is the remediation object, and Status points into it.
	Request reconcile.Object
	Status  *infrav1.RemediationStatus
	// Strategy may be nil, which means no reboot.
	Strategy *infrav1.RemediationStrategy
	Machine  *clusterv1.Machine
	// InfraMachine keeps the time of the last reboot for the cooldown. It is nil if it is missing.
	InfraMachine client.Object
	// Missing names the object, if any, without which the machine cannot be rebooted.
	Missing string
	Patient Patient
}

// reboots is the content of the reboots annotation. It is not in status, which a move would drop and
// so earn the machine further reboots.
type reboots struct {
	Count int32     `json:"count"`
	Last  time.Time `json:"last,omitzero"`
	// Setback is why the last reboot could not be asked for, or nil.
	Setback *setback `json:"setback,omitempty"`
	// HeldBack is true while many of the pool are unhealthy, and Resumed is when that last ended.
	HeldBack bool      `json:"heldBack,omitempty"`
	Resumed  time.Time `json:"resumed,omitzero"`
}

// setback paces attempts that fail. Each writes the annotation twice, and so would start the next at once.
type setback struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Until   time.Time `json:"until"`
}

// shortestSetback is for a failure that names no time of its own.
const shortestSetback = time.Second

var (
	rebootEvent   = reconcile.Event{Reason: "Rebooting", Action: "Remediate"}
	handOverEvent = reconcile.Event{Reason: "HandedToOwner", Action: "Remediate", Warning: true}
)

// Run takes the next step. Its outcome is for the Remediated condition.
func (c Course) Run(ctx context.Context) error {
	var done reboots
	_ = json.Unmarshal([]byte(c.Request.GetAnnotations()[infrav1.RebootsAnnotation]), &done) // Absent means none.
	c.show(done)

	switch {
	case conditions.IsFalse(c.Machine, clusterv1.MachineOwnerRemediatedCondition) || !c.Machine.DeletionTimestamp.IsZero():
		c.Status.Phase = infrav1.RemediationDeleting
		return handedOver(conditions.GetMessage(c.Machine, clusterv1.MachineOwnerRemediatedCondition))
	case conditions.IsTrue(c.Machine, clusterv1.MachineHealthCheckSucceededCondition):
		c.Status.Phase = infrav1.RemediationSucceeded
		return nil
	}

	why, err := c.hopeless(ctx)
	if err != nil {
		return err
	}
	if why != "" {
		return c.handOver(ctx, why)
	}
	health, err := c.readHealth(ctx)
	if err != nil {
		return err
	}
	if err := c.holdBack(ctx, health, done); err != nil {
		return err
	}
	if why, err = c.exhausted(done); err != nil {
		return err
	}
	if why == "" {
		return c.reboot(ctx, done)
	}
	if err := c.awaitPool(health); err != nil {
		return err
	}
	return c.handOver(ctx, why)
}

func (c Course) show(done reboots) {
	c.Status.Phase, c.Status.RetryCount = infrav1.RemediationRunning, done.Count
	if done.Count > 0 {
		c.Status.LastRemediated = new(metav1.NewTime(done.Last.Truncate(time.Second).Local()))
		if c.Strategy != nil && done.Count >= c.Strategy.RetryLimit {
			c.Status.Phase = infrav1.RemediationWaiting
		}
	}
}

// hopeless says why the Machine is replaced even while many of its pool are unhealthy, or returns nothing.
func (c Course) hopeless(ctx context.Context) (string, error) {
	if annotations.HasRemediateMachine(c.Machine) {
		return "it has the annotation " + clusterv1.RemediateMachineAnnotation, nil
	}
	if err := c.awaitVerdict(); err != nil || c.Missing != "" {
		return "", err
	}
	return c.Patient.Hopeless(ctx)
}

// exhausted says why no further reboot is tried, or returns nothing. It returns a hold while the machine has time left.
func (c Course) exhausted(done reboots) (string, error) {
	if c.Strategy == nil || c.Strategy.RetryLimit <= 0 {
		return "the strategy allows no reboot", nil
	}
	timeout := c.Strategy.Timeout.Duration
	// The time starts anew after a hold, since no reboot could have helped during it.
	end := func(start time.Time) time.Time {
		return slices.MaxFunc([]time.Time{start, done.Resumed}, time.Time.Compare).Add(timeout)
	}
	if c.Missing != "" {
		return "its " + c.Missing + " is missing", waitUntil(end(c.Request.GetCreationTimestamp().Time), reconcile.Waitf(infrav1.WaitingForMachineReason,
			"the Machine cannot be rebooted without its %s: restore that, or the Machine is replaced after %s", c.Missing, timeout))
	}
	if done.Count == 0 {
		last, err := time.Parse(time.RFC3339, c.InfraMachine.GetAnnotations()[infrav1.LastRemediatedAnnotation])
		if cooldown := c.Strategy.Cooldown; err == nil && cooldown != nil && time.Since(last) < cooldown.Duration {
			return fmt.Sprintf("it failed again within %s of its last reboot", cooldown.Duration), nil
		}
		return "", nil
	}
	if err := waitUntil(end(done.Last), c.rebooted(done)); err != nil || done.Count < c.Strategy.RetryLimit {
		return "", err
	}
	return fmt.Sprintf("it is still unhealthy after %d reboots", done.Count), nil
}

// reboot counts a reboot before it asks for it, so that no crash can make it one too many.
func (c Course) reboot(ctx context.Context, before reboots) error {
	if s := before.Setback; s != nil && time.Until(s.Until) > 0 {
		return &reconcile.WaitError{Reason: s.Reason, Message: s.Message, RequeueAfter: max(time.Until(s.Until), time.Millisecond)}
	}
	if err := c.Patient.Rebootable(ctx); err != nil {
		return err
	}
	saved := reconcile.Copy(c.Request)
	done := reboots{Count: before.Count + 1, Last: time.Now()}
	if err := c.save(ctx, saved, done); err != nil {
		return err
	}
	if sent, err := c.Patient.Reboot(ctx); !sent {
		why, known := errors.AsType[*reconcile.WaitError](err)
		if !known {
			why = reconcile.Waitf(clusterv1.InternalErrorReason, "see the manager's log")
		}
		before.Setback = &setback{Reason: why.Reason, Message: why.Message, Until: time.Now().Add(max(why.RequeueAfter, shortestSetback))}
		return errors.Join(err, c.save(ctx, saved, before))
	}
	c.show(done)
	rebootEvent.Emit(c.Recorder, c.Request, "Reboot %d of %d", done.Count, c.Strategy.RetryLimit)
	return errors.Join(c.rebooted(done).RetryAfter(poolPoll), c.startCooldown(ctx, done.Last))
}

// startCooldown patches without a lock: the time is right whatever else has changed, and there is no second chance.
func (c Course) startCooldown(ctx context.Context, at time.Time) error {
	before := reconcile.Copy(c.InfraMachine)
	annotations.AddAnnotations(c.InfraMachine, map[string]string{infrav1.LastRemediatedAnnotation: at.UTC().Format(time.RFC3339)})
	return client.IgnoreNotFound(c.Client.Patch(ctx, c.InfraMachine, client.MergeFrom(before)))
}

func (c Course) save(ctx context.Context, request reconcile.Object, done reboots) error {
	encoded, err := json.Marshal(done)
	if err != nil {
		return err
	}
	return reconcile.Patch(ctx, c.Client, request, func(request reconcile.Object) {
		annotations.AddAnnotations(request, map[string]string{infrav1.RebootsAnnotation: string(encoded)})
	})
}

func (c Course) rebooted(done reboots) *reconcile.WaitError {
	return reconcile.Waitf(infrav1.RebootedReason, "reboot %d of %d has %s to make the machine healthy", done.Count, c.Strategy.RetryLimit, c.Strategy.Timeout.Duration)
}

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines/status,verbs=patch

// handOver asks the Machine's owner to replace it, as a MachineHealthCheck without a template would.
func (c Course) handOver(ctx context.Context, why string) error {
	// An old request would not show our own reboot, and an old machine not that its server has come up.
	grounds := []client.Object{c.Request}
	if c.InfraMachine != nil {
		grounds = append(grounds, c.InfraMachine)
	}
	if err := (reconcile.Runner{APIReader: c.Live}).CheckLatest(ctx, grounds...); err != nil {
		return err
	}
	if err := c.Patient.GiveUp(ctx); err != nil {
		return err
	}
	// A patch replaces all conditions, and the cache holds only some.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		machine := &clusterv1.Machine{}
		if err := c.Live.Get(ctx, client.ObjectKeyFromObject(c.Machine), machine); err != nil {
			return err
		}
		before := machine.DeepCopy()
		conditions.Set(machine, metav1.Condition{
			Type: clusterv1.MachineOwnerRemediatedCondition, Status: metav1.ConditionFalse,
			Reason: clusterv1.MachineOwnerRemediatedWaitingForRemediationReason, Message: why,
		})
		return c.Client.Status().Patch(ctx, machine, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("handing the Machine to its owner: %w", err)
	}
	c.Status.Phase = infrav1.RemediationDeleting
	handOverEvent.Emit(c.Recorder, c.Request, "The Machine is to be replaced, since %s", why)
	return handedOver(why)
}

func handedOver(why string) error {
	if why != "" {
		why = ": " + why
	}
	return reconcile.Waitf(infrav1.HandedToOwnerReason, "the Machine's owner replaces it%s", why)
}
