package member

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/apply"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/internal/hold"
)

// unguarded returns the names of the Nodes that run and have no guard yet.
func unguarded(nodes []corev1.Node) []string {
	var names []string
	for i := range nodes {
		if nodeReady(&nodes[i]) && !agentconfig.Guarded(&nodes[i]) {
			names = append(names, nodes[i].Name)
		}
	}
	slices.Sort(names)
	return names
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// adjustToGuards returns those of a member's objects that can be applied, given how far its guards are.
func adjustToGuards(ctx context.Context, remote client.Client, objects []client.Object, nodes []corev1.Node) ([]client.Object, error) {
	// A cluster in which no guard can run, as when it cannot pull the image, keeps the use of its new Nodes.
	if slices.ContainsFunc(nodes, func(node corev1.Node) bool { return agentconfig.Guarded(&node) }) {
		objects = append(objects, agentconfig.TaintPolicy()...)
	}
	if len(unguarded(nodes)) == 0 {
		return objects, nil
	}
	// An agent that stops takes its rules with it, so none is replaced yet.
	agents := client.ObjectKey{Namespace: agentconfig.Namespace, Name: agentconfig.Name}
	if err := remote.Get(ctx, agents, &appsv1.DaemonSet{}); err != nil {
		return objects, client.IgnoreNotFound(err)
	}
	return slices.DeleteFunc(objects, func(obj client.Object) bool {
		_, isDaemonSet := obj.(*appsv1.DaemonSet)
		return isDaemonSet && obj.GetName() == agentconfig.Name
	}), nil
}

// releaseGuards tells the guards to undo what they did, and returns nil once all have.
func releaseGuards(ctx context.Context, remote client.Client) error {
	if err := removeAll(ctx, remote, agentconfig.TaintPolicy()); err != nil {
		return err
	}
	order, current := agentconfig.GuardConfig{Leaving: true}.ConfigMap(), &corev1.ConfigMap{}
	if err := remote.Get(ctx, client.ObjectKeyFromObject(order), current); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the guards' configuration: %w", err)
	}
	if apply.IsOurs(current) {
		if err := apply.Unowned(ctx, remote, order); err != nil {
			return err
		}
	}

	guarded := &metav1.PartialObjectMetadataList{}
	guarded.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := remote.List(ctx, guarded, client.HasLabels{agentconfig.GuardedLabel}); err != nil || len(guarded.Items) == 0 {
		return err
	}
	var names []string
	for _, node := range guarded.Items {
		names = append(names, node.Name)
	}
	return hold.New(meshv1.LeavingReason, "waiting for the guard to remove its rules from %s. To give up on a Node, delete it or remove its label %s",
		frame.Names(names), agentconfig.GuardedLabel)
}
