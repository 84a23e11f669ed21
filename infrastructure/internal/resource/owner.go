package resource

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
)

// Owner tells a cluster's resources from others by their labels. Users can give two clusters the same ID, so the
// label with the cluster's name counts too.
type Owner struct {
	ID, ClusterName string
	// unmarkedAreForeign is true if the resources with the ID and without that label are another cluster's.
	unmarkedAreForeign bool
}

// Made reports whether the cluster made a resource, for whichever role.
func (o Owner) Made(meta *hcloud.Meta) bool {
	return meta.Owner() != "" && meta.Owner() == o.ID && !o.Foreign(meta)
}

// Foreign reports whether a resource with the cluster's ID is that of another cluster with the same ID.
func (o Owner) Foreign(meta *hcloud.Meta) bool {
	if meta.Owner() == "" && o.marked(meta) {
		return false // The user's load balancer may still have the labels of clusters that used it before.
	}
	return labelling.OtherCluster(meta.Name, meta.Labels, o.ClusterName) != "" || (o.unmarkedAreForeign && !o.marked(meta))
}

func (o Owner) marked(meta *hcloud.Meta) bool {
	return labelling.HasCluster(meta.Labels, o.ClusterName)
}

// Names returns the names that NewMeta can give for a base name.
func (o Owner) Names(base string) []string { return []string{base, base + Suffix(o.ID)} }

// Suffix sets a cluster's names apart from those of another with its name. It follows from the owner ID, so that a
// repeated create asks for the same name.
func Suffix(ownerID string) string { return fmt.Sprintf("-%.3x", sha256.Sum256([]byte(ownerID)))[:6] }

// BaseName returns a resource's name without its owner's Suffix.
func BaseName(meta *hcloud.Meta) string { return strings.TrimSuffix(meta.Name, Suffix(meta.User())) }

// Recognition is what a cluster's spec and status know of a resource.
type Recognition int

const (
	// CannotTell is for a resource whose name says nothing.
	CannotTell Recognition = iota
	// Unexpected is for a name that the cluster would not give or look for.
	Unexpected
	// Expected is for a name that it would, or an ID in its status.
	Expected
	// InUse is for a resource in its status that the cluster cannot do without.
	InUse
)

// Found is a resource of any kind.
type Found struct {
	*hcloud.Meta
	Kind hcloud.Kind
	// OtherRole is true if it does not have the role that its kind's Manager handles.
	OtherRole   bool
	Recognition Recognition
}

func inUse(f Found) bool { return f.Recognition == InUse }

// list returns the resources of all kinds that match.
func list(s *Scope, match func(*hcloud.Meta) bool) (all []Found) {
	for _, kind := range s.Kinds {
		manager := kind.New(s)
		for _, found := range manager.List(match) {
			if !found.OtherRole {
				found.Recognition = manager.Recognize(found.Meta)
			}
			all = append(all, found)
		}
	}
	return all
}

// Partition splits the resources that have an owner ID into this cluster's and those of others with the same ID.
// It also tells s.Owner whose those without the cluster's label are, for the rest of the reconcile.
func Partition(s *Scope, ownerID string) (own, foreign []Found) {
	return s.Owner.partition(list(s, func(meta *hcloud.Meta) bool { return meta.User() == ownerID }))
}

func (o *Owner) partition(all []Found) (own, foreign []Found) {
	// A cluster whose name is too long for a label marks nothing, so its resources only have their names to go by.
	// They are all foreign if some name is Unexpected and none is Expected or InUse.
	o.unmarkedAreForeign = false
	best := CannotTell
	for _, f := range all {
		if !o.marked(f.Meta) && !o.Foreign(f.Meta) {
			best = max(best, f.Recognition)
		}
	}
	o.unmarkedAreForeign = best == Unexpected
	for _, f := range all {
		if o.Foreign(f.Meta) {
			foreign = append(foreign, f)
		} else {
			own = append(own, f)
		}
	}
	return own, foreign
}
