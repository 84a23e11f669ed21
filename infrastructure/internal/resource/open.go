package resource

import (
	"context"
	"fmt"
	"slices"

	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Open finds the project and puts the owner ID on record. Nothing is created before that, so a cluster without a
// record has nothing to delete.
func Open(ctx context.Context, s *Scope, projects access.Projects) (err error) {
	deleting := !s.Hetzner.DeletionTimestamp.IsZero()
	if s.Cluster == nil && !deleting {
		return reconcile.Waitf(infrav1.WaitingForClusterReason, "no Cluster has this HetznerCluster as its infrastructureRef yet")
	}
	if s.Project, err = projects.Open(ctx, s.Hetzner, hcloud.KindServer); err != nil {
		return err
	}
	s.Owner = Owner{ID: s.Record.OwnerID, ClusterName: s.Hetzner.Name}
	ownerID, err := chooseOwnerID(ctx, s, projects)
	if err != nil {
		return err
	}
	found, err := s.Project.HasResources(ownerID)
	if err != nil {
		return err
	}
	err = s.Record.Write(ctx, func(r *infrav1.Record) {
		r.OwnerID, r.TokenDigest = ownerID, ""
		if found {
			r.TokenDigest = s.Project.TokenDigest()
		}
	})
	if err != nil {
		return err
	}
	if ownerID != s.Owner.ID {
		ctrl.LoggerFrom(ctx).Info("Recorded the cluster's owner ID", "ownerID", ownerID, "takesOverResources", found)
	}
	s.Owner.ID, s.Hetzner.Status.OfferedOwnerID = ownerID, ""
	own, foreign := Partition(s, ownerID)
	// Partition judges resources without the cluster's label by the names of all of them, so each kind must be listed.
	unmarked := func(f Found) bool { return !s.Owner.marked(f.Meta) }
	if err := s.Project.RequireListed(); err != nil && slices.ContainsFunc(slices.Concat(own, foreign), unmarked) {
		return err
	}
	if deleting {
		return nil
	}
	if i := slices.IndexFunc(foreign, func(f Found) bool { return len(own) == 0 || inUse(f) }); i >= 0 {
		return sharedID(s, foreign[i], "delete this cluster, which leaves the other's resources alone, and create it again without the annotations that start with "+infrav1.Prefix)
	}
	return recordLabelKeys(ctx, s)
}

// chooseOwnerID returns the ID on record, the one that the user asks for if it is safe to use, or a new one.
func chooseOwnerID(ctx context.Context, s *Scope, projects access.Projects) (string, error) {
	switch ownerID := access.OwnerID(s.Hetzner, s.Record.Record); {
	case ownerID == "":
		return ownerid.New(), checkSameName(ctx, s, projects)
	case ownerID == s.Record.OwnerID, s.Record.OwnerID != "" && !s.Hetzner.DeletionTimestamp.IsZero():
		return s.Record.OwnerID, nil // A cluster that is being deleted keeps its ID, and takes over nothing.
	default:
		// The inventory may be minutes old. It is asked first, so that a lasting conflict costs no requests.
		if err := checkTakeover(s, ownerID); err != nil {
			return "", err
		}
		if err := s.Project.SearchAll(ctx, ownerID); err != nil {
			return "", err
		}
		return ownerID, checkTakeover(s, ownerID)
	}
}

// checkTakeover stops a cluster that was given an ID which resources already have, unless they are meant for it.
func checkTakeover(s *Scope, ownerID string) error {
	own, foreign := Partition(s, ownerID)
	switch err := s.Project.RequireListed(); {
	case err != nil || len(own)+len(foreign) == 0:
		return err
	case len(own) == 0:
		return sharedID(s, foreign[0], separateAdvice(s.Hetzner))
	}
	// A generated ID can only have been copied from the resources. Two people can choose the same one.
	confirmed, err := annotation.Bool(s.Hetzner, infrav1.TakeOverAnnotation)
	if err != nil || confirmed || ownerid.Generated(ownerID) || ownerID == s.Hetzner.Status.OfferedOwnerID || slices.ContainsFunc(own, inUse) {
		return err
	}
	return conflict(s, "%s %q has the owner ID %s, and may belong to another cluster named %q: if its management cluster is gone, take over its resources with: %s; %s",
		own[0].Kind, own[0].Name, ownerID, s.Hetzner.Name, kubectl.Annotate(s.Hetzner, infrav1.TakeOverAnnotation, "true"), separateAdvice(s.Hetzner))
}

// checkSameName stops a new cluster if the project holds resources of a cluster of the same name that this management
// cluster does not know. It may be the same one, rebuilt from Git, and only its user can tell.
func checkSameName(ctx context.Context, s *Scope, projects access.Projects) error {
	if err := s.Project.RequireListed(); err != nil {
		return err
	}
	for _, other := range list(s, s.Owner.marked) {
		if other.User() == "" || s.Owner.Foreign(other.Meta) {
			if caph.ConflictingLoadBalancer(s.Hetzner, other.Kind, other.Meta) {
				return reconcile.Waitf(infrav1.OwnershipConflictReason,
					"load balancer %q was made by another provider for a cluster named %q: to use it, set controlPlaneLoadBalancer.name; %s",
					other.Name, s.Hetzner.Name, separateAdvice(s.Hetzner))
			}
		} else if known, err := projects.ClustersWithOwnerID(ctx, other.User()); err != nil {
			return err
		} else if len(known) == 0 {
			s.Hetzner.Status.OfferedOwnerID, _ = ownerid.Parse(other.User())
			return conflict(s, "%s %q belongs to another cluster named %q: if its management cluster is gone, take over its resources with: %s; %s",
				other.Kind, other.Name, s.Hetzner.Name, kubectl.Annotate(s.Hetzner, infrav1.OwnerIDAnnotation, other.User()), separateAdvice(s.Hetzner))
		}
	}
	return nil
}

func sharedID(s *Scope, f Found, fix string) error {
	other := "another cluster"
	if name := labelling.OtherCluster(f.Name, f.Labels, s.Hetzner.Name); name != "" {
		other = fmt.Sprintf("the cluster %q", name)
	}
	return conflict(s, "%s %q belongs to %s, which has the owner ID %s too: %s", f.Kind, f.Name, other, f.User(), fix)
}

// conflict returns the WaitError for a conflict with another cluster. It is retried, since no watch may show its end.
func conflict(s *Scope, format string, args ...any) error {
	return reconcile.Waitf(infrav1.OwnershipConflictReason, format, args...).RetryAfter(s.Project.Timing().RecheckInterval)
}

func separateAdvice(c *infrav1.HetznerCluster) string {
	return "to create a separate cluster, " + NewIDAdvice(c)
}

// NewIDAdvice tells the user to set an ID that no other cluster has. It is the same in each reconcile.
func NewIDAdvice(c *infrav1.HetznerCluster) string {
	return "run: " + kubectl.Annotate(c, infrav1.OwnerIDAnnotation, ownerid.From(string(c.UID)))
}
