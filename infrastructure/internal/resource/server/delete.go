package server

import (
	"context"
	"errors"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	deletingEvent  = reconcile.Event{Reason: "ServerDeleting", Action: "Delete"}
	abandonedEvent = reconcile.Event{Reason: "Abandoned", Action: "Delete", Warning: true}
)

// Deleter deletes the server of a machine that is being deleted.
type Deleter struct {
	Recorder events.EventRecorder
	Projects access.Projects
	Clock    clock.PassiveClock
	// ShutdownGrace is how long a server gets to unmount its volumes.
	ShutdownGrace time.Duration
}

// Delete is done once Hetzner has confirmed that the machine has no server, or the user has abandoned it. It
// calls Open itself, since not every deletion needs credentials.
func (d Deleter) Delete(ctx context.Context, s *Scope) (reconcile.Result, error) {
	abandoned, err := annotation.Bool(s.HCloudMachine, infrav1.AbandonAnnotation)
	if !abandoned && err == nil && s.Hetzner != nil {
		abandoned, err = annotation.Bool(s.Hetzner, infrav1.AbandonAnnotation)
	}
	if abandoned {
		ctrl.LoggerFrom(ctx).Info("Leaving the server at Hetzner", "reason", "abandoned")
		abandonedEvent.Emit(d.Recorder, s.HCloudMachine, "Leaving server %q at Hetzner", s.HCloudMachine.Name)
	}
	if abandoned || err != nil {
		return reconcile.Result{}, err
	}
	var result reconcile.Result
	needed, err := d.open(ctx, s)
	if _, transient := reconcile.ConditionFor(result, err); s.Project == nil && !transient {
		s.HCloudMachine.Status.MonthlyCost = nil // Hetzner cannot be read, and the server may be gone.
	}
	if needed && err == nil {
		result, err = d.deleteResources(ctx, s)
	}
	return result, access.OfferAbandon(s.HCloudMachine, err)
}

// open calls Open, and reports whether the machine may have something at Hetzner.
func (d Deleter) open(ctx context.Context, s *Scope) (bool, error) {
	err := Open(ctx, s, d.Projects)
	if !s.Provisioned() && caph.Adopting(s.HCloudMachine) {
		if err == nil {
			err = caph.CheckUnsavedServer(ctx, s.Project.Servers(), s.Hetzner.Name, s.HCloudMachine.Name)
		}
		if err != nil {
			return false, err
		}
	}
	if s.Provisioned() || s.Record.OwnerID != "" {
		return true, err
	}
	// This machine has created nothing, unless it comes from a backup that is older than its server. That is
	// worth a look at the inventory, but not a wait for working credentials.
	if wait, ok := errors.AsType[*reconcile.WaitError](err); ok && !wait.Transient && !wait.Unknown {
		return false, nil
	}
	return err == nil && FindByLabels(s) != nil, err
}

// deleteResources deletes the server, and once that is gone, the machine's own placeholder key.
func (d Deleter) deleteResources(ctx context.Context, s *Scope) (reconcile.Result, error) {
	server, err := Find(ctx, s)
	if server == nil && err == nil && s.ProviderID() == "" {
		// A create whose reply was lost may have made a server that no list has shown.
		if err = s.Project.AwaitCreates(s.OwnerID); err == nil {
			err = s.Project.Servers().Search(ctx, hcloud.Query{Name: s.Hostname()})
		}
		server = FindByLabels(s)
	}
	switch {
	case reconcile.HasReason(err, infrav1.OwnershipConflictReason):
		ctrl.LoggerFrom(ctx).Info("Leaving the server at Hetzner", "reason", "not this machine's", "providerID", s.ProviderID())
		abandonedEvent.Emit(d.Recorder, s.HCloudMachine, "Leaving %s at Hetzner, since it is not this machine's", s.ProviderID())
	case err != nil:
		return reconcile.Result{}, err
	case server != nil:
		return d.deleteServer(ctx, s, server)
	}
	s.HCloudMachine.Status.InstanceState, s.HCloudMachine.Status.MonthlyCost = "", nil // What follows, or another finalizer, may keep the object.
	for _, ownerID := range s.Record.PlaceholderKeys {
		if err := s.Project.DeletePlaceholderKey(ctx, ownerID); err != nil {
			return reconcile.Result{}, err
		}
	}
	return reconcile.Result{}, nil
}

