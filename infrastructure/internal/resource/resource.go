// Package resource holds what all kinds of Hetzner resource share: whose a resource is, and how it is named,
// labelled and deleted. Each package below it finds, converges, reports and deletes one kind, and exports a Kind
// that the cluster controller lists.
package resource

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Kind describes one kind of a cluster's resources.
type Kind struct {
	Name hcloud.Kind
	// Conditions are those of the kind that are part of Ready.
	Conditions []string
	// Billed says that the kind costs money, and creates nothing while the Scope is Held.
	Billed bool
	// DeleteAfter are the kinds whose resources use this one's, and have to be gone first.
	DeleteAfter []hcloud.Kind
	// KnownIDs returns the resources that a cluster's status and record name. It may be nil.
	KnownIDs access.KnownIDs
	// New returns the kind's Manager for a Scope that has been opened.
	New func(*Scope) Manager
}

// Manager handles one cluster's resources of one kind. An embedded Set provides List, and a Recognize that cannot tell.
type Manager interface {
	// Ensure makes the resources what the spec asks for, and sets their status and conditions.
	Ensure(context.Context) (reconcile.Result, error)
	// Delete deletes what the cluster made, in any role, and undoes its changes to what the user brought. It is done
	// once the inventory shows nothing left to do.
	Delete(context.Context) (reconcile.Result, error)
	// List returns the project's resources that match.
	List(match func(*hcloud.Meta) bool) []Found
	// Recognize says what the cluster's spec and status know of a resource, whatever its labels say.
	Recognize(*hcloud.Meta) Recognition
}

// Scope is what one reconcile knows about a cluster.
type Scope struct {
	Hetzner *infrav1.HetznerCluster
	// Cluster is nil if there is none yet, or any more. It is never nil in Ensure.
	Cluster  *clusterv1.Cluster
	Machines []machineindex.Machine
	Kinds    []Kind
	Record   *record.Store
	Client   client.Reader
	// APIReader reads from the API server, without the cache.
	APIReader client.Reader
	Recorder  events.EventRecorder
	Clock     clock.PassiveClock
	// MetadataAddresses are those of the metadata service. Empty means Hetzner's.
	MetadataAddresses []netip.Addr
	// Nodes returns the workload cluster's Nodes, which must not be changed.
	Nodes func(context.Context) ([]corev1.Node, error)

	// Open sets these two.
	Project *access.Project
	Owner   Owner

	// The kinds' Ensure sets the rest, for later kinds and for the controller.

	// Network is the network that servers can join. NetworkWait is set instead while the cluster waits for one.
	Network     *hcloud.Network
	NetworkWait error
	// LoadBalancer is the control plane's, or nil.
	LoadBalancer *hcloud.LoadBalancer
	// Unusable says that machines could not work yet, and keeps the cluster from becoming provisioned.
	Unusable bool
	// Held says that the cluster is Unusable and has never run, so that nothing is to be billed for it.
	Held bool
	// Billed are the resources that make up the cluster's cost, unless CostUnknown says that some may be missing.
	Billed      []hcloud.Billed
	CostUnknown bool
}

// EnsureAll runs each kind's Ensure in turn. One that is stuck holds up no other. beforeBilling runs ahead of the
// first kind that is Billed, when the network is known.
func EnsureAll(ctx context.Context, s *Scope, beforeBilling reconcile.Step) (reconcile.Result, error) {
	var results reconcile.Results
	firstBilled := slices.IndexFunc(s.Kinds, func(kind Kind) bool { return kind.Billed })
	for i, kind := range s.Kinds {
		if i == firstBilled {
			results.Add(beforeBilling(ctx))
		}
		results.Add(kind.New(s).Ensure(ctx))
	}
	results.AddError(forgetLabelKeys(ctx, s))
	return results.Get()
}

// DeleteAll runs each kind's Delete, in reverse order, apart from those that have to wait for another's.
func DeleteAll(ctx context.Context, s *Scope) (reconcile.Result, error) {
	var results reconcile.Results
	gone := sets.New[hcloud.Kind]()
	for _, kind := range slices.Backward(s.Kinds) {
		if err := s.Project.Require(kind.Name); err != nil || !gone.HasAll(kind.DeleteAfter...) {
			results.AddError(err)
			continue
		}
		result, err := kind.New(s).Delete(ctx)
		if results.Add(result, err); err == nil && result.Done() {
			gone.Insert(kind.Name)
		}
	}
	return results.Get()
}

// Report sets a condition from what a step has returned, and returns that. If the spec has no use for the step, the
// condition only shows while something is wrong.
func (s *Scope) Report(conditionType string, used bool, result reconcile.Result, err error) (reconcile.Result, error) {
	condition, _ := reconcile.ConditionFor(result, err)
	waits := condition.Reason == infrav1.WaitingForHetznerReason || condition.Reason == infrav1.WaitingForInfrastructureReason
	if !used && (condition.Status == metav1.ConditionTrue || (waits && !conditions.Has(s.Hetzner, conditionType))) {
		conditions.Delete(s.Hetzner, conditionType)
	} else {
		reconcile.SetCondition(s.Hetzner, conditionType, result, err)
	}
	return result, err
}

// Shortened returns the first ten names for a message, followed by the number of the others.
func Shortened(names []string) []string {
	const shown = 10
	if len(names) <= shown {
		return names
	}
	return append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
}

// KeptEvent tells of a resource that outlives its cluster.
var KeptEvent = reconcile.Event{Reason: "Kept", Action: "Delete", Warning: true}

// Created records an event if Hetzner has accepted a create, and returns its arguments.
func (s *Scope) Created(result reconcile.Result, err error) (reconcile.Result, error) {
	return s.emit(reconcile.Event{Reason: "Created", Action: "Create"}, result), err
}

// Changed records an event if Hetzner has accepted a change, and returns its arguments.
func (s *Scope) Changed(result reconcile.Result, err error) (reconcile.Result, error) {
	return s.emit(reconcile.Event{Reason: "Changed", Action: "Update"}, result), err
}

// Deleted records an event if Hetzner has accepted a deletion, and returns its arguments.
func (s *Scope) Deleted(result reconcile.Result, err error) (reconcile.Result, error) {
	return s.emit(reconcile.Event{Reason: "Deleted", Action: "Delete"}, result), err
}

func (s *Scope) emit(event reconcile.Event, result reconcile.Result) reconcile.Result {
	if what := hcloud.AcceptedChange(result); what != "" {
		event.Emit(s.Recorder, s.Hetzner, "Hetzner accepted %s", what)
	}
	return result
}
