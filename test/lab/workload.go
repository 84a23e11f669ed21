package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/test/lab/internal/kubeconfig"
)

// Workload reaches a workload cluster from the host, through the cluster's own endpoint.
type Workload struct {
	// Kubeconfig is the path of a file.
	Kubeconfig string
	Config     *rest.Config
	Client     client.Client
	Clientset  kubernetes.Interface
}

// Workload waits for a Cluster's kubeconfig Secret. The API server may come later.
func (l *Lab) Workload(ctx context.Context, cluster client.ObjectKey) (*Workload, error) {
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Name + "-kubeconfig"}
	if err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := l.Client.Get(ctx, key, &secret)
		return err == nil, client.IgnoreNotFound(err)
	}); err != nil {
		return nil, fmt.Errorf("waiting for Secret %s: %w", key, err)
	}
	local, err := kubeconfig.Localize(secret.Data["value"], func(address string) (string, error) { return l.Forward(ctx, address) })
	if err != nil {
		return nil, err
	}
	// The daemon writes a file too, but later, and under a name that depends on other clusters.
	w := &Workload{Kubeconfig: filepath.Join(l.dir, "clusters", cluster.Namespace, cluster.Name)}
	if err := errors.Join(os.MkdirAll(filepath.Dir(w.Kubeconfig), 0o755), os.WriteFile(w.Kubeconfig, local, 0o600)); err != nil {
		return nil, err
	}
	if w.Config, w.Client, err = newClient(local); err != nil {
		return nil, err
	}
	w.Clientset, err = kubernetes.NewForConfig(w.Config)
	return w, err
}
