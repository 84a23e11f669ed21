// Package node runs on one Node: the agent, which keeps it in the tailnet and advertises its pod CIDRs, and the guard.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/hostnet"
)

// Network is the node's routing rules and packet filter.
type Network interface {
	Ensure(hostnet.Plan) error
	Clear() error
}

// Agent runs on one Node.
type Agent struct {
	NodeName string
	// API is a client for the core group of the Node's cluster.
	API     rest.Interface
	Network Network
	Tunnel  Tunnel
	// Interval is the pause between passes. A pass asks only the kernel and tailscaled.
	Interval time.Duration

	ready atomic.Bool
}

// Run keeps the Node connected until ctx ends, and then undoes what it did to it.
func (a *Agent) Run(ctx context.Context) error {
	nodes := watchOne(ctx, a.API, "nodes", cache.NewObjectName("", a.NodeName), &corev1.Node{})
	secrets := watchOne(ctx, a.API, "secrets", cache.NewObjectName(agentconfig.Namespace, agentconfig.Name), &corev1.Secret{})
	log := klog.FromContext(ctx)

	var (
		node   *corev1.Node
		secret *corev1.Secret
		said   string
	)
	for {
		// What was last seen stays in force. Access is the manager's to end, in Headscale.
		node, secret = cmp.Or(nodes(), node), cmp.Or(secrets(), secret)
		err := a.pass(ctx, node, secret)
		a.ready.Store(err == nil)
		if state := fmt.Sprint(err); state != said && ctx.Err() == nil {
			said = state
			log.Info("State changed", "ready", err == nil, "cause", err)
		}
		select {
		case <-ctx.Done():
			a.Tunnel.stop()
			return a.Network.Clear()
		case <-time.After(a.Interval):
		}
	}
}

func (a *Agent) pass(ctx context.Context, node *corev1.Node, secret *corev1.Secret) error {
	if node == nil || secret == nil {
		return fmt.Errorf("waiting for Node %s and Secret %s", a.NodeName, agentconfig.Name)
	}
	config, err := agentconfig.FromSecret(secret)
	if err != nil {
		return err
	}
	pods := agentconfig.PodCIDRs(node)
	if len(pods) == 0 {
		return errors.New("the Node has no spec.podCIDRs: the mesh needs a CNI that takes its ranges from Kubernetes")
	}
	// The rules come first, so that no route from the tailnet ever attracts local traffic.
	if err := a.Network.Ensure(hostnet.Plan{Pods: pods, Local: config.LocalRanges, Peers: config.PeerRanges}); err != nil {
		return err
	}
	return a.Tunnel.ensure(ctx, config, agentconfig.Hostname(node), pods)
}

// ServeHTTP is the readiness probe, by which the other members use the endpoints on this Node.
// An agent stays ready while Headscale is down, since its tunnels do.
func (a *Agent) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !a.ready.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// watchOne follows one object until ctx ends. The result returns it, or nil while there is none.
func watchOne[T runtime.Object](ctx context.Context, api rest.Interface, resource string, name cache.ObjectName, kind T) func() T {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(api, resource, name.Namespace, fields.OneTermEqualSelector("metadata.name", name.Name)),
		ObjectType:    kind,
		Handler:       cache.ResourceEventHandlerFuncs{},
	})
	go informer.RunWithContext(ctx)
	return func() T {
		item, _, _ := store.GetByKey(name.String())
		obj, _ := item.(T)
		return obj
	}
}
