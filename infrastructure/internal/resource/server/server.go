// Package server finds, creates, converges and deletes the cloud server of an HCloudMachine. After Open and Find, its
// steps are Creator, Start (with Installer for an imageURL), EnsureLabels with CheckDrift, and Deleter.
package server

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Scope is what one reconcile knows about a machine.
type Scope struct {
	HCloudMachine *infrav1.HCloudMachine
	Record        *record.Store
	// Machine is nil if it is missing. Open then fails, unless the HCloudMachine is being deleted.
	Machine *clusterv1.Machine
	// Hetzner is nil if it is missing, and Open then fails. It is the cache's copy, and must not be changed.
	Hetzner *infrav1.HetznerCluster

	// Open sets these two.
	Project *access.Project
	OwnerID string
}

// ProviderID is also read from the Machine, in case a re-apply has stripped it from the HCloudMachine.
func (s *Scope) ProviderID() string {
	if s.Machine == nil {
		return s.HCloudMachine.Spec.ProviderID
	}
	return cmp.Or(s.HCloudMachine.Spec.ProviderID, s.Machine.Spec.ProviderID)
}

// Provisioned reports whether the server has ever run. From then on it is never created or started again,
// even if status is lost.
func (s *Scope) Provisioned() bool {
	return s.ProviderID() != "" || s.HCloudMachine.Status.Initialization.Done()
}

// Hostname is the name of a new server, and so of its Node.
func (s *Scope) Hostname() string { return infrav1.Hostname(s.HCloudMachine.Name) }

// Restored reports whether the machine has come out of a backup, which drops status, and has saved no record since.
func (s *Scope) Restored() bool {
	return s.Record.OwnerID != "" && s.HCloudMachine.Status.Record.OwnerID == ""
}

// ControlPlane reports whether the HCloudMachine or its Machine has the control plane's label.
func (s *Scope) ControlPlane() bool {
	const label = clusterv1.MachineControlPlaneLabel
	return metav1.HasLabel(s.HCloudMachine.ObjectMeta, label) || (s.Machine != nil && metav1.HasLabel(s.Machine.ObjectMeta, label))
}

// Open sets the scope's project and owner ID.
func Open(ctx context.Context, s *Scope, projects access.Projects) (err error) {
	deleting := !s.HCloudMachine.DeletionTimestamp.IsZero()
	if s.Machine == nil && !deleting {
		return reconcile.Waitf(infrav1.WaitingForMachineReason, "no Machine has this HCloudMachine as its infrastructureRef yet")
	}
	if s.Hetzner == nil {
		return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "the machine's HetznerCluster, which names the credentials, is missing: create it")
	}
	if s.Project, err = projects.Open(ctx, s.Hetzner, hcloud.KindServer); err != nil {
		return err
	}
	switch {
	case annotations.IsExternallyManaged(s.Hetzner):
		// That object is not ours to annotate, so each machine has an ID of its own.
		s.OwnerID = cmp.Or(s.Record.OwnerID, ownerid.New())
	case s.Record.OwnerID != "" && (deleting || s.Provisioned()):
		s.OwnerID = s.Record.OwnerID
	default:
		s.OwnerID = record.Of(s.Hetzner).OwnerID
	}
	if s.OwnerID == "" {
		return waitForCluster(s.Hetzner)
	}
	return nil
}

func waitForCluster(hetzner *infrav1.HetznerCluster) error {
	return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "waiting for HetznerCluster %s: its conditions say for what", hetzner.Name)
}

// SaveOwner saves the finalizer, and the owner ID in the record. No server is created before that, so only a
// restored machine can have a server without them.
func SaveOwner(ctx context.Context, s *Scope) error {
	return s.Record.Write(ctx, func(r *infrav1.Record) {
		r.OwnerID, r.HetznerCluster = s.OwnerID, s.Hetzner.Name
		if annotations.IsExternallyManaged(s.Hetzner) {
			r.TokenDigest = s.Project.TokenDigest() // Otherwise the cluster keeps it for all its machines.
		}
	})
}

// Find returns the machine's server, or nil if it has none. A providerID that names someone else's server is a
// WaitError with infrav1.OwnershipConflictReason.
func Find(ctx context.Context, s *Scope) (*hcloud.Server, error) {
	if s.ProviderID() == "" {
		// A list may have missed the server that status names.
		if id := s.HCloudMachine.Status.ServerID; id != 0 {
			if _, err := s.Project.Servers().Confirm(ctx, id); err != nil {
				return nil, err
			}
		}
		return FindByLabels(s), nil
	}
	id, ok := infrav1.ParseCloudProviderID(s.ProviderID())
	if !ok {
		return nil, reconcile.Waitf(infrav1.OwnershipConflictReason, "providerID %q names no cloud server: create the machine without it", s.ProviderID())
	}
	server, err := s.Project.Servers().ConfirmNamed(ctx, id, s.Hostname())
	switch {
	case err != nil:
		return nil, err
	case server == nil && s.Record.TokenDigest != "" && s.Record.TokenDigest != s.Project.TokenDigest():
		return nil, access.WrongProject(s.Hetzner)
	case server != nil && !belongsTo(server, s.OwnerID, s.Hetzner.Name, s.HCloudMachine.Name):
		return nil, reconcile.Waitf(infrav1.OwnershipConflictReason,
			"server %d (%s) was made for another cluster or machine, and is left alone: delete this Machine", server.ID, server.Name)
	}
	return server, nil
}

// FindByLabels returns the machine's server if the inventory has it with the owner label. It makes no request.
func FindByLabels(s *Scope) *hcloud.Server {
	server := s.Project.Servers().ForMachine(s.OwnerID, s.HCloudMachine.Name)
	if server == nil || !belongsTo(server, s.OwnerID, s.Hetzner.Name, s.HCloudMachine.Name) {
		return nil
	}
	return server
}

// namedAfter reports whether a server has a machine's hostname, or its very name, as one that CAPH made does.
func namedAfter(server *hcloud.Server, machineName string) bool {
	return server.Name == machineName || server.Name == infrav1.Hostname(machineName)
}

// belongsTo reports whether a server has a machine's name, as its own or in a label, and no label of another owner,
// role or cluster. Two clusters may have been given the same owner ID.
func belongsTo(server *hcloud.Server, ownerID, clusterName, machineName string) bool {
	_, ofCluster := server.Labels[labelling.ClusterKey(clusterName)]
	return cmp.Or(server.Owner(), ownerID) == ownerID && server.HasRole(infrav1.MachineServerRole) &&
		(namedAfter(server, machineName) || server.Machine() == labelling.MachineName(machineName)) &&
		(ofCluster || labelling.OtherCluster(server.Name, server.Labels, clusterName) == "")
}
