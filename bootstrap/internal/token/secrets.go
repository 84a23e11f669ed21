package token

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Secrets reaches the Secrets in kube-system of one workload cluster, without a cache.
type Secrets interface {
	Get(ctx context.Context, name string) (*corev1.Secret, error)
	Create(ctx context.Context, secret *corev1.Secret) error
	Update(ctx context.Context, secret *corev1.Secret) error
	Delete(ctx context.Context, name string) error
}

// SecretsOf narrows a workload cluster's client to Secrets.
func SecretsOf(c client.Client) Secrets { return systemSecrets{c} }

type systemSecrets struct{ client client.Client }

func (s systemSecrets) Get(ctx context.Context, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	return secret, s.client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: name}, secret)
}

func (s systemSecrets) Create(ctx context.Context, secret *corev1.Secret) error {
	secret.Namespace = metav1.NamespaceSystem
	return s.client.Create(ctx, secret)
}

func (s systemSecrets) Update(ctx context.Context, secret *corev1.Secret) error {
	return s.client.Update(ctx, secret)
}

func (s systemSecrets) Delete(ctx context.Context, name string) error {
	return s.client.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}})
}
