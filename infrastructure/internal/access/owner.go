package access

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

// checkSoleOwner stops a cluster that was copied, annotations and all, from acting on the original's resources.
func (p Projects) checkSoleOwner(ctx context.Context, cluster *infrav1.HetznerCluster, ownerID string) error {
	clusters, err := p.ClustersWithOwnerID(ctx, ownerID)
	if err != nil {
		return err
	}
	self := client.ObjectKeyFromObject(cluster).String()
	for i := range clusters {
		other := client.ObjectKeyFromObject(&clusters[i]).String()
		// The one whose status has the ID worked with it first. After a restore neither has, and age decides.
		order := cmp.Or(
			cmp.Compare(rank(&clusters[i], ownerID), rank(cluster, ownerID)),
			clusters[i].CreationTimestamp.Compare(cluster.CreationTimestamp.Time),
			strings.Compare(other, self))
		if other != self && order < 0 {
			return reconcile.Waitf(infrav1.OwnershipConflictReason,
				"HetznerCluster %s has the owner ID %s too: create this one without the annotations that start with %s", other, ownerID, infrav1.Prefix).
				RetryAfter(p.Pool.Timing().RecheckInterval)
		}
	}
	return nil
}

func rank(cluster *infrav1.HetznerCluster, ownerID string) int {
	if cluster.Status.Record.OwnerID == ownerID {
		return 0
	}
	return 1
}

// ClustersWithOwnerID returns the HetznerClusters that have an owner ID on record. They must not be changed.
func (p Projects) ClustersWithOwnerID(ctx context.Context, ownerID string) ([]infrav1.HetznerCluster, error) {
	var clusters infrav1.HetznerClusterList
	if err := p.Client.List(ctx, &clusters, client.MatchingFields{OwnerIndex: ownerID}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing HetznerClusters: %w", err)
	}
	return clusters.Items, nil
}

// OwnerID returns the ID that a cluster is to use, or nothing if it has none yet. The user's annotation
// decides until the cluster has resources.
func OwnerID(cluster *infrav1.HetznerCluster, record infrav1.Record) string {
	if wanted, ok := ownerid.Parse(cluster.Annotations[infrav1.OwnerIDAnnotation]); ok && record.TokenDigest == "" {
		return wanted
	}
	return record.OwnerID
}
