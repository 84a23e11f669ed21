// Package v1alpha1 holds the kinds of werft-mesh.
//
// +kubebuilder:object:generate=true
// +groupName=addons.cluster.x-k8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "addons.cluster.x-k8s.io", Version: "v1alpha1"}

// AddToScheme registers every kind of this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Headscale{}, &HeadscaleList{},
		&HeadscaleUser{}, &HeadscaleUserList{},
		&HeadscalePreAuthKey{}, &HeadscalePreAuthKeyList{},
		&HeadscaleAutoApprover{}, &HeadscaleAutoApproverList{},
		&ClusterMesh{}, &ClusterMeshList{},
		&ClusterMeshMember{}, &ClusterMeshMemberList{},
		&ClusterMeshNetworkPolicy{}, &ClusterMeshNetworkPolicyList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
