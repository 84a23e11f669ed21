package controller

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/werft-capi/werft/bootstrap/internal/token"
	"github.com/werft-capi/werft/internal/reconcile"
)

// completeJoin fills in what the user left out of config's join configuration.
// KubeadmControlPlane ignores exactly these fields when it checks for drift.
// A change to any other would make it replace the machine, for ever.
func completeJoin(config *bootstrapv1.KubeadmConfig, s *scope, certificates secret.Certificates, choice tokenChoice) error {
	join := &config.Spec.JoinConfiguration
	if s.owner.ControlPlane && join.ControlPlane == nil {
		join.ControlPlane = &bootstrapv1.JoinControlPlane{}
	}
	ca := certificates.GetByPurpose(secret.ClusterCA)
	if join.Discovery.File.IsDefined() {
		delete(config.Annotations, TokenIDAnnotation)
		return completeFileDiscovery(&join.Discovery.File.KubeConfig, s.cluster, ca)
	}
	discovery := &join.Discovery.BootstrapToken
	var err error
	if discovery.APIServerEndpoint == "" {
		if discovery.APIServerEndpoint, err = endpointOf(s.cluster); err != nil {
			return err
		}
	}
	if len(discovery.CACertHashes) == 0 {
		if discovery.CACertHashes, err = ca.Hashes(); err != nil {
			return reconcile.Waitf(reasonCertificateMissing, "Secret %s holds no PEM certificate under tls.crt: correct it", secret.Name(s.cluster.Name, ca.Purpose))
		}
	}
	if discovery.Token == "" || choice == replaceToken {
		fresh, err := token.Generate()
		if err != nil {
			return err
		}
		discovery.Token = fresh.Reveal()
		metav1.SetMetaDataAnnotation(&config.ObjectMeta, TokenIDAnnotation, fresh.ID)
	}
	if _, isOurs := ownToken(config); !isOurs {
		delete(config.Annotations, TokenIDAnnotation)
	}
	return nil
}

func completeFileDiscovery(kubeconfig *bootstrapv1.FileDiscoveryKubeConfig, cluster *clusterv1.Cluster, ca *secret.Certificate) error {
	if !kubeconfig.IsDefined() {
		return nil // the file is on the machine already
	}
	if kubeconfig.Cluster.Server == "" {
		endpoint, err := endpointOf(cluster)
		if err != nil {
			return err
		}
		kubeconfig.Cluster.Server = "https://" + endpoint
	}
	// client-go refuses a kubeconfig that has a CA and skips verification.
	if insecure := kubeconfig.Cluster.InsecureSkipTLSVerify; len(kubeconfig.Cluster.CertificateAuthorityData) == 0 && (insecure == nil || !*insecure) {
		kubeconfig.Cluster.CertificateAuthorityData = append([]byte(nil), ca.KeyPair.Cert...)
	}
	return nil
}

func endpointOf(cluster *clusterv1.Cluster) (string, error) {
	if !cluster.Spec.ControlPlaneEndpoint.IsValid() {
		return "", reconcile.Waitf(reasonWaitingForEndpoint, "Waiting for spec.controlPlaneEndpoint of Cluster %s to be set", cluster.Name)
	}
	return cluster.Spec.ControlPlaneEndpoint.String(), nil
}

// ownToken returns the token in config's spec, and whether it is the controller's.
func ownToken(config *bootstrapv1.KubeadmConfig) (token.Token, bool) {
	inSpec, ok := token.Parse(config.Spec.JoinConfiguration.Discovery.BootstrapToken.Token)
	return inSpec, ok && inSpec.ID == config.Annotations[TokenIDAnnotation]
}
