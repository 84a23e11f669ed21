package userdata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	kubeadmtypes "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types/upstream"
	"sigs.k8s.io/yaml"
)

const documentStart = "---\n"

// renderKubeadmConfig returns the file that kubeadm's --config names.
func renderKubeadmConfig(in Input) (string, error) {
	version, err := semver.ParseTolerant(in.Version)
	if err != nil {
		return "", fmt.Errorf("the machine's Kubernetes version %q is not valid: set its spec.version to one like v1.34.3", in.Version)
	}
	if _, err := kubeadmtypes.KubeVersionToKubeadmAPIGroupVersion(version); err != nil {
		return "", fmt.Errorf("the machine's Kubernetes version %s is too old: set its spec.version to v1.22.0 or later", in.Version)
	}
	if in.Role == Init {
		return renderInitConfig(in, version)
	}
	join, err := joinConfiguration(in)
	if err != nil {
		return "", err
	}
	document, err := kubeadmtypes.MarshalJoinConfigurationForVersion(&join, version)
	if err != nil {
		return "", fmt.Errorf("spec.joinConfiguration: %w", err)
	}
	return documentStart + document, nil
}

func renderInitConfig(in Input, version semver.Version) (string, error) {
	network := in.Cluster.Spec.ClusterNetwork
	cluster, err := kubeadmtypes.MarshalClusterConfigurationForVersion(&in.Spec.ClusterConfiguration, version, &upstream.AdditionalData{
		ClusterName:       &in.Cluster.Name,
		KubernetesVersion: &in.Version,
		DNSDomain:         nilIfEmpty(network.ServiceDomain),
		ServiceSubnet:     nilIfEmpty(network.Services.String()),
		PodSubnet:         nilIfEmpty(network.Pods.String()),
		// kubeadm's v1beta3 keeps this timeout in the ClusterConfiguration.
		ControlPlaneComponentHealthCheckSeconds: in.Spec.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds,
	})
	if err != nil {
		return "", fmt.Errorf("spec.clusterConfiguration: %w", err)
	}
	node, err := kubeadmtypes.MarshalInitConfigurationForVersion(&in.Spec.InitConfiguration, version)
	if err != nil {
		return "", fmt.Errorf("spec.initConfiguration: %w", err)
	}
	return documentStart + cluster + documentStart + node, nil
}

func joinConfiguration(in Input) (bootstrapv1.JoinConfiguration, error) {
	join := in.Spec.JoinConfiguration
	if in.Role == JoinControlPlane {
		if join.ControlPlane == nil {
			join.ControlPlane = &bootstrapv1.JoinControlPlane{}
		}
		return join, nil
	}
	if join.ControlPlane != nil {
		return join, errors.New("spec.joinConfiguration.controlPlane is set for a worker: remove it, or give the Machine the label " +
			clusterv1.MachineControlPlaneLabel)
	}
	// The taint keeps pods away until Cluster API has labelled the Node. It
	// goes into the output only: in the spec it would count as drift.
	taints := ptr.Deref(join.NodeRegistration.Taints, nil)
	if !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&clusterv1.NodeUninitializedTaint) }) {
		join.NodeRegistration.Taints = ptr.To(append(slices.Clone(taints), clusterv1.NodeUninitializedTaint))
	}
	return join, nil
}

// renderDiscoveryFile returns the kubeconfig that file discovery reads.
func renderDiscoveryFile(discovery bootstrapv1.FileDiscovery) (bootstrapv1.File, error) {
	const name = "default"
	cluster := discovery.KubeConfig.Cluster
	content, err := yaml.Marshal(clientcmdv1.Config{
		CurrentContext: name,
		Contexts:       []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name}}},
		AuthInfos:      []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: discoveryUser(discovery.KubeConfig.User)}},
		Clusters: []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{
			Server:                   cluster.Server,
			ProxyURL:                 cluster.ProxyURL,
			TLSServerName:            cluster.TLSServerName,
			CertificateAuthorityData: cluster.CertificateAuthorityData,
			InsecureSkipTLSVerify:    ptr.Deref(cluster.InsecureSkipTLSVerify, false),
		}}},
	})
	if err != nil {
		return bootstrapv1.File{}, fmt.Errorf("spec.joinConfiguration.discovery.file.kubeConfig: %w", err)
	}
	return rootFile(discovery.KubeConfigPath, "0640", string(content)), nil
}

func discoveryUser(user bootstrapv1.KubeConfigUser) clientcmdv1.AuthInfo {
	var info clientcmdv1.AuthInfo
	if provider := user.AuthProvider; provider.IsDefined() {
		info.AuthProvider = &clientcmdv1.AuthProviderConfig{Name: provider.Name, Config: provider.Config}
	}
	if exec := user.Exec; exec.IsDefined() {
		info.Exec = &clientcmdv1.ExecConfig{
			APIVersion:         ptr.Deref(nilIfEmpty(exec.APIVersion), "client.authentication.k8s.io/v1"),
			Command:            exec.Command,
			Args:               exec.Args,
			ProvideClusterInfo: ptr.Deref(exec.ProvideClusterInfo, false),
			InteractiveMode:    clientcmdv1.NeverExecInteractiveMode,
		}
		for _, variable := range exec.Env {
			info.Exec.Env = append(info.Exec.Env, clientcmdv1.ExecEnvVar(variable))
		}
	}
	return info
}

func nilIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
