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
	// Interval is the pause between syncs.
	Interval time.Duration
}

// Run follows the guard's ConfigMap until ctx ends. The rules then stay.
func (g *Guard) Run(ctx context.Context) {
	nodes := watchOne(ctx, g.API, "nodes", cache.NewObjectName("", g.NodeName), &corev1.Node{})
	configMaps := watchOne(ctx, g.API, "configmaps", cache.NewObjectName(agentconfig.Namespace, agentconfig.GuardName), &corev1.ConfigMap{})

	var (
		configMap *corev1.ConfigMap
		log       stateLog
	)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done(): // Leaving may have been set just before, so one more sync follows.
		case <-time.After(g.Interval):
		}
		// A deleted ConfigMap changes nothing.
		configMap = cmp.Or(configMaps(), configMap)
		waitingFor, err := g.sync(ctx, nodes(), configMap)
		log.update(ctx, waitingFor, err)
	}
}

func (g *Guard) sync(ctx context.Context, node *corev1.Node, configMap *corev1.ConfigMap) (waitingFor string, _ error) {
	if configMap == nil {
		return "ConfigMap " + agentconfig.GuardName, nil
	}
	config, err := agentconfig.FromConfigMap(configMap)
	if err != nil {
		return "", err
	}
	if config.Leaving {
		err = g.Network.Clear()
	} else {
		err = g.Network.Ensure(hostnet.Plan{Local: config.LocalRanges, Peers: config.Refused()})
	}
	if err != nil {
		return "", err
	}
	if node == nil {
		return "Node " + g.NodeName, nil
	}
	return "", g.label(ctx, node, !config.Leaving)
}

func (g *Guard) label(ctx context.Context, node *corev1.Node, guarded bool) error {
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
	klog.FromContext(ctx).Info("Labelled the Node", "Node", g.NodeName, "guarded", guarded)
	return nil
}
