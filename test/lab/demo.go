package lab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const demoTimeout = 10 * time.Minute

var demo = client.ObjectKey{Namespace: "default", Name: "demo"}

// EnsureDemo creates the cluster demo from the default template, unless it exists, and waits until
// all its nodes are Ready.
func (l *Lab) EnsureDemo(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, handOver(l.dir)) }()
	return l.ensureCluster(ctx, demo, nil, "--worker-machine-count=2")
}

// ensureCluster passes vars and flags to `clusterctl generate cluster`.
func (l *Lab) ensureCluster(ctx context.Context, key client.ObjectKey, vars map[string]string, flags ...string) error {
	err := l.Client.Get(ctx, key, &clusterv1.Cluster{})
	if apierrors.IsNotFound(err) {
		err = l.createCluster(ctx, key, vars, flags)
	}
	if err != nil {
		return err
	}
	var cluster clusterv1.Cluster
	shown := map[string]bool{}
	err = wait.PollUntilContextTimeout(ctx, time.Second, demoTimeout, true, func(ctx context.Context) (bool, error) {
		var machines clusterv1.MachineList
		if err := errors.Join(
			l.Client.Get(ctx, key, &cluster),
			l.Client.List(ctx, &machines, client.InNamespace(key.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: key.Name}),
		); err != nil {
			return false, err
		}
		for _, line := range milestones(&cluster, machines.Items) {
			if !shown[line] {
				shown[line] = true
				l.step("%s", line)
			}
		}
		return settled(&cluster), nil
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	dir := filepath.Join(l.dir, diagnosticsDir, key.Name)
	tree, _ := l.Clusterctl(ctx, nil, "describe", "cluster", key.Name)
	return errors.Join(fmt.Errorf("waiting for cluster %s: %w\n%s\nDiagnostics are in %s", key.Name, err, tree, dir), l.Diagnose(ctx, dir))
}

func (l *Lab) createCluster(ctx context.Context, key client.ObjectKey, vars map[string]string, flags []string) error {
	l.step("Creating cluster %s", key.Name)
	manifest, err := l.Clusterctl(ctx, vars, append([]string{"generate", "cluster", key.Name, "--infrastructure=werft-hetzner",
		"--target-namespace=" + key.Namespace, "--control-plane-machine-count=1"}, flags...)...)
	if err != nil {
		return err
	}
	_, err = l.Kubectl(ctx, manifest, "apply", "--filename=-")
	return err
}

// milestones says how far a cluster has come.
func milestones(cluster *clusterv1.Cluster, machines []clusterv1.Machine) []string {
	var lines []string
	if ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false) {
		lines = append(lines, "The network and the load balancer are ready")
	}
	for _, machine := range machines {
		switch {
		case meta.IsStatusConditionTrue(machine.Status.Conditions, clusterv1.MachineNodeReadyCondition):
			lines = append(lines, machine.Name+" is Ready")
		case machine.Spec.ProviderID != "":
			lines = append(lines, machine.Name+" is booting")
		}
	}
	return lines
}

// settled tells whether a cluster is available with all the machines that it should have.
func settled(cluster *clusterv1.Cluster) bool {
	controlPlane, workers := cluster.Status.ControlPlane, cluster.Status.Workers
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterAvailableCondition) &&
		controlPlane != nil && complete(controlPlane.DesiredReplicas, controlPlane.AvailableReplicas) &&
		workers != nil && complete(workers.DesiredReplicas, workers.AvailableReplicas)
}

func complete(desired, available *int32) bool {
	return desired != nil && ptr.Deref(available, 0) >= *desired
}
