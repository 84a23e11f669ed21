package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/secretcache"
)

// loadCertificates reads the certificates that role needs. Those that this
// controller is to generate, because the cluster has no control plane provider,
// come back without a key pair.
func (r *Reconciler) loadCertificates(ctx context.Context, p *pass, role userdata.Role) (secret.Certificates, error) {
	return readCertificates(ctx, p, role, r.Secrets.GetOrRead)
}

type secretReader func(context.Context, client.ObjectKey) (secretcache.Secret, error)

func readCertificates(ctx context.Context, p *pass, role userdata.Role, read secretReader) (secret.Certificates, error) {
	certificates := secret.NewCertificatesForWorker(p.config.Spec.JoinConfiguration.CACertPath)
	if role != userdata.JoinWorker {
		certificates = secret.NewCertificatesForInitialControlPlane(&p.config.Spec.ClusterConfiguration)
	}
	mayGenerate := role == userdata.Init && !p.cluster.Spec.ControlPlaneRef.IsDefined()
	for _, certificate := range certificates {
		name := secret.Name(p.cluster.Name, certificate.Purpose)
		found, err := read(ctx, client.ObjectKey{Namespace: p.config.Namespace, Name: name})
		switch {
		case apierrors.IsNotFound(err) && mayGenerate && !certificate.External:
			continue
		case apierrors.IsNotFound(err) && certificate.External:
			return nil, certificateFault("Secret %s does not exist: create it with the certificate for external etcd", name)
		case apierrors.IsNotFound(err):
			return nil, certificateFault("Secret %s does not exist: wait for the control plane provider to create it, or restore it", name)
		case err != nil:
			return nil, fmt.Errorf("reading Secret %s: %w", name, err)
		}
		for _, key := range requiredKeys(certificate, role) {
			if len(found.Data[key]) == 0 {
				return nil, certificateFault("Secret %s has no key %s: add it", name, key)
			}
		}
		certificate.KeyPair = &certs.KeyPair{Cert: found.Data[secret.TLSCrtDataName], Key: found.Data[secret.TLSKeyDataName]}
	}
	if !slices.ContainsFunc(certificates, func(c *secret.Certificate) bool { return c.KeyPair == nil }) {
		markTrue(p.config, certificatesCondition)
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

// generateCertificates makes those that are missing. It needs the init lock,
// because the Secrets go when the config that made them does.
func (r *Reconciler) generateCertificates(ctx context.Context, p *pass) (secret.Certificates, error) {
	certificates, err := readCertificates(ctx, p, userdata.Init, r.readLastingSecret)
	if err != nil {
		return nil, err
	}
	if err := certificates.Generate(); err != nil {
		return nil, fmt.Errorf("generating certificates: %w", err)
	}
	owner := *metav1.NewControllerRef(p.config, bootstrapv1.GroupVersion.WithKind(configKind))
	if err := certificates.SaveGenerated(ctx, r.Client, client.ObjectKeyFromObject(p.cluster), owner); err != nil {
		return nil, fmt.Errorf("saving certificates: %w", err)
	}
	markTrue(p.config, certificatesCondition)
	return certificates, nil
}

// readLastingSecret refuses a Secret of an earlier holder of the lock, which the
// garbage collector is about to delete. The cluster would run with a key that is
// stored nowhere.
func (r *Reconciler) readLastingSecret(ctx context.Context, key client.ObjectKey) (secretcache.Secret, error) {
	var found corev1.Secret
	if err := r.APIReader.Get(ctx, key, &found); err != nil {
		return secretcache.Secret{}, err
	}
	ref := metav1.GetControllerOfNoCopy(&found)
	if ref == nil || ref.Kind != configKind {
		return secretcache.Secret{Data: found.Data}, nil
	}
	var maker bootstrapv1.KubeadmConfig
	if err := r.APIReader.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: ref.Name}, &maker); client.IgnoreNotFound(err) != nil {
		return secretcache.Secret{}, err
	}
	machine, alive, err := ownerOf(ctx, r.APIReader, &maker)
	if err != nil {
		return secretcache.Secret{}, err
	}
	if !alive || machine.deleting || maker.UID != ref.UID {
		return secretcache.Secret{}, certificateFault("Secret %s belongs to KubeadmConfig %s, whose Machine is gone: delete the Secret if it stays", key.Name, ref.Name)
	}
	return secretcache.Secret{Data: found.Data}, nil
}

// certificateFiles returns nothing for a worker, which gets the CA by discovery.
func certificateFiles(certificates secret.Certificates, role userdata.Role) []bootstrapv1.File {
	if role == userdata.JoinWorker {
		return nil
	}
	// The CA of an external etcd has no path for a key, even if its Secret has one.
	return slices.DeleteFunc(certificates.AsFiles(), func(f bootstrapv1.File) bool { return f.Path == "" })
}
