// Package issuer stands in for cert-manager, whose programs its Go module does not ship. It does
// what providers ask of it: self-signed serving certificates, and their injection as CA bundles.
package issuer

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	injectAnnotation = "cert-manager.io/inject-ca-from"
	caKey            = "ca.crt"
)

var certificateKind = schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}

// Sync gives each Certificate its Secret, and each object that asks for one its CA bundle.
func Sync(ctx context.Context, c client.Client) error {
	certificates := &unstructured.UnstructuredList{}
	certificates.SetGroupVersionKind(certificateKind.GroupVersion().WithKind("CertificateList"))
	if err := c.List(ctx, certificates); err != nil {
		return err
	}
	bundles := map[string][]byte{}
	var errs []error
	for _, certificate := range certificates.Items {
		key := client.ObjectKeyFromObject(&certificate).String()
		ca, err := ensureSecret(ctx, c, &certificate)
		if err != nil {
			errs = append(errs, fmt.Errorf("issuing %s: %w", key, err))
			continue
		}
		bundles[key] = ca
	}
	return errors.Join(append(errs, inject(ctx, c, bundles))...)
}

func ensureSecret(ctx context.Context, c client.Client, certificate *unstructured.Unstructured) (ca []byte, err error) {
	name, _, _ := unstructured.NestedString(certificate.Object, "spec", "secretName")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: certificate.GetNamespace(), Name: name}}
	if err := c.Get(ctx, client.ObjectKeyFromObject(secret), secret); !apierrors.IsNotFound(err) {
		return secret.Data[caKey], err
	}
	dnsNames, _, _ := unstructured.NestedStringSlice(certificate.Object, "spec", "dnsNames")
	cert, key, err := selfSign(dnsNames)
	if err != nil {
		return nil, err
	}
	secret.Type = corev1.SecretTypeTLS
	secret.Data = map[string][]byte{corev1.TLSCertKey: cert, corev1.TLSPrivateKeyKey: key, caKey: cert}
	// A later Certificate of the same name may be for other DNS names.
	secret.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: certificate.GetAPIVersion(), Kind: certificate.GetKind(), Name: certificate.GetName(), UID: certificate.GetUID(),
	}}
	return cert, c.Create(ctx, secret)
}

func selfSign(dnsNames []string) (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		DNSNames:  dnsNames,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().AddDate(1, 0, 0),
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key, err
}

// injectable is an object with the places in it that take a CA bundle.
type injectable struct {
	object client.Object
	slots  []*[]byte
}

func inject(ctx context.Context, c client.Client, bundles map[string][]byte) error {
	targets, err := listInjectables(ctx, c)
	if err != nil {
		return err
	}
	var errs []error
	for _, target := range targets {
		bundle := bundles[target.object.GetAnnotations()[injectAnnotation]]
		if !slices.ContainsFunc(target.slots, func(slot *[]byte) bool { return bundle != nil && !bytes.Equal(*slot, bundle) }) {
			continue
		}
		patch := client.MergeFromWithOptions(target.object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
		for _, slot := range target.slots {
			*slot = bundle
		}
		// The change that caused a conflict brings another Sync.
		if err := c.Patch(ctx, target.object, patch); !apierrors.IsConflict(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func listInjectables(ctx context.Context, c client.Client) ([]injectable, error) {
	var (
		crds       apiextensionsv1.CustomResourceDefinitionList
		mutating   admissionv1.MutatingWebhookConfigurationList
		validating admissionv1.ValidatingWebhookConfigurationList
		targets    []injectable
	)
	if err := errors.Join(c.List(ctx, &crds), c.List(ctx, &mutating), c.List(ctx, &validating)); err != nil {
		return nil, err
	}
	for _, crd := range crds.Items {
		if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil && conversion.Webhook.ClientConfig != nil {
			targets = append(targets, injectable{&crd, []*[]byte{&conversion.Webhook.ClientConfig.CABundle}})
		}
	}
	for _, configuration := range mutating.Items {
		target := injectable{object: &configuration}
		for i := range configuration.Webhooks {
			target.slots = append(target.slots, &configuration.Webhooks[i].ClientConfig.CABundle)
		}
		targets = append(targets, target)
	}
	for _, configuration := range validating.Items {
		target := injectable{object: &configuration}
		for i := range configuration.Webhooks {
			target.slots = append(target.slots, &configuration.Webhooks[i].ClientConfig.CABundle)
		}
		targets = append(targets, target)
	}
	return targets, nil
}
