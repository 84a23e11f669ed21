package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/internal/reconcile"
)

func marked(meta *hcloud.Meta, clusterName string) bool {
	return meta.Labels[labelling.ClusterKey(clusterName)] == infrav1.ClusterLabelValue
}

// owns reports whether the labels of a resource say that the cluster made it.
func (v *visit) owns(meta *hcloud.Meta) bool {
	return meta.Owner() != "" && meta.Owner() == v.book.OwnerID && !v.foreign(meta)
}

// foreign reports whether a resource with the cluster's owner ID is that of another cluster with the same ID.
func (v *visit) foreign(meta *hcloud.Meta) bool {
	if meta.Owner() == "" && marked(meta, v.hetzner.Name) {
		return false // The user's load balancer may still have the labels of clusters that used it before.
	}
	return labelling.OtherCluster(meta.Name, meta.Labels, v.hetzner.Name) != "" || (v.unmarkedAreForeign && !marked(meta, v.hetzner.Name))
}

func (v *visit) ownServers() []*hcloud.Server { return ours(v, v.project.Servers()) }

// ours returns the resources that the cluster made: those with its owner label, and those that have no
// such label at all but that status names as made by it. The latter get the label back.
func ours[T hcloud.Resource](v *visit, table *hcloud.Table[T], inStatus ...int64) []T {
	return table.Where(func(item T) bool {
		meta := item.Info()
		if meta.User() == "" && slices.Contains(inStatus, meta.ID) {
			return meta.Name == v.hetzner.Name || strings.HasPrefix(meta.Name, v.hetzner.Name+"-")
		}
		return v.owns(meta)
	})
}

// pick returns the item with the ID, or else the oldest that fits, or nil.
func pick[T hcloud.Resource](items []T, id int64, fits func(name string) bool) (found T) {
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
func (v *visit) suffix() string { return suffixOf(v.book.OwnerID) }

func suffixOf(ownerID string) string {
	return fmt.Sprintf("-%.3x", sha256.Sum256([]byte(ownerID)))[:6]
}

// called accepts the names that newMeta can give for a base name.
func (v *visit) called(base string) func(string) bool {
	return func(name string) bool { return name == base || name == base+v.suffix() }
}

// newMeta returns the name and labels for a new resource. The name is base, unless someone else has that.
func newMeta[T hcloud.Resource](v *visit, table *hcloud.Table[T], base string) hcloud.Meta {
	if len(table.Where(func(item T) bool { return item.Info().Name == base && !v.owns(item.Info()) })) > 0 {
		base += v.suffix()
	}
	return hcloud.Meta{Name: base, Labels: labelling.ForCluster(v.hetzner, v.book.OwnerID, roles[table.Kind()])}
}

// existing returns the resource that the user brought by name. field is where the spec names it.
func existing[T hcloud.Resource](ctx context.Context, v *visit, table *hcloud.Table[T], name, field, reason string) (item T, err error) {
	found, err := table.Named(ctx, name)
	switch {
	case err != nil:
		return item, err
	case len(found) == 0:
		return item, reconcile.Waitf(reason, "the project has no %s named %q: create it, or correct %s", table.Kind(), name, field).RetryAfter(v.project.Timing().RecheckInterval)
	case len(found) > 1:
		return item, reconcile.Waitf(reason, "the project has %d %ss named %q: rename all but the one that %s means", len(found), table.Kind(), name, field)
	}
	return found[0], nil
}

// confirmServers comes before anything is taken away from a machine that seems to have no server. The list
// leaves out a server without the owner label, as before its adoption, and can skip one between two pages.
func (v *visit) confirmServers(ctx context.Context, members ...machineindex.Machine) error {
	for _, member := range members {
		if member.ServerID != 0 {
			if _, err := v.project.Servers().Confirm(ctx, member.ServerID); err != nil {
				return err
			}
		}
	}
	return nil
}

// serversByMachine returns the cluster's servers by the name of the machine that each was made for.
func (v *visit) serversByMachine() map[string]*hcloud.Server {
	servers := map[string]*hcloud.Server{}
	for _, server := range slices.Backward(v.ownServers()) {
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
func (v *visit) serverOf(member machineindex.Machine) *hcloud.Server {
	server := v.project.Servers().Get(member.ServerID)
	if server == nil || (server.Owner() != "" && !v.owns(&server.Meta)) {
		return nil
	}
	return server
}

// orphans returns the cluster's servers that have no machine.
func (v *visit) orphans() []*hcloud.Server {
	servers := v.serversByMachine()
	accounted := sets.New[int64]()
	for _, member := range v.members {
		if server := servers[member.Object.GetName()]; server != nil {
			accounted.Insert(server.ID)
		}
	}
	return slices.DeleteFunc(v.ownServers(), func(server *hcloud.Server) bool { return accounted.Has(server.ID) })
}
