package service

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/servicetargets"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	autoscalerTaint    = "ToBeDeletedByClusterAutoscaler"
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
)

// member is a machine of the cluster.
type member struct {
	machineindex.Machine
	// owner is its Machine, or nil.
	owner *clusterv1.Machine
	// node is nil unless it could be a target.
	node *servicetargets.Node
}

func (m *member) deleting() bool { return m.owner != nil && !m.owner.DeletionTimestamp.IsZero() }

func (m *member) hooked() bool {
	return m.owner != nil && metav1.HasAnnotation(m.owner.ObjectMeta, infrav1.ServiceTargetHook)
}

func (s *scope) listMembers(ctx context.Context) error {
	machines, err := machineindex.List(ctx, s.Client, client.ObjectKeyFromObject(s.cluster))
	for _, machine := range machines {
		owner, err := lookup.Machine(ctx, s.Client, machine.Object, client.UnsafeDisableDeepCopy)
		if err != nil {
			return err
		}
		s.members = append(s.members, &member{Machine: machine, owner: owner})
	}
	return err
}

// nodeState is what a Node's place among the targets depends on.
type nodeState struct {
	ProviderID     string
	Labels         map[string]string
	Ready, Leaving bool
}

func stateOf(node *corev1.Node) nodeState {
	tainted := func(keys ...string) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
	}
	is := func(kind corev1.NodeConditionType) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
	}
	return nodeState{
		ProviderID: node.Spec.ProviderID, Labels: node.Labels,
		Ready:   is(corev1.NodeReady) && !is(corev1.NodeNetworkUnavailable) && !tainted(uninitializedTaint, infrav1.NoPodRouteTaint),
		Leaving: node.Spec.Unschedulable || !node.DeletionTimestamp.IsZero() || tainted(autoscalerTaint),
	}
}

// listNodes returns what could be a target, or is one. Servers and addresses come from the management cluster. A Node
// only says whether its own machine is to be used.
func (s *scope) listNodes(ctx context.Context, entries []*entry) (nodes []*servicetargets.Node, _ error) {
	var registered []*corev1.Node
	if s.workload != nil {
		var err error
		if registered, err = reconcile.List[*corev1.Node](ctx, s.workload, &corev1.NodeList{}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("listing Nodes: %w", err)
		}
	}
	byName := map[string]*corev1.Node{}
	for _, node := range registered {
		byName[node.Name] = node
	}
	unclaimed := map[int64]*hcloud.Server{}
	for _, server := range s.cloud.Servers() {
		unclaimed[server.ID] = server
	}
	for _, m := range s.members {
		if server := unclaimed[m.ServerID]; server != nil {
			m.node = s.nodeOf(server)
			delete(unclaimed, server.ID)
		} else if i := slices.IndexFunc(m.TargetIPs, netip.Addr.Is4); i >= 0 {
			m.node = &servicetargets.Node{Name: m.TargetIPs[i].String(), HostIP: m.TargetIPs[i], Unknown: true}
		} else {
			continue
		}
		m.describe(byName)
		nodes = append(nodes, m.node)
	}
	for _, server := range unclaimed {
		nodes = append(nodes, s.nodeOf(server))
	}
	return append(nodes, s.hostsWithoutMachine(entries, nodes, registered)...), nil
}

func (s *scope) nodeOf(server *hcloud.Server) *servicetargets.Node {
	return &servicetargets.Node{
		Name: fmt.Sprint("server ", server.ID), ServerID: server.ID, ServerLabels: server.Labels, Down: server.Off(), Unknown: true,
		Public: server.IPv4.IsValid(), Private: s.cloud.Network != nil && server.Private.In(s.cloud.Network.ID).IsValid(),
	}
}

// describe completes a member's node from its machine, and from its Node if there is one.
func (m *member) describe(registered map[string]*corev1.Node) {
	n := m.node
	n.ControlPlane, n.Leaving, n.Down = m.ControlPlane(), m.deleting(), n.Down || !m.Object.GetDeletionTimestamp().IsZero()
	for _, name := range m.NodeNames() {
		if node := registered[name]; node != nil && (node.Spec.ProviderID == "" || node.Spec.ProviderID == m.ProviderID) {
			state := stateOf(node)
			n.Name, n.Labels, n.Unknown, n.Ready, n.Leaving = name, state.Labels, false, state.Ready, n.Leaving || state.Leaving
			n.Excluded = metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
			return
		}
	}
}

// hostsWithoutMachine returns the IP targets that no machine has, and that may be the cluster's all the same: its Node
// is there, or a machine has lost its status in a move.
func (s *scope) hostsWithoutMachine(entries []*entry, known []*servicetargets.Node, registered []*corev1.Node) (hosts []*servicetargets.Node) {
	seen := map[netip.Addr]bool{}
	for _, n := range known {
		seen[n.HostIP] = true
	}
	unsure := s.workload == nil || slices.ContainsFunc(s.members, func(m *member) bool { return m.ServerID == 0 && m.ProviderID != "" && len(m.TargetIPs) == 0 })
	for _, e := range entries {
		for _, ip := range hostIPs(e.lb()) {
			hasAddress := func(node *corev1.Node) bool {
				return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == ip.String() })
			}
			if !seen[ip] && (unsure || slices.ContainsFunc(registered, hasAddress)) {
				hosts = append(hosts, &servicetargets.Node{Name: ip.String(), HostIP: ip, Unknown: true})
			}
			seen[ip] = true
		}
	}
	return hosts
}

// hostIPs returns the IP targets of a load balancer, which may be nil.
func hostIPs(lb *hcloud.LoadBalancer) (ips []netip.Addr) {
	if lb == nil {
		return nil
	}
	for _, target := range lb.Targets {
		if target.IP.IsValid() {
			ips = append(ips, target.IP)
		}
	}
	return ips
}
