// Package hollow plays simulated servers as Nodes that run nothing. Each reads its user data, registers
// with the bootstrap token in it, and keeps its lease alive while its server is on.
package hollow

import (
	"context"
	"encoding/binary"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/testenv"
)

// PodNetwork says how a Node becomes Ready.
type PodNetwork int

const (
	// Running has Nodes register as Ready.
	Running PodNetwork = iota
	// Held has Nodes register as they do before their pod network has started. The scenario makes them Ready.
	Held
	// Routes is for a cluster with node set-up and werft-node. Once its Node is initialised, a node asks for a serving
	// certificate, gets werft-node's pod and becomes Ready.
	Routes
	// WireGuard is like Routes, and each node also publishes a key.
	WireGuard
)

// Options describe the cluster that the servers join.
type Options struct {
	// Version is the kubelet's.
	Version string
	// PodRange is an IPv4 range of which each Node gets a /24, as from kube-controller-manager. It may be unset.
	PodRange   netip.Prefix
	PodNetwork PodNetwork
}

// Run has every server of the simulator join one API server, whichever endpoint its user data names,
// until the test ends. A server that cannot join fails the test.
func Run(tb testing.TB, sim *hetznersim.Simulator, cluster *testenv.Env, options Options) {
	tb.Helper()
	grantRoles(tb, cluster)
	p := &player{tb: tb, config: cluster.Config, options: options, playing: map[int64]context.CancelFunc{}}
	p.agents = &daemonSet{client: cluster.Client}
	p.running.Go(func() {
		for ctx := tb.Context(); ; time.Sleep(p.glance()) {
			state := sim.State()
			p.follow(ctx, state)
			select {
			case <-sim.Changed(state.Revision):
			case <-ctx.Done():
				return
			}
		}
	})
	tb.Cleanup(p.running.Wait)
}

// grantRoles stands in for the client certificate that a kubelet gets for its token.
func grantRoles(tb testing.TB, cluster *testenv.Env) {
	tb.Helper()
	require.NoError(tb, cluster.Client.Create(tb.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "hollow-nodes"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:node"},
		Subjects: []rbacv1.Subject{
			{Kind: rbacv1.GroupKind, Name: "system:bootstrappers:kubeadm:default-node-token"},
			{Kind: rbacv1.GroupKind, Name: nodesGroup},
		},
	}))
}

type player struct {
	tb      testing.TB
	config  *rest.Config
	options Options
	agents  *daemonSet
	running sync.WaitGroup
	// playing holds every server that has booted. User data runs once, so none is played twice.
	playing map[int64]context.CancelFunc
}

// glance is the shortest time between two looks at the simulator. A look costs more with each server.
func (p *player) glance() time.Duration {
	return min(20*time.Millisecond+time.Duration(len(p.playing))*time.Millisecond/2, 250*time.Millisecond)
}

func (p *player) follow(ctx context.Context, state hetznersim.State) {
	on := map[int64]bool{}
	for _, project := range state.Projects {
		for _, server := range project.Servers {
			on[server.ID] = server.On
			if server.Status == hetznersim.ServerRunning && p.playing[server.ID] == nil {
				p.boot(ctx, server)
			}
		}
	}
	for id, halt := range p.playing {
		if !on[id] {
			halt()
		}
	}
}

func (p *player) boot(ctx context.Context, server hetznersim.Server) {
	n := node{server: server, admin: p.config, version: p.options.Version, podNetwork: p.options.PodNetwork, agents: p.agents}
	if pods := p.options.PodRange; pods.IsValid() {
		address := pods.Addr().As4()
		binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+uint32(len(p.playing))<<8)
		n.podCIDR = netip.PrefixFrom(netip.AddrFrom4(address), 24)
		if !pods.Contains(n.podCIDR.Addr()) {
			p.tb.Errorf("the pod range %s has no room for server %s", pods, server.Name)
		}
	}
	ctx, p.playing[server.ID] = context.WithCancel(ctx)
	p.running.Go(func() {
		if err := n.run(ctx); err != nil && ctx.Err() == nil {
			p.tb.Errorf("hollow node %s: %v", server.Name, err)
		}
	})
}
