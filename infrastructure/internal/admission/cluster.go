package admission

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/cluster-api/util/annotations"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/preflight"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/ownerid"
)

// +kubebuilder:webhook:path=/validate-infrastructure-cluster-x-k8s-io-v1beta1-hetznercluster,mutating=false,failurePolicy=fail,sideEffects=None,groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters,verbs=create;update,versions=v1beta1,name=hetznercluster.werft-capi.github.io,admissionReviewVersions=v1

var clusterValidator = validator[*infrav1.HetznerCluster]{"HetznerCluster", checkCluster, checkClusterUpdate}

var (
	servicesPath   = specPath.Child("controlPlaneLoadBalancer", "extraServices")
	specPath       = field.NewPath("spec")
	allowEmptyPath = field.NewPath("metadata", "annotations").Key(infrav1.AllowEmptyEndpointAnnotation)
	ownerIDPath    = field.NewPath("metadata", "annotations").Key(infrav1.OwnerIDAnnotation)
)

func checkCluster(cluster *infrav1.HetznerCluster) (errs, tolerated field.ErrorList) {
	spec := cluster.Spec
	allowEmpty, err := annotation.Bool(cluster, infrav1.AllowEmptyEndpointAnnotation)
	if err != nil {
		tolerated = append(tolerated, field.Invalid(allowEmptyPath, field.OmitValueType{}, err.Error()))
	}
	if !allowEmpty && !annotations.IsExternallyManaged(cluster) {
		if len(spec.ControlPlaneRegions) == 0 {
			errs = append(errs, field.Required(specPath.Child("controlPlaneRegions"), "list at least one location, such as nbg1"))
		}
		if !spec.ControlPlaneLoadBalancer.Enabled && !spec.ControlPlaneEndpoint.Complete() {
			errs = append(errs, field.Required(specPath.Child("controlPlaneEndpoint"), "set host and port, or set controlPlaneLoadBalancer.region to get a load balancer"))
		}
	}
	if text, set := cluster.Annotations[infrav1.OwnerIDAnnotation]; set {
		if _, ok := ownerid.Parse(text); !ok {
			errs = append(errs, field.Invalid(ownerIDPath, text, "is not 8 to 63 letters and digits: remove it to get a random ID, or for a takeover copy the ID from the condition ProjectReady"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.HCloudLabels)) {
		if err := labelling.Check(key, spec.HCloudLabels[key]); err != nil {
			errs = append(errs, field.Invalid(specPath.Child("hcloudLabels").Key(key), spec.HCloudLabels[key], err.Error()))
		}
	}
	for i, service := range spec.ControlPlaneLoadBalancer.ExtraServices {
		if spec.ControlPlaneLoadBalancer.Enabled && service.Port() == 0 {
			errs = append(errs, field.Required(servicesPath.Index(i).Child("listenPort"), "is required for tcp: set the port that clients connect to"))
		}
	}
	for i, group := range spec.HCloudPlacementGroups {
		if slices.ContainsFunc(spec.HCloudPlacementGroups[:i], func(g infrav1.PlacementGroupSpec) bool { return g.Name == group.Name }) {
			tolerated = append(tolerated, field.Invalid(specPath.Child("hcloudPlacementGroups").Index(i).Child("name"), group.Name, "is listed twice: remove or rename one"))
		}
	}
	// These values have no effect, or work only with resources that exist already.
	mistakes := slices.Concat(networkspec.Check(&spec), portConflicts(&spec), preflight.CheckResourceNames(cluster))
	if copied(cluster) {
		return errs, append(tolerated, mistakes...)
	}
	return append(errs, mistakes...), tolerated
}

// portConflicts finds the extra services that the load balancer would leave out.
func portConflicts(spec *infrav1.HetznerClusterSpec) (errs field.ErrorList) {
	services := spec.ControlPlaneLoadBalancer.ExtraServices
	for i, service := range services {
		switch port := service.Port(); {
		case port == 0 || !spec.ControlPlaneLoadBalancer.Enabled:
		case port == spec.APIPort():
			errs = append(errs, field.Invalid(servicesPath, port, "a service listens on the API server's port: choose another listenPort"))
		case slices.ContainsFunc(services[:i], func(earlier infrav1.ServiceSpec) bool { return earlier.Port() == port }):
			errs = append(errs, field.Invalid(servicesPath, port, "two services have the same listenPort: give each its own"))
		}
	}
	return errs
}

// checkClusterUpdate lets the names of existing resources be corrected until they are in use.
func checkClusterUpdate(_ context.Context, before, after *infrav1.HetznerCluster) (errs field.ErrorList) {
	const inUse = "cannot change once it is in use: create a new cluster"
	errs = slices.Concat(networkspec.CheckUpdate(before, after), checkRegionUpdate(before, after), checkZoneUpdate(before, after))
	record := record.Of(before)
	if ownerID, ok := ownerid.Parse(after.Annotations[infrav1.OwnerIDAnnotation]); ok && record.TokenDigest != "" && ownerID != record.OwnerID {
		errs = append(errs, field.Forbidden(ownerIDPath, "the cluster has resources under the ID "+record.OwnerID+": keep that"))
	}
	if before.Status.Network.ID != 0 && before.Spec.HCloudNetwork.Name != after.Spec.HCloudNetwork.Name {
		errs = append(errs, field.Forbidden(specPath.Child("hcloudNetwork", "name"), inUse))
	}
	if before.Status.ControlPlaneLoadBalancer != nil && before.Spec.ControlPlaneLoadBalancer.Name != after.Spec.ControlPlaneLoadBalancer.Name {
		errs = append(errs, field.Forbidden(specPath.Child("controlPlaneLoadBalancer", "name"), inUse))
	}
	// The Cluster has copied the endpoint, and every kubeconfig and kubelet has it from there.
	if before.Status.Initialization.Done() && after.Spec.ControlPlaneLoadBalancer.Enabled && before.Spec.APIPort() != after.Spec.APIPort() {
		errs = append(errs, field.Forbidden(specPath.Child("controlPlaneEndpoint", "port"), inUse))
	}
	return errs
}
