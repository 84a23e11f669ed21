package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/secret"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
	"github.com/werft-capi/werft/internal/secretkeys"
)

type secretReader func(context.Context, client.ObjectKey) (secretcache.Secret, error)

// readCertificates reads the certificates that role needs. Those that this controller is to generate, because
// the cluster has no control plane provider, come back without a key pair.
func readCertificates(ctx context.Context, read secretReader, s *scope, role userdata.Role) (secret.Certificates, error) {
	certificates := secret.NewCertificatesForWorker(s.config.Spec.JoinConfiguration.CACertPath)
	if role != userdata.JoinWorker {
		certificates = secret.NewCertificatesForInitialControlPlane(&s.config.Spec.ClusterConfiguration)
	}
	mayGenerate := role == userdata.Init && !s.cluster.Spec.ControlPlaneRef.IsDefined()
	for _, certificate := range certificates {
		name := secret.Name(s.cluster.Name, certificate.Purpose)
		found, err := read(ctx, client.ObjectKey{Namespace: s.config.Namespace, Name: name})
		switch {
		case apierrors.IsNotFound(err) && mayGenerate && !certificate.External:
			continue
		case apierrors.IsNotFound(err) && certificate.External:
			return nil, reconcile.Waitf(reasonCertificateMissing, "Secret %s does not exist: create it with the certificate for external etcd", name)
		case apierrors.IsNotFound(err):
			return nil, reconcile.Waitf(reasonCertificateMissing, "Secret %s does not exist: wait for the control plane provider to create it, or restore it", name)
		case err != nil:
			return nil, fmt.Errorf("reading Secret %s: %w", name, err)
		}
		for _, key := range requiredKeys(certificate, role) {
			if len(found.Data[key]) == 0 {
				return nil, reconcile.Waitf(reasonCertificateMissing, "Secret %s has no key %s (%s): add it", name, key, secretkeys.List(found.Data, key))
			}
		}
		certificate.KeyPair = &certs.KeyPair{Cert: found.Data[secret.TLSCrtDataName], Key: found.Data[secret.TLSKeyDataName]}
	}
	if !slices.ContainsFunc(certificates, func(c *secret.Certificate) bool { return c.KeyPair == nil }) {
		markTrue(s.config, certificatesCondition)
	}
	return certificates, nil
}

func requiredKeys(certificate *secret.Certificate, role userdata.Role) []string {
	// kubeadm init can do without a CA's key, in its external CA mode.
	if role == userdata.JoinControlPlane && !certificate.External {
		return []string{secret.TLSCrtDataName, secret.TLSKeyDataName}
	}
	return []string{secret.TLSCrtDataName}
}

// generateCertificates creates the certificates that are missing. The caller must hold the init lock, because
// the Secrets are deleted with the config that made them.
func generateCertificates(ctx context.Context, r reconcile.Runner, s *scope) (secret.Certificates, error) {
	certificates, err := readCertificates(ctx, func(ctx context.Context, key client.ObjectKey) (secretcache.Secret, error) {
		data, err := readUnlessOrphaned(ctx, r.APIReader, key)
		return secretcache.Secret{Data: data}, err
	}, s, userdata.Init)
	if err != nil {
		return nil, err
	}
	if err := certificates.Generate(); err != nil {
		return nil, fmt.Errorf("generating certificates: %w", err)
	}
	owner := *metav1.NewControllerRef(s.config, bootstrapv1.GroupVersion.WithKind(configKind))
	if err := certificates.SaveGenerated(ctx, r.Client, client.ObjectKeyFromObject(s.cluster), owner); err != nil {
		return nil, fmt.Errorf("saving certificates: %w", err)
	}
	for _, certificate := range certificates {
		if certificate.Generated {
			ctrl.LoggerFrom(ctx).Info("Generated a certificate", "Secret", klog.KRef(s.cluster.Namespace, secret.Name(s.cluster.Name, certificate.Purpose)))
		}
	}
	markTrue(s.config, certificatesCondition)
	return certificates, nil
}

// readUnlessOrphaned returns a Secret's data. It refuses a Secret of an earlier holder of the lock, which the
// garbage collector is about to delete. The cluster would run with a key that is stored nowhere.
func readUnlessOrphaned(ctx context.Context, apiReader client.Reader, key client.ObjectKey) (map[string][]byte, error) {
	var found corev1.Secret
	if err := apiReader.Get(ctx, key, &found); err != nil {
		return nil, err
	}
	ref := metav1.GetControllerOfNoCopy(&found)
	if ref == nil || ref.Kind != configKind {
		return found.Data, nil
	}
	var creator bootstrapv1.KubeadmConfig
	if err := apiReader.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: ref.Name}, &creator); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	machine, err := ownerOf(ctx, apiReader, &creator)
	if err != nil {
		return nil, err
	}
	if machine == nil || machine.Deleting || creator.UID != ref.UID {
		return nil, reconcile.Waitf(reasonCertificateMissing,
			"Secret %s belongs to KubeadmConfig %s, whose Machine is gone: delete the Secret if it stays", key.Name, ref.Name)
	}
	return found.Data, nil
}

// certificateFiles returns nothing for a worker, which gets the CA by discovery.
func certificateFiles(certificates secret.Certificates, role userdata.Role) []bootstrapv1.File {
	if role == userdata.JoinWorker {
		return nil
	}
	// The CA of an external etcd has no path for a key, even if its Secret has one.
	return slices.DeleteFunc(certificates.AsFiles(), func(f bootstrapv1.File) bool { return f.Path == "" })
}
