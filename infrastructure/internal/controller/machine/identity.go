package machine

import (
	"cmp"
	"context"
	"fmt"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

// open finds the project and the owner ID.
func (v *visit) open(ctx context.Context) (err error) {
	if v.hetzner == nil {
		return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "the machine's HetznerCluster, which names the credentials, is missing: create it")
	}
	if v.project, err = v.Projects.Open(ctx, v.hetzner, hcloud.KindServer); err != nil {
		return err
	}
	clusterID := record.Of(v.hetzner).OwnerID
	switch {
	case v.external():
		// That object is not ours to annotate, so each machine has an ID of its own.
		v.ownerID = cmp.Or(v.book.OwnerID, ownerid.New())
	case v.provisioned() || !v.hcloud.DeletionTimestamp.IsZero():
		v.ownerID = cmp.Or(v.book.OwnerID, clusterID)
	default:
		v.ownerID = clusterID
	}
	if v.ownerID == "" {
		return v.awaitInfrastructure()
	}
	return nil
}

func (v *visit) external() bool { return annotations.IsExternallyManaged(v.hetzner) }

func (v *visit) awaitInfrastructure() *reconcile.WaitError {
	return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "waiting for HetznerCluster %s: its conditions say for what", v.hetzner.Name)
}

// claim puts the finalizer and the record in place. No server is ordered before that, so only a
// restored machine can have a server without them.
func (v *visit) claim(ctx context.Context) error {
	return v.book.Write(ctx, func(record *infrav1.Record) {
		record.OwnerID, record.HetznerCluster = v.ownerID, v.hetzner.Name
		if v.external() {
			record.TokenDigest = v.project.TokenDigest() // Otherwise the cluster keeps it for all.
		}
	})
}

// find returns the machine's server, or nil if it has none.
func (v *visit) find(ctx context.Context) (*hcloud.Server, error) {
	if v.providerID() == "" {
		return v.findUnprovisioned(ctx)
	}
	id, ok := infrav1.ParseCloudProviderID(v.providerID())
	if !ok {
		return nil, reconcile.Waitf(infrav1.OwnershipConflictReason, "providerID %q names no cloud server: create the machine without it", v.providerID())
	}
	server, err := v.project.Servers().ConfirmNamed(ctx, id, v.hcloud.Name)
	switch {
	case err != nil:
		return nil, err
	case server == nil && v.book.TokenDigest != "" && v.book.TokenDigest != v.project.TokenDigest():
		return nil, access.WrongProject(v.hetzner)
	case server == nil:
		return nil, nil
	case cmp.Or(server.Owner(), v.ownerID) != v.ownerID || !server.HasRole(infrav1.MachineServerRole) || !v.names(server) || v.ofOtherCluster(server):
		return nil, reconcile.Waitf(infrav1.OwnershipConflictReason,
			"server %d (%s) was made for another cluster or machine, and is left alone: delete this Machine", server.ID, server.Name)
	}
	return server, nil
}

// findUnprovisioned is find for a machine without a providerID. A list may have missed the server that status names.
func (v *visit) findUnprovisioned(ctx context.Context) (*hcloud.Server, error) {
	if id := v.hcloud.Status.ServerID; id != 0 {
		if _, err := v.project.Servers().Confirm(ctx, id); err != nil {
			return nil, err
		}
	}
	return v.findByLabels(), nil
}

func (v *visit) findByLabels() *hcloud.Server {
	server := v.project.Servers().ForMachine(v.ownerID, v.hcloud.Name)
	if server == nil || v.ofOtherCluster(server) {
		return nil
	}
	return server
}

// ofOtherCluster reports whether a server was made for another cluster, which may have been given the same owner ID.
func (v *visit) ofOtherCluster(server *hcloud.Server) bool {
	_, ours := server.Labels[labelling.ClusterKey(v.hetzner.Name)]
	return !ours && labelling.OtherCluster(server.Name, server.Labels, v.hetzner.Name) != ""
}

// names reports whether a server bears the machine's name, in either of the ways that findByLabels goes by.
func (v *visit) names(server *hcloud.Server) bool {
	return server.Name == v.hcloud.Name || server.Machine() == v.hcloud.Name
}

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=patch

// mourn handles a server that is confirmed gone. A new one would not be the same Node, so the Machine
// has to be replaced, and its health check is asked to do that without waiting for its timeout.
func (v *visit) mourn(ctx context.Context) error {
	v.hcloud.Status.InstanceState, v.hcloud.Status.MonthlyCost = "", nil
	if v.machine.DeletionTimestamp.IsZero() && !annotations.HasRemediateMachine(v.machine) {
		err := reconcile.Patch(ctx, v.client(), v.machine, func(machine *clusterv1.Machine) {
			annotations.AddAnnotations(machine, map[string]string{clusterv1.RemediateMachineAnnotation: ""})
		})
		if err != nil {
			return fmt.Errorf("asking for the Machine to be replaced: %w", err)
		}
		goneEvent.Emit(v.Recorder, v.hcloud, "Server %s was deleted at Hetzner", v.providerID())
	}
	return reconcile.Waitf(infrav1.ServerNotFoundReason, "server %s was deleted at Hetzner: a MachineHealthCheck replaces the Machine; without one, delete it", v.providerID())
}
