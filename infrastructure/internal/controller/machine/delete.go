package machine

import (
	"context"
	"errors"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
)

// remove deletes the server, and lets the object go once Hetzner has confirmed that there is none.
func (v *visit) remove(ctx context.Context) error {
	switch abandoned, err := v.abandoned(); {
	case err != nil:
		return err
	case abandoned:
		abandonedEvent.Emit(v.Recorder, v.hcloud, "Leaving server %q at Hetzner", v.hcloud.Name)
		return v.book.Release(ctx)
	case caph.Adopting(v.hcloud) && !v.provisioned():
		// CAPH may have ordered the server, also for a machine that has a record from before.
		if err := v.checkUnsaved(ctx); err != nil {
			return access.OfferAbandon(v.hcloud, err)
		}
	}
	if v.book.OwnerID != "" || v.provisioned() {
		return access.OfferAbandon(v.hcloud, v.removeAtHetzner(ctx))
	}
	return access.OfferAbandon(v.hcloud, v.removeUnclaimed(ctx))
}

// removeUnclaimed is for a machine that has ordered nothing, unless CAPH made it or it comes from a backup that
// is older than its order. That is worth a look at the inventory, but not a wait for working credentials.
func (v *visit) removeUnclaimed(ctx context.Context) error {
	err := v.open(ctx)
	if err == nil && v.findByLabels() != nil {
		return v.removeAtHetzner(ctx)
	}
	if why, ok := errors.AsType[*reconcile.WaitError](err); err != nil && (!ok || why.Transient || why.Unknown) {
		return err
	}
	return v.book.Release(ctx)
}

// abandoned reports whether the machine's annotation or its cluster's says to leave the server at Hetzner.
func (v *visit) abandoned() (bool, error) {
	abandoned, err := annotation.Bool(v.hcloud, infrav1.AbandonAnnotation)
	if abandoned || err != nil || v.hetzner == nil {
		return abandoned, err
	}
	return annotation.Bool(v.hetzner, infrav1.AbandonAnnotation)
}

func (v *visit) removeAtHetzner(ctx context.Context) error {
	if err := v.open(ctx); err != nil {
		return err
	}
	server, err := v.find(ctx)
	if reconcile.HasReason(err, infrav1.OwnershipConflictReason) {
		abandonedEvent.Emit(v.Recorder, v.hcloud, "Leaving %s at Hetzner, since it is not this machine's", v.providerID())
		return v.release(ctx)
	}
	if server == nil && err == nil && v.providerID() == "" {
		server, err = v.findUnseen(ctx)
	}
	switch {
	case err != nil:
		return err
	case server == nil:
		return v.release(ctx)
	}
	// The token may be new. It has to be on record before the server, which vouches for it, is gone.
	if err := v.claim(ctx); err != nil {
		return err
	}
	if digest := record.Of(v.hetzner).TokenDigest; !v.external() && digest != "" && digest != v.project.TokenDigest() {
		return v.awaitInfrastructure()
	}
	return v.deleteServer(ctx, server)
}

// release deletes the machine's own placeholder key, if it has one, and lets the object go.
func (v *visit) release(ctx context.Context) error {
	for _, ownerID := range v.book.PlaceholderKeys {
		if err := v.project.DeletePlaceholderKey(ctx, ownerID); err != nil {
			return err
		}
	}
	return v.book.Release(ctx)
}

// findUnseen asks Hetzner for a server that an order with a lost reply may have made.
func (v *visit) findUnseen(ctx context.Context) (*hcloud.Server, error) {
	if err := v.project.AwaitCreates(v.ownerID); err != nil {
		return nil, err
	}
	if err := v.project.Servers().Search(ctx, hcloud.Query{Name: v.hcloud.Name}); err != nil {
		return nil, err
	}
	return v.findByLabels(), nil
}

func (v *visit) deleteServer(ctx context.Context, server *hcloud.Server) error {
	servers := v.project.Servers()
	if err := servers.FreshAt(server, v.volumesKnownAt(server)); err != nil {
		return err
	}
	switch {
	case server.Protected:
		return servers.AwaitFix(server, reconcile.Waitf(infrav1.ProtectedReason, "server %q is protected from deletion: lift the protection", server.Name))
	case server.Locked || server.Status == hcloudgo.ServerStatusDeleting:
		return &reconcile.WaitError{Reason: infrav1.WaitingForHetznerReason, Message: "Hetzner is working on the server", RequeueAfter: v.project.Timing().ResyncPeriod, Transient: true}
	case server.HasVolumes && server.Running():
		if err := v.awaitShutdown(ctx, server); err != nil {
			return err
		}
	}
	err := pass.Outcome(servers.Delete(ctx, server))
	if _, accepted := pass.Accepted(err); accepted {
		deletingEvent.Emit(v.Recorder, v.hcloud, "Deleting server %d", server.ID)
	}
	return err
}

// volumesKnownAt returns how recent a read has to be to tell whether a volume is attached, since they come
// and go with pods. None comes once the Machine is being deleted. That begins for all of a MachineSet's at
// once, so one list serves them, however long each takes to drain.
func (v *visit) volumesKnownAt(server *hcloud.Server) time.Time {
	if !server.HasVolumes && v.machine != nil && v.machine.DeletionTimestamp.Before(v.hcloud.DeletionTimestamp) {
		return v.machine.DeletionTimestamp.Time
	}
	return v.hcloud.DeletionTimestamp.Time
}

// awaitShutdown gives a server Timing.ShutdownGrace to unmount its volumes. Cluster API has drained the node,
// so there is nothing else on it to lose.
func (v *visit) awaitShutdown(ctx context.Context, server *hcloud.Server) error {
	status := &v.hcloud.Status
	if status.ShutdownRequestedAt == nil {
		_, err := v.project.Shutdown(ctx, server)
		if !hcloud.MayHaveRun(err) && !reconcile.HasReason(err, infrav1.ActionFailedReason) {
			return err
		}
		// Rounded up, since status holds whole seconds.
		status.ShutdownRequestedAt = new(metav1.NewTime(time.Now().Add(time.Second).Truncate(time.Second)))
	}
	left := time.Until(status.ShutdownRequestedAt.Add(v.Timing.ShutdownGrace))
	if left <= 0 {
		return nil
	}
	return &reconcile.WaitError{Reason: infrav1.ShuttingDownReason, Message: "the server is shutting down, since it has a volume", RequeueAfter: left, Transient: true}
}
