// Package mirror copies Hetzner's credentials into workload clusters that run Hetzner's cloud controller
// manager or CSI driver.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/access"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/internal/hold"
)

const (
	// conventionalName is the Secret that Hetzner's charts read.
	conventionalName = "hcloud"
	// mirrorLabel marks the Secrets that the provider created, which are the only ones it deletes.
	mirrorLabel = infrav1.Prefix + "mirror"
)

// Reconciler keeps the mirrored Secrets of HetznerClusters.
type Reconciler struct {
	Gate      pass.Gate
	Projects  access.Projects
	Workloads clustercache.ClusterCache
}

// Reconcile does one pass.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hetzner, err := pass.Find(ctx, r.Gate.Client, req.Namespace, req.Name, &infrav1.HetznerCluster{})
	if hetzner == nil || !hetzner.DeletionTimestamp.IsZero() || !hetzner.Status.Initialization.Done() {
		return ctrl.Result{}, err
	}
	cluster, err := pass.Cluster(ctx, r.Gate.Client, hetzner)
	if cluster == nil {
		return ctrl.Result{}, err
	}
	if active, err := r.Gate.Active(ctx, cluster, hetzner); !active {
		return ctrl.Result{}, err
	}
	if annotations.IsExternallyManaged(hetzner) {
		return pass.Result(r.sync(ctx, cluster, hetzner)) // Its status is not ours to write.
	}
	return pass.Save(ctx, r.Gate.Client, hetzner, []string{infrav1.WorkloadSecretsReadyCondition}, func() error {
		err := r.sync(ctx, cluster, hetzner)
		if ptr.Deref(hetzner.Spec.SkipCreatingHetznerSecretInWorkloadCluster, false) {
			conditions.Delete(hetzner, infrav1.WorkloadSecretsReadyCondition)
			return err
		}
		return pass.Report(hetzner, infrav1.WorkloadSecretsReadyCondition, err)
	})
}

func (r *Reconciler) sync(ctx context.Context, cluster *clusterv1.Cluster, hetzner *infrav1.HetznerCluster) error {
	workload, err := r.Workloads.GetUncachedClient(ctx, client.ObjectKeyFromObject(cluster))
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		return &hold.Hold{Reason: infrav1.WaitingForWorkloadClusterReason, Message: "waiting for the cluster's API server to answer", Brief: true}
	} else if err != nil {
		return err
	}
	var want map[string]content
	if !ptr.Deref(hetzner.Spec.SkipCreatingHetznerSecretInWorkloadCluster, false) {
		secret, err := r.Projects.Credentials(ctx, hetzner)
		if err != nil {
			return err
		}
		if want, err = render(hetzner, secret); err != nil {
			return err
		}
	}
	for name, data := range want {
		if err := write(ctx, workload, name, data); err != nil {
			return err
		}
	}
	if err := prune(ctx, workload, want); err != nil || want == nil {
		return err
	}
	return pass.Again(r.Projects.Pool.Timing().Slow) // Secrets in the workload cluster are not watched.
}

// content is a Secret's data.
type content map[string][]byte

func (c content) set(key, value string) {
	if key != "" && value != "" {
		c[key] = []byte(value)
	}
}

// render returns the Secrets by name: one like the user's own, and the one that Hetzner's charts expect.
func render(hetzner *infrav1.HetznerCluster, secret credentials.Secret) (map[string]content, error) {
	ref := hetzner.Spec.HetznerSecretRef
	token, err := secret.Token(ref)
	if err != nil {
		return nil, err
	}
	user, password := secret.Optional(ref.Key.HetznerRobotUser), secret.Optional(ref.Key.HetznerRobotPassword)

	own := content{}
	own.set(ref.Key.HCloudToken, token)
	own.set(ref.Key.HetznerRobotUser, user)
	own.set(ref.Key.HetznerRobotPassword, password)
	if id := hetzner.Status.Network.ID; id != 0 {
		own.set("network", strconv.FormatInt(id, 10))
	}
	if endpoint := hetzner.Spec.ControlPlaneEndpoint; endpoint.Complete() {
		own.set("apiserver-host", endpoint.Host)
		own.set("apiserver-port", strconv.Itoa(int(endpoint.Port)))
	}
	conventional := maps.Clone(own)
	conventional.set("token", token)
	conventional.set("robot-user", user)
	conventional.set("robot-password", password)

	secrets := map[string]content{ref.Name: own}
	secrets[conventionalName] = conventional
	return secrets, nil
}

// write leaves the entries that others have added.
func write(ctx context.Context, workload client.Client, name string, data content) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
	_, err := controllerutil.CreateOrUpdate(ctx, workload, secret, func() error {
		if secret.ResourceVersion == "" {
			secret.Labels = map[string]string{mirrorLabel: "true"}
		}
		if secret.Data == nil {
			secret.Data = content{}
		}
		maps.Copy(secret.Data, data)
		return nil
	})
	if err != nil {
		return fmt.Errorf("writing Secret %s in the workload cluster: %w", name, err)
	}
	return nil
}

// prune deletes the mirrors that are wanted no more.
func prune(ctx context.Context, workload client.Client, want map[string]content) error {
	var mirrors corev1.SecretList
	if err := workload.List(ctx, &mirrors, client.InNamespace(metav1.NamespaceSystem), client.HasLabels{mirrorLabel}); err != nil {
		return fmt.Errorf("listing Secrets in the workload cluster: %w", err)
	}
	for i, secret := range mirrors.Items {
		// A cluster that manages itself may keep its real credentials in one of these.
		if want[secret.Name] != nil || controllerutil.ContainsFinalizer(&mirrors.Items[i], infrav1.SecretFinalizer) {
			continue
		}
		if err := workload.Delete(ctx, &mirrors.Items[i]); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Secret %s in the workload cluster: %w", secret.Name, err)
		}
	}
	return nil
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager, options controller.Options) error {
	type inputs struct {
		Generation, NetworkID int64
		Usable, Paused        bool
	}
	inputsOf := func(c *infrav1.HetznerCluster) inputs {
		return inputs{c.Generation, c.Status.Network.ID, c.Status.Initialization.Done(), conditions.IsTrue(c, clusterv1.PausedCondition)}
	}
	return r.Gate.WatchCAPH(ctrl.NewControllerManagedBy(mgr), &infrav1.HetznerClusterList{}, nil).Named("mirror").WithOptions(options).
		For(&infrav1.HetznerCluster{}, builder.WithPredicates(pass.Changed(inputsOf))).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.Gate.Infrastructure), builder.WithPredicates(pass.ClusterChanged())).
		WatchesMetadata(credentials.Metadata(), handler.EnqueueRequestsFromMapFunc(r.Projects.ClustersUsing)).
		WatchesRawSource(r.Workloads.GetClusterSource("mirror", r.Gate.Infrastructure)).
		Complete(r)
}
