package node

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/hostnet"
)

// labelTimeout keeps an API server that does not answer from holding up the repair of the rules.
const labelTimeout = 10 * time.Second

// Guard keeps one Node from sending traffic for other members outside the tunnel, and labels it once that holds.
type Guard struct {
	NodeName string
	// API is a client for the core group of the Node's cluster.
	API     rest.Interface
	Network Network
	// Interval is the pause between passes.
	Interval time.Duration
}

// Run follows the guard's ConfigMap until ctx ends. The rules then stay.
func (g *Guard) Run(ctx context.Context) {
	nodes := watchOne(ctx, g.API, "nodes", cache.NewObjectName("", g.NodeName), &corev1.Node{})
	configMaps := watchOne(ctx, g.API, "configmaps", cache.NewObjectName(agentconfig.Namespace, agentconfig.GuardName), &corev1.ConfigMap{})

	var (
		configMap *corev1.ConfigMap
		said      string
	)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done(): // The order to leave may have come just before, so one more pass follows.
		case <-time.After(g.Interval):
		}
		// What was last seen stays in force.
		configMap = cmp.Or(configMaps(), configMap)
		err := g.pass(ctx, nodes(), configMap)
		if state := fmt.Sprint(err); state != said && ctx.Err() == nil {
			said = state
			klog.FromContext(ctx).Info("State changed", "current", err == nil, "cause", err)
		}
	}
}

func (g *Guard) pass(ctx context.Context, node *corev1.Node, configMap *corev1.ConfigMap) error {
	if configMap == nil {
		return fmt.Errorf("waiting for ConfigMap %s", agentconfig.GuardName)
	}
	config, err := agentconfig.FromConfigMap(configMap)
	if err != nil {
		return err
	}
	if config.Leaving {
		err = g.Network.Clear()
	} else {
		err = g.Network.Ensure(hostnet.Plan{Local: config.LocalRanges, Peers: config.Refused()})
	}
	if err != nil {
		return err
	}
	return g.label(ctx, node, !config.Leaving)
}

func (g *Guard) label(ctx context.Context, node *corev1.Node, guarded bool) error {
	if node == nil {
		return fmt.Errorf("waiting for Node %s", g.NodeName)
	}
	if agentconfig.Guarded(node) == guarded {
		return nil
	}
	value := "null"
	if guarded {
		value = `"true"`
	}
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, agentconfig.GuardedLabel, value)
	if err := g.API.Patch(types.MergePatchType).Resource("nodes").Name(g.NodeName).Timeout(labelTimeout).Body(patch).Do(ctx).Error(); err != nil {
		return fmt.Errorf("labelling the Node: %w", err)
	}
	return nil
}
