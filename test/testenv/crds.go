package testenv

import (
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/werft-capi/werft/hack/toolchain"
)

// clusterAPICRDs reads the CRDs of Cluster API's core and of KubeadmControlPlane from their module.
func clusterAPICRDs(ctx context.Context) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	module, err := toolchain.ModuleDir(ctx, toolchain.ClusterAPIModule)
	if err != nil {
		return nil, err
	}
	source := envtest.CRDInstallOptions{
		Paths:              resolve(module, []string{"core/config/crd/bases", "controlplane/kubeadm/config/crd/bases"}),
		ErrorIfPathMissing: true,
	}
	if err := envtest.ReadCRDFiles(&source); err != nil {
		return nil, fmt.Errorf("reading Cluster API's CRDs: %w", err)
	}
	for _, crd := range source.CRDs {
		// Older versions need upstream's conversion webhook, and double the time to install.
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return !v.Storage
		})
		// Upstream adds the contract label with kustomize. A controlPlaneRef cannot be resolved without it.
		if crd.Spec.Group == controlplanev1.GroupVersion.Group {
			metav1.SetMetaDataLabel(&crd.ObjectMeta, clusterv1.GroupVersion.String(), controlplanev1.GroupVersion.Version)
		}
	}
	return source.CRDs, nil
}
