// Package node runs on one Node: the Agent, which keeps it in the tailnet and advertises its pod CIDRs, the Guard, and
// the Expirer of companion NetworkPolicies.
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
	// Interval is the pause between syncs. A sync asks only the kernel and tailscaled.
	Interval time.Duration

	ready atomic.Bool
}

// Run keeps the Node connected until ctx ends, and then undoes what it did to it.
func (a *Agent) Run(ctx context.Context) error {
	nodes := watchOne(ctx, a.API, "nodes", cache.NewObjectName("", a.NodeName), &corev1.Node{})
	secrets := watchOne(ctx, a.API, "secrets", cache.NewObjectName(agentconfig.Namespace, agentconfig.Name), &corev1.Secret{})

	var (
		node   *corev1.Node
		secret *corev1.Secret
		log    stateLog
	)
	for {
		// A deleted Node or Secret changes nothing here. The manager ends a node's access, in Headscale.
		node, secret = cmp.Or(nodes(), node), cmp.Or(secrets(), secret)
		waitingFor, err := a.sync(ctx, node, secret)
		a.ready.Store(waitingFor == "" && err == nil)
		log.update(ctx, waitingFor, err)
		select {
		case <-ctx.Done():
			a.Tunnel.stop()
			return a.Network.Clear()
		case <-time.After(a.Interval):
		}
	}
}

// sync brings the kernel and the tunnel up to date. The Node is ready if it waits for nothing and nothing fails.
func (a *Agent) sync(ctx context.Context, node *corev1.Node, secret *corev1.Secret) (waitingFor string, _ error) {
	if node == nil || secret == nil {
		return fmt.Sprintf("Node %s and Secret %s", a.NodeName, agentconfig.Name), nil
	}
	config, err := agentconfig.FromSecret(secret)
	if err != nil {
		return "", err
	}
	pods := agentconfig.PodCIDRs(node)
	if len(pods) == 0 {
		return "", errors.New("the Node has no spec.podCIDRs: the mesh needs a CNI that takes its ranges from Kubernetes")
	}
	// The rules come first, so that no route from the tailnet ever attracts local traffic.
	if err := a.Network.Ensure(hostnet.Plan{Pods: pods, Local: config.LocalRanges, Peers: config.PeerRanges}); err != nil {
		return "", err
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

// stateLog logs the outcome of a sync when it differs from the last one.
type stateLog struct{ last string }

func (l *stateLog) update(ctx context.Context, waitingFor string, err error) {
	if state := fmt.Sprint(waitingFor, err); state != l.last && ctx.Err() == nil {
		l.last = state
		klog.FromContext(ctx).Info("State changed", "ready", waitingFor == "" && err == nil, "waitingFor", waitingFor, "err", err)
	}
}

// watch runs an informer until ctx ends. The function that it returns lists the objects as they were last seen.
func watch[T runtime.Object](ctx context.Context, kind T, source cache.ListerWatcher) func() []T {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{ListerWatcher: source, ObjectType: kind, Handler: cache.ResourceEventHandlerFuncs{}})
	go informer.RunWithContext(ctx)
	return func() (objects []T) {
		for _, item := range store.List() {
			if obj, ok := item.(T); ok {
				objects = append(objects, obj)
			}
		}
		return objects
	}
}

// watchOne is watch for one object, which is nil while there is none.
func watchOne[T interface {
	comparable
	runtime.Object
}](ctx context.Context, api rest.Interface, resource string, name cache.ObjectName, kind T) func() T {
	list := watch(ctx, kind, cache.NewListWatchFromClient(api, resource, name.Namespace, fields.OneTermEqualSelector("metadata.name", name.Name)))
	return func() T { return cmp.Or(list()...) }
}
