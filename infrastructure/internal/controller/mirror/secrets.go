package mirror

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// conventionalName is the Secret that Hetzner's charts read.
	conventionalName = "hcloud"
	// mirrorLabel marks the Secrets that the provider created, which are the only ones it deletes from.
	mirrorLabel = infrav1.Prefix + "mirror"
	// hostKey is an entry that only a mirror has, and so tells one that CAPH created from a user's Secret.
	hostKey = "apiserver-host"
)

// entries are a Secret's data.
type entries map[string][]byte

func (e entries) set(key, value string) {
	if key != "" && value != "" {
		e[key] = []byte(value)
	}
}

// content is what belongs in one mirror.
type content struct {
	cloud, robot entries
	// robotUser is the login's name, by which it is told from one that someone else has put there.
	robotUser string
}

// render returns the entries under the user's own keys and, in the conventional Secret, also under those that
// Hetzner's charts expect.
func render(hetzner *infrav1.HetznerCluster, source credentials.Secret, name string) (content, error) {
	ref := hetzner.Spec.HetznerSecretRef
	token, err := source.Token(ref)
	if err != nil {
		return content{}, err
	}
	want := content{cloud: entries{}, robot: entries{}}
	want.cloud.set(ref.Key.HCloudToken, token)
	if id := hetzner.Status.Network.ID; id != 0 {
		want.cloud.set("network", strconv.FormatInt(id, 10))
	}
	if endpoint := hetzner.Spec.ControlPlaneEndpoint; endpoint.Complete() {
		want.cloud.set(hostKey, endpoint.Host)
		want.cloud.set("apiserver-port", strconv.Itoa(int(endpoint.Port)))
	}
	if name == conventionalName {
		want.cloud.set("token", token)
	}
	if user, password, err := source.RobotLogin(ref); err == nil {
		want.robotUser = user
		want.robot.set(ref.Key.HetznerRobotUser, user)
		want.robot.set(ref.Key.HetznerRobotPassword, password)
		if name == conventionalName {
			want.robot.set("robot-user", user)
			want.robot.set("robot-password", password)
		}
	}
	return want, nil
}

// existing returns those of the names under which the workload cluster has a mirror.
func existing(ctx context.Context, workload client.Client, names []string) ([]string, error) {
	var found []string
	for _, name := range names {
		secret, err := reconcile.Get(ctx, workload, metav1.NamespaceSystem, name, &corev1.Secret{})
		if err != nil {
			return nil, fmt.Errorf("reading Secret %s in the workload cluster: %w", name, err)
		}
		if secret != nil && (metav1.HasLabel(secret.ObjectMeta, mirrorLabel) || len(secret.Data[hostKey]) > 0) {
			found = append(found, name)
		}
	}
	return found, nil
}

// write creates or updates a mirror. It keeps the entries that others have added.
func write(ctx context.Context, workload client.Client, name string, want content, hasHosts bool) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
	operation, err := controllerutil.CreateOrUpdate(ctx, workload, secret, func() error {
		if secret.ResourceVersion == "" {
			secret.Labels = map[string]string{mirrorLabel: "true"}
		}
		if secret.Data == nil {
			secret.Data = entries{}
		}
		maps.Copy(secret.Data, want.cloud)
		if hasHosts {
			maps.Copy(secret.Data, want.robot)
			return nil
		}
		return removeRobotLogin(ctx, workload, secret, want)
	})
	if err == nil && operation != controllerutil.OperationResultNone {
		ctrl.LoggerFrom(ctx).Info("Copied the credentials into the workload cluster", "Secret", client.ObjectKeyFromObject(secret), "operation", operation)
	}
	return err
}

// removeRobotLogin takes Robot's login out of a mirror. That the cluster has no bare-metal machines is no proof
// that it has no hosts, since they may be in the middle of a restore. So its Nodes are checked too.
func removeRobotLogin(ctx context.Context, workload client.Client, secret *corev1.Secret, want content) error {
	mirrored := slices.ContainsFunc(slices.Collect(maps.Keys(want.robot)), func(key string) bool {
		return bytes.Equal(secret.Data[key], []byte(want.robotUser))
	})
	if !mirrored || !deletable(secret) {
		return nil
	}
	var nodes corev1.NodeList
	if err := workload.List(ctx, &nodes); err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	if !slices.ContainsFunc(nodes.Items, isHost) {
		maps.DeleteFunc(secret.Data, func(key string, _ []byte) bool { return want.robot[key] != nil })
	}
	return nil
}

func isHost(node corev1.Node) bool {
	machine := infrav1.HetznerBareMetalMachine{Spec: infrav1.HetznerBareMetalMachineSpec{ProviderID: node.Spec.ProviderID}}
	return machine.ServerID() != 0
}

// deletable reports whether the provider created a Secret, and it is still only a mirror. A cluster that
// manages itself may keep its real credentials in one.
func deletable(secret *corev1.Secret) bool {
	return metav1.HasLabel(secret.ObjectMeta, mirrorLabel) && !controllerutil.ContainsFinalizer(secret, infrav1.SecretFinalizer)
}

// prune deletes the mirrors whose names are not among the wanted.
func prune(ctx context.Context, workload client.Client, wanted []string) error {
	var mirrors corev1.SecretList
	if err := workload.List(ctx, &mirrors, client.InNamespace(metav1.NamespaceSystem), client.HasLabels{mirrorLabel}); err != nil {
		return fmt.Errorf("listing Secrets in the workload cluster: %w", err)
	}
	for _, secret := range mirrors.Items {
		if slices.Contains(wanted, secret.Name) || !deletable(&secret) {
			continue
		}
		if err := workload.Delete(ctx, &secret); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Secret %s in the workload cluster: %w", secret.Name, err)
		}
		ctrl.LoggerFrom(ctx).Info("Deleted a copy of the credentials in the workload cluster", "Secret", client.ObjectKeyFromObject(&secret))
	}
	return nil
}
