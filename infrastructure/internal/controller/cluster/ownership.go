package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/cloud"
	"github.com/werft-capi/werft/infrastructure/internal/controller/access"
	"github.com/werft-capi/werft/infrastructure/internal/controller/roster"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/internal/hold"
	"github.com/werft-capi/werft/internal/ownerid"
)

// open finds the project and puts the owner ID on record. Nothing is created before that, so a cluster
// without a record has nothing to delete.
func (v *visit) open(ctx context.Context) (err error) {
	if v.cluster == nil && v.hetzner.DeletionTimestamp.IsZero() {
		return hold.New(infrav1.WaitingForClusterReason, "no Cluster has this HetznerCluster as its infrastructureRef yet")
	}
	if v.project, err = v.Projects.Open(ctx, v.hetzner); err != nil {
		return err
	}
	ownerID := access.OwnerID(v.hetzner, v.book.Record)
	if ownerID == "" {
		if err := v.checkNamesakes(ctx); err != nil {
			return err
		}
		ownerID = ownerid.New()
	}
	err = v.book.Write(ctx, func(record *infrav1.Record) {
		record.OwnerID, record.TokenDigest = ownerID, ""
		if v.project.Shows(ownerID) {
			record.TokenDigest = v.project.Digest()
		}
	})
	if err != nil {
		return err
	}
	return v.book.Add(ctx, infrav1.AddedLabel, labelling.UserKeys(v.hetzner.Spec.HCloudLabels)...)
}

// checkNamesakes stops a new cluster if the project holds resources of a cluster of the same name that
// this management cluster does not know. It may be the same one, rebuilt from Git, and only its user
// can tell.
func (v *visit) checkNamesakes(ctx context.Context) error {
	p, name := v.project, v.hetzner.Name
	found := slices.Concat(namesakes(p.LoadBalancers, name), namesakes(p.Networks, name), namesakes(p.Servers, name),
		namesakes(p.Firewalls, name), namesakes(p.PlacementGroups, name))
	separate := fmt.Sprintf("set the annotation %s to 8 or more letters and digits of your choice", infrav1.OwnerIDAnnotation)
	for _, other := range found {
		if other.User() != "" {
			if holders, err := v.Projects.Holders(ctx, other.User()); err != nil {
				return err
			} else if len(holders) > 0 {
				continue
			}
			return hold.New(infrav1.OwnershipConflictReason,
				"%s %q belongs to another cluster named %q: to take over its resources, annotate this object with %s=%s; to create a separate cluster, %s",
				other.kind, other.Name, name, infrav1.OwnerIDAnnotation, other.User(), separate).Retry(p.Timing().Settle)
		}
		if other.kind == cloud.KindLoadBalancer && other.ID != v.loadBalancerID() && !strings.EqualFold(other.Name, v.hetzner.Spec.ControlPlaneLoadBalancer.Name) {
			return hold.New(infrav1.OwnershipConflictReason,
				"load balancer %q was made by another provider for a cluster named %q: to use it, set controlPlaneLoadBalancer.name; to create a separate cluster, %s",
				other.Name, name, separate)
		}
	}
	return nil
}

type namesake struct {
	*cloud.Meta
	kind cloud.Kind
}

func namesakes[T cloud.Resource](table *cloud.Table[T], clusterName string) []namesake {
	var found []namesake
	for _, item := range table.Where(func(item T) bool { return marked(item.Info(), clusterName) }) {
		found = append(found, namesake{Meta: item.Info(), kind: table.Kind()})
	}
	return found
}

func marked(meta *cloud.Meta, clusterName string) bool {
	return meta.Labels[labelling.ClusterKey(clusterName)] == infrav1.ClusterLabelValue
}

// ours returns the resources that the cluster made: those with its owner label, and those that have no
// such label at all but that status names as made by it. The latter get the label back.
func ours[T cloud.Resource](v *visit, table *cloud.Table[T], inStatus ...int64) []T {
	return table.Where(func(item T) bool {
		meta := item.Info()
		if meta.User() == "" && slices.Contains(inStatus, meta.ID) {
			return meta.Name == v.hetzner.Name || strings.HasPrefix(meta.Name, v.hetzner.Name+"-")
		}
		return meta.Owner() == v.book.OwnerID
	})
}

// pick returns the item with the ID, or else the oldest that fits, or nil.
func pick[T cloud.Resource](items []T, id int64, fits func(name string) bool) (found T) {
	i := slices.IndexFunc(items, func(item T) bool { return item.Info().ID == id })
	if i < 0 {
		i = slices.IndexFunc(items, func(item T) bool { return fits(item.Info().Name) })
	}
	if i >= 0 {
		found = items[i]
	}
	return found
}

func anyName(string) bool { return true }

// suffix sets the cluster's names apart from a namesake's. It follows from the owner ID, so that a
// repeated create asks for the same name.
func (v *visit) suffix() string {
	return fmt.Sprintf("-%.3x", sha256.Sum256([]byte(v.book.OwnerID)))[:6]
}

// called accepts the names that newMeta can give for a base name.
func (v *visit) called(base string) func(string) bool {
	return func(name string) bool { return name == base || name == base+v.suffix() }
}

// newMeta returns the name and labels for a new resource. The name is base, unless someone else has that.
func newMeta[T cloud.Resource](v *visit, table *cloud.Table[T], base string) cloud.Meta {
	if len(table.Where(func(item T) bool { return item.Info().Name == base && item.Info().Owner() != v.book.OwnerID })) > 0 {
		base += v.suffix()
	}
	return cloud.Meta{Name: base, Labels: labelling.ForCluster(v.hetzner, v.book.OwnerID)}
}

// existing returns the resource that the user brought by name. field is where the spec names it.
func existing[T cloud.Resource](ctx context.Context, v *visit, table *cloud.Table[T], name, field, reason string) (item T, err error) {
	found, err := table.Named(ctx, name)
	switch {
	case err != nil:
		return item, err
	case len(found) == 0:
		return item, hold.New(reason, "the project has no %s named %q: create it, or correct %s", table.Kind(), name, field).Retry(v.project.Timing().Settle)
	case len(found) > 1:
		return item, hold.New(reason, "the project has %d %ss named %q: rename all but the one that %s means", len(found), table.Kind(), name, field)
	}
	return found[0], nil
}

// confirmServers comes before anything is taken away from a machine that seems to have no server. The list
// leaves out a server without the owner label, as before its adoption, and can skip one between two pages.
func (v *visit) confirmServers(ctx context.Context, members ...roster.Member) error {
	for _, member := range members {
		if member.ServerID != 0 {
			if _, err := v.project.Servers.Confirm(ctx, member.ServerID); err != nil {
				return err
			}
		}
	}
	return nil
}

// serversByMachine returns the cluster's servers by the name of the machine that each was made for.
func (v *visit) serversByMachine() map[string]*cloud.Server {
	servers := map[string]*cloud.Server{}
	for _, server := range slices.Backward(v.project.Servers.Owned(v.book.OwnerID)) {
		servers[server.Machine()] = server
	}
	for _, member := range v.members {
		if server := v.serverOf(member); server != nil {
			servers[member.Object.GetName()] = server
		}
	}
	return servers
}

// serverOf returns the server that a machine's providerID names, unless it is another cluster's. One
// that has lost its labels still counts, so that it is not cut off before it gets them back.
func (v *visit) serverOf(member roster.Member) *cloud.Server {
	server := v.project.Servers.Get(member.ServerID)
	if server == nil || cmp.Or(server.Owner(), v.book.OwnerID) != v.book.OwnerID {
		return nil
	}
	return server
}
