// Package machineindex presents a cluster's machines, of whatever kind, in one form. The load balancer, pod
// routes, Node initialisation and certificate approval read it.
package machineindex

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Machine is one infrastructure machine.
type Machine struct {
	// Object is the machine itself. It is the cache's copy, and must not be changed.
	Object client.Object
	// NodeName is the host name, which the kubelet names its Node after. It may be empty until known.
	NodeName string
	// ProviderID is empty until the machine is provisioned.
	ProviderID string
	// Addresses are the machine's own, the private ones first, without a prefix length.
	Addresses []clusterv1.MachineAddress
	// Topology is for the Node's labels. Its fields may be empty.
	Topology Topology
	// ServerID is the ID of a provisioned cloud server, and zero for any other machine.
	ServerID int64
	// TargetIPs are the addresses by which a machine that is no cloud server is a load balancer target.
	TargetIPs []netip.Addr
}

// Topology says what a machine is and where.
type Topology struct {
	InstanceType, Region, Zone string
}

// ControlPlane reports whether the machine is part of the control plane.
func (m Machine) ControlPlane() bool {
	_, is := m.Object.GetLabels()[clusterv1.MachineControlPlaneLabel]
	return is
}

// Observed reports whether the machine is provisioned and its addresses are known. They are not for a
// moment after a move, which drops status.
func (m Machine) Observed() bool { return m.ProviderID != "" && len(m.Addresses) > 0 }

// kind is one kind of infrastructure machine.
type kind struct {
	// object is an empty object of the kind.
	object client.Object
	// list returns the members of a Cluster, or if nodeName is given, at least those that have this name.
	list func(ctx context.Context, c client.Reader, cluster client.ObjectKey, nodeName string) ([]Machine, error)
}

var kinds = []kind{cloudMachines, bareMetalMachines}

// Kinds returns an empty object of each kind of machine, to watch. Each needs lookup.ClusterIndex.
func Kinds() []client.Object {
	objects := make([]client.Object, len(kinds))
	for i, k := range kinds {
		objects[i], _ = k.object.DeepCopyObject().(client.Object)
	}
	return objects
}

// List returns the members of a Cluster, ordered by name.
func List(ctx context.Context, c client.Reader, cluster client.ObjectKey) ([]Machine, error) {
	members, err := gather(ctx, c, cluster, "")
	slices.SortFunc(members, func(a, b Machine) int { return strings.Compare(a.Object.GetName(), b.Object.GetName()) })
	return members, err
}

// ForNode returns the member of a Cluster whose Node has this name, or nil.
func ForNode(ctx context.Context, c client.Reader, cluster client.ObjectKey, nodeName string) (*Machine, error) {
	members, err := gather(ctx, c, cluster, nodeName)
	if i := slices.IndexFunc(members, func(m Machine) bool { return m.NodeName == nodeName }); i >= 0 {
		return &members[i], nil
	}
	return nil, err
}

func gather(ctx context.Context, c client.Reader, cluster client.ObjectKey, nodeName string) ([]Machine, error) {
	var all []Machine
	for _, k := range kinds {
		members, err := k.list(ctx, c, cluster, nodeName)
		if err != nil {
			return nil, err
		}
		all = append(all, members...)
	}
	return all, nil
}