// deleteServer is never done: a later reconcile finds the server gone.
func (d Deleter) deleteServer(ctx context.Context, s *Scope, server *hcloud.Server) (reconcile.Result, error) {
	if status := &s.HCloudMachine.Status; status.MonthlyCost == nil && s.Provisioned() {
		if prices, err := s.Project.Prices(ctx); err == nil { // No deletion waits for prices.
			status.MonthlyCost = prices.Total(server)
		}
	}
	if err := checkDeletable(ctx, s, server); err != nil {
		return reconcile.Result{}, err
	}
	if server.HasVolumes && server.Running() {
		if result, err := d.shutDown(ctx, s, server); err != nil || !result.Done() {
			return result, err
		}
	}
	result, err := s.Project.Servers().Delete(ctx, server)
	if err == nil {
		deletingEvent.Emit(d.Recorder, s.HCloudMachine, "Deleting server %d", server.ID)
	}
	return result, err
}

// checkDeletable returns nil if the record is saved, and a recent read shows nothing that stops a deletion.
func checkDeletable(ctx context.Context, s *Scope, server *hcloud.Server) error {
	// The token may be new, and the server proves that it is for the right project. So its digest is saved
	// before the server is deleted.
	if err := SaveOwner(ctx, s); err != nil {
		return err
	}
	if digest := record.Of(s.Hetzner).TokenDigest; !annotations.IsExternallyManaged(s.Hetzner) && digest != "" && digest != s.Project.TokenDigest() {
		return waitForCluster(s.Hetzner)
	}
	// Volumes come and go with pods, but none comes once the Machine is being deleted. That begins for all of a
	// MachineSet's at once, so one list serves them, however long each takes to drain.
	volumesKnownAt := s.HCloudMachine.DeletionTimestamp
	if !server.HasVolumes && s.Machine != nil && s.Machine.DeletionTimestamp.Before(volumesKnownAt) {
		volumesKnownAt = s.Machine.DeletionTimestamp
	}
	switch err := s.Project.Servers().FreshAt(server, volumesKnownAt.Time); {
	case err != nil:
		return err
	case server.Protected:
		return s.Project.Servers().AwaitFix(server, reconcile.Waitf(infrav1.ProtectedReason, "server %q is protected from deletion: lift the protection", server.Name))
	case server.Locked || server.Status == hcloudgo.ServerStatusDeleting:
		return &reconcile.WaitError{Reason: infrav1.WaitingForHetznerReason, Message: "Hetzner is working on the server", RequeueAfter: s.Project.Timing().ResyncPeriod, Transient: true}
	}
	return nil
}

// shutDown asks a server to shut down, and is done after ShutdownGrace, whether or not it has. Cluster API has
// drained the node, so there is nothing else on it to lose.
func (d Deleter) shutDown(ctx context.Context, s *Scope, server *hcloud.Server) (reconcile.Result, error) {
	status := &s.HCloudMachine.Status
	if status.ShutdownRequestedAt == nil {
		if _, err := s.Project.Shutdown(ctx, server); !hcloud.MayHaveRun(err) && !reconcile.HasReason(err, infrav1.ActionFailedReason) {
			return reconcile.Result{}, err
		}
		// Rounded up, since status holds whole seconds.
		status.ShutdownRequestedAt = new(metav1.NewTime(d.Clock.Now().Add(time.Second).Truncate(time.Second)))
	}
	if left := d.ShutdownGrace - d.Clock.Since(status.ShutdownRequestedAt.Time); left > 0 {
		return reconcile.InProgress(infrav1.ShuttingDownReason, "the server is shutting down, since it has a volume", left), nil
	}
	return reconcile.Result{}, nil
}
