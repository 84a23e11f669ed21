// Package machineindex presents a cluster's cloud and bare-metal machines in one form. The load balancer, pod
// routes, remediation, Node initialisation and certificate approval read it.
package machineindex

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Machine is one infrastructure machine.
type Machine struct {
	// Object is the machine itself. It is the cache's copy, and must not be changed.
	Object client.Object
	// Kind is the kind of Object.
	Kind string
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
	// Off and Gone say that a cloud server was last seen switched off, or was found deleted.
	Off, Gone bool
	// TargetIPs are the addresses by which a bare-metal machine is a load balancer target.
	TargetIPs []netip.Addr
}

// Topology says what a machine is and where.
type Topology struct {
	InstanceType, Location string
	// Datacenter is a dedicated server's, such as fsn1-dc10. Hetzner no longer tells a cloud server's.
	Datacenter string
}

// ControlPlane reports whether the machine is part of the control plane.
func (m Machine) ControlPlane() bool {
	_, is := m.Object.GetLabels()[clusterv1.MachineControlPlaneLabel]
	return is
}

// NodeNames returns the names by which ForNode finds the machine. A cloud machine's Node may have the machine's own
// name where that is no hostname, because the bootstrap data or an older server's name says so.
func (m Machine) NodeNames() []string {
	if _, cloud := m.Object.(*infrav1.HCloudMachine); cloud && m.Object.GetName() != m.NodeName {
		return []string{m.NodeName, m.Object.GetName()}
	}
	return []string{m.NodeName}
}

// Observed reports whether the machine is provisioned and its addresses are known. They are not for a
// moment after a move, which drops status.
func (m Machine) Observed() bool { return m.ProviderID != "" && len(m.Addresses) > 0 }

// Kinds returns an empty object of each kind of machine, to watch. Each needs lookup.ClusterIndex.
func Kinds() []client.Object {
	return []client.Object{&infrav1.HCloudMachine{}, &infrav1.HetznerBareMetalMachine{}}
}

// List returns the machines of a Cluster, ordered by name.
func List(ctx context.Context, c client.Reader, cluster client.ObjectKey, opts ...client.ListOption) ([]Machine, error) {
	machines, err := list(ctx, c, cluster, []client.ObjectList{&infrav1.HCloudMachineList{}, &infrav1.HetznerBareMetalMachineList{}}, opts...)
	slices.SortFunc(machines, func(a, b Machine) int { return strings.Compare(a.Object.GetName(), b.Object.GetName()) })
	return machines, err
}

// ForNode returns the machine of a Cluster whose Node has this name, or nil. Most cloud machines are named as
// their Nodes, which spares listing them all.
func ForNode(ctx context.Context, c client.Reader, cluster client.ObjectKey, nodeName string) (*Machine, error) {
	cloud, err := reconcile.GetShared(ctx, c, cluster.Namespace, nodeName, &infrav1.HCloudMachine{})
	if cloud != nil && lookup.ClusterName(cloud) == cluster.Name {
		machine := From(cloud)
		machine.NodeName = nodeName
		return &machine, nil
	}
	if err != nil {
		return nil, err
	}
	var kinds []client.ObjectList
	if strings.HasPrefix(nodeName, infrav1.HostnamePrefix) {
		kinds = append(kinds, &infrav1.HetznerBareMetalMachineList{})
	}
	if infrav1.HasHostnameDigest(nodeName) {
		kinds = append(kinds, &infrav1.HCloudMachineList{})
	}
	machines, err := list(ctx, c, cluster, kinds)
	if i := slices.IndexFunc(machines, func(m Machine) bool { return m.NodeName == nodeName }); i >= 0 {
		return &machines[i], nil
	}
	return nil, err
}

func list(ctx context.Context, c client.Reader, cluster client.ObjectKey, kinds []client.ObjectList, opts ...client.ListOption) (machines []Machine, _ error) {
	opts = append(opts, client.InNamespace(cluster.Namespace), client.MatchingFields{lookup.ClusterIndex: cluster.Name}, client.UnsafeDisableDeepCopy)
	for _, kind := range kinds {
		objects, err := reconcile.List[client.Object](ctx, c, kind, opts...)
		if err != nil {
			return nil, fmt.Errorf("listing the cluster's machines: %w", err)
		}
		machines = slices.Grow(machines, len(objects))
		for _, obj := range objects {
			machines = append(machines, From(obj))
		}
	}
	return machines, nil
}

// From converts an object of one of the Kinds.
func From(obj client.Object) Machine {
	switch machine := obj.(type) {
	case *infrav1.HCloudMachine:
		return fromCloud(machine)
	case *infrav1.HetznerBareMetalMachine:
		return fromBareMetal(machine)
	default:
		return Machine{Object: obj}
	}
}

func fromCloud(obj *infrav1.HCloudMachine) Machine {
	serverID, _ := infrav1.ParseCloudProviderID(obj.Spec.ProviderID)
	return Machine{
		Object:     obj,
		Kind:       "HCloudMachine",
		NodeName:   infrav1.Hostname(obj.Name),
		ProviderID: obj.Spec.ProviderID,
		Addresses:  obj.Status.Addresses,
		Topology:   Topology{InstanceType: obj.Status.ServerType, Location: obj.Status.Region},
		ServerID:   serverID,
		Off:        obj.Status.InstanceState == "off",
		Gone:       slices.ContainsFunc(obj.Status.Conditions, serverNotFound),
	}
}

func serverNotFound(condition metav1.Condition) bool {
	return condition.Type == infrav1.ServerReadyCondition && condition.Reason == infrav1.ServerNotFoundReason
}

// notInLabelValue matches what a product name such as "Dell PowerEdge™ R6515" loses in a label.
var notInLabelValue = regexp.MustCompile(`[^\w.-]`)

func fromBareMetal(obj *infrav1.HetznerBareMetalMachine) Machine {
	server := obj.Status.Server
	datacenter := strings.ToLower(server.Datacenter)
	location, _, _ := strings.Cut(datacenter, "-")
	machine := Machine{Object: obj, Kind: "HetznerBareMetalMachine", ProviderID: obj.Spec.ProviderID, Topology: Topology{Location: location, Datacenter: datacenter}}
	product := strings.Trim(notInLabelValue.ReplaceAllString(strings.ReplaceAll(server.Product, " ", "-"), ""), "-_.")
	if len(validation.IsValidLabelValue(product)) == 0 {
		machine.Topology.InstanceType = product
	}
	if server.IPv4 == "" {
		return machine // Any addresses are still CAPH's. With them, the machine would be Observed and have no TargetIPs.
	}
	for _, address := range obj.Status.Addresses {
		if address.Type == clusterv1.MachineHostName {
			machine.NodeName = address.Address
		} else {
			machine.Addresses = append(machine.Addresses, address)
		}
	}
	// The first control plane must be a target before it is provisioned: kubeadm talks to it through the
	// load balancer while cloud-init still runs.
	for _, text := range []string{server.IPv4, server.IPv6} {
		if address, err := netip.ParseAddr(text); err == nil {
			machine.TargetIPs = append(machine.TargetIPs, address)
		}
	}
	return machine
}
