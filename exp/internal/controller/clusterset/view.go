package clusterset

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
)

// Sight says how much is known of a member.
type Sight int

const (
	// Unseen is a member that this manager has not read yet. What was published of it stays.
	Unseen Sight = iota
	// InSight is a member whose Cache is current.
	InSight
	// Silent is a member within its grace period. Its Cache is what was last seen.
	Silent
	// Lost is a member whose grace period is over. Its addresses are to be withdrawn.
	Lost
)

// Member is a Cluster that a mesh has admitted and that is not leaving.
type Member struct {
	// Name is the Cluster's.
	Name string
	// ID is a DNS label that no other member has.
	ID string
	// Labels are the Cluster's.
	Labels   map[string]string
	PodCIDRs []netip.Prefix
	// Paused members are read, and not written to.
	Paused bool
	Sight  Sight
	// Cache is nil while the member is Unseen or Lost.
	Cache client.Reader
}

// Owns reports whether the member may publish an address.
func (m Member) Owns(addr netip.Addr) bool {
	return slices.ContainsFunc(m.PodCIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(addr) })
}

// View is a mesh at one moment. It is shared, so nothing in it may be changed.
type View struct {
	Mesh *meshv1.ClusterMesh
	// Members are sorted by name.
	Members []Member
}

// Pass is what a feature has to bring one member up to date.
type Pass struct {
	View
	// Target is one of the Members. It is in sight and not paused.
	Target Member
	// Client reaches the target, without a cache.
	Client client.Client
}

// idOf is a Cluster's name wherever that can be a label in a DNS name.
func idOf(name string) string {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	return agentconfig.Label(name, 54, name)
}
