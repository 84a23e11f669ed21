package controller

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/usertext"
)

// A new cluster's machines stop at a failed command. A cluster that ran before may rely on a
// harmless failure, and does not. The difference is recorded on the Cluster, before its first
// data is written, because a move or a restore keeps annotations but resets status and age.

// newClusterAge is how long a cluster with an API server but no machines counts as new.
// An older one was scaled to zero, or a restore has yet to bring its Machines.
const newClusterAge = time.Hour

// stopOn returns which failed commands end the boot of the config's machine.
func stopOn(p *pass) (userdata.StopOn, error) {
	inCluster, _, err := stopAnnotation("Cluster", p.cluster)
	if err != nil {
		return 0, err
	}
	inConfig, isSet, err := stopAnnotation(configKind, p.config)
	switch {
	case err != nil:
		return 0, err
	case inCluster && (inConfig || !isSet):
		return userdata.StopOnAnyCommand, nil
	case inConfig:
		return userdata.StopOnPreCommand, nil
	}
	return userdata.StopOnNothing, nil
}

func stopAnnotation(kind string, object client.Object) (value, isSet bool, err error) {
	text, isSet := object.GetAnnotations()[StopOnPreCommandFailureAnnotation]
	if !isSet {
		return false, false, nil
	}
	if value, err = usertext.Bool(text); err != nil {
		return false, true, failed(reasonInvalidConfig, `Annotation %s of %s %s is %.40q: set it to "true" or "false"`,
			StopOnPreCommandFailureAnnotation, kind, object.GetName(), text)
	}
	return value, true, nil
}

// defaultStopOn annotates the Cluster if the data that is about to be written is its
// first, and updates in to match. For init data, the caller must hold the init lock.
func (r *Reconciler) defaultStopOn(ctx context.Context, p *pass, in *userdata.Input) error {
	if metav1.HasAnnotation(p.cluster.ObjectMeta, StopOnPreCommandFailureAnnotation) {
		return nil
	}
	if isNew, err := r.isNewCluster(ctx, p, in.Role); !isNew || err != nil {
		return err
	}
	// The cache may lack a value that the user has just set.
	cluster := &clusterv1.Cluster{}
	if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(p.cluster), cluster); err != nil {
		return fmt.Errorf("reading Cluster %s: %w", p.cluster.Name, err)
	}
	if !metav1.HasAnnotation(cluster.ObjectMeta, StopOnPreCommandFailureAnnotation) {
		patch := client.MergeFromWithOptions(cluster.DeepCopy(), client.MergeFromWithOptimisticLock{})
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, StopOnPreCommandFailureAnnotation, "true")
		if err := r.Client.Patch(ctx, cluster, patch); err != nil {
			return fmt.Errorf("annotating Cluster %s: %w", p.cluster.Name, err)
		}
		ctrl.LoggerFrom(ctx).Info("Annotated the new Cluster, so that its machines stop at a failed command")
	}
	p.cluster = p.cluster.DeepCopy() // it is the cache's
	p.cluster.Annotations = cluster.Annotations
	var err error
	in.StopOn, err = stopOn(p)
	return err
}

func (r *Reconciler) isNewCluster(ctx context.Context, p *pass, role userdata.Role) (bool, error) {
	// A hosted control plane runs no kubeadm init, so its first data is a worker's.
	controlPlane := p.cluster.Spec.ControlPlaneRef
	hosted := role == userdata.JoinWorker && controlPlane.IsDefined() && controlPlane.Kind != "KubeadmControlPlane"
	if role != userdata.Init && !hosted {
		return false, nil
	}
	if hasData, err := r.anyOwnerHasData(ctx, p.cluster); hasData || err != nil {
		return false, err
	}
	if !hosted && r.Workloads.GetHealthCheckingState(ctx, client.ObjectKeyFromObject(p.cluster)).LastProbeSuccessTime.IsZero() {
		return true, nil
	}
	workload, err := r.workloadClient(ctx, p)
	if err != nil {
		return false, err
	}
	var system corev1.Namespace
	switch err := workload.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); {
	case apierrors.IsNotFound(err):
		return true, nil // the API server has only just started
	case err != nil:
		return false, fmt.Errorf("reading the age of the workload cluster: %w", err)
	}
	return r.Clock.Since(system.CreationTimestamp.Time) < newClusterAge, nil
}

// anyOwnerHasData reports whether a Machine or MachinePool of the cluster has been given a KubeadmConfig's data.
func (r *Reconciler) anyOwnerHasData(ctx context.Context, cluster *clusterv1.Cluster) (bool, error) {
	hasData := func(object client.Object) bool {
		o := describeOwner(object)
		return o.clusterName == cluster.Name && o.configName != "" && o.dataSecretName != ""
	}
	options := []client.ListOption{client.InNamespace(cluster.Namespace), client.UnsafeDisableDeepCopy}
	var machines clusterv1.MachineList
	if err := r.Client.List(ctx, &machines, options...); err != nil {
		return false, fmt.Errorf("listing Machines: %w", err)
	}
	for i := range machines.Items {
		if hasData(&machines.Items[i]) {
			return true, nil
		}
	}
	var pools clusterv1.MachinePoolList
	if feature.Gates.Enabled(feature.MachinePool) {
		if err := r.Client.List(ctx, &pools, options...); err != nil {
			return false, fmt.Errorf("listing MachinePools: %w", err)
		}
	}
	for i := range pools.Items {
		if hasData(&pools.Items[i]) {
			return true, nil
		}
	}
	return false, nil
}
