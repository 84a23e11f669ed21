package controller

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	configKind  = "KubeadmConfig"
	machineKind = "Machine"
	poolKind    = "MachinePool"
)

// owner is what matters about the Machine or MachinePool that a config is for.
type owner struct {
	ownerFacts
	machine *clusterv1.Machine // nil for a pool
}

// ownerFacts is what a watch compares, for which its fields must be exported.
type ownerFacts struct {
	Kind, Name  string
	ClusterName string
	ConfigName  string // empty if the owner uses another kind of config
	Version     string
	// DataSecretName is set once Cluster API has copied it from the config. Unlike the config's status it survives a move.
	DataSecretName string
	ControlPlane   bool
	Deleting       bool
	// HasServer means that the data has been used.
	HasServer bool
	// StartedAt is when a Machine's server started, in Unix seconds, or zero.
	StartedAt int64
	// Joined means that every machine has a Node.
	Joined bool
}

func (o ownerFacts) isPool() bool { return o.Kind == poolKind }

func configName(bootstrap clusterv1.Bootstrap) string {
	if ref := bootstrap.ConfigRef; ref.Kind == configKind && ref.APIGroup == bootstrapv1.GroupVersion.Group {
		return ref.Name
	}
	return ""
}

func describeOwner(object client.Object) owner {
	var o owner
	var spec *clusterv1.MachineSpec
	switch typed := object.(type) {
	case *clusterv1.Machine:
		spec = &typed.Spec
		o.Kind, o.ClusterName, o.machine = machineKind, spec.ClusterName, typed
		o.ControlPlane = util.IsControlPlaneMachine(typed)
		o.Joined = typed.Status.NodeRef.IsDefined()
		o.HasServer = o.Joined || spec.ProviderID != ""
		if ready := conditions.Get(typed, clusterv1.MachineInfrastructureReadyCondition); ready != nil && ready.Status == metav1.ConditionTrue {
			o.StartedAt = ready.LastTransitionTime.Unix()
		}
	case *clusterv1.MachinePool:
		spec = &typed.Spec.Template.Spec
		o.Kind, o.ClusterName = poolKind, typed.Spec.ClusterName
		o.Joined = len(typed.Status.NodeRefs) == int(ptr.Deref(typed.Spec.Replicas, 1))
	default:
		return o
	}
	o.Name, o.Deleting = object.GetName(), !object.GetDeletionTimestamp().IsZero()
	o.ConfigName, o.Version = configName(spec.Bootstrap), spec.Version
	o.DataSecretName = ptr.Deref(spec.Bootstrap.DataSecretName, "")
	if o.isPool() && o.DataSecretName != o.ConfigName {
		o.DataSecretName = "" // the data of the config that the pool used before
	}
	return o
}

// ownerOf returns the owner that Cluster API has put on config, or nil.
func ownerOf(ctx context.Context, reader client.Reader, config *bootstrapv1.KubeadmConfig) (*owner, error) {
	for _, ref := range config.OwnerReferences {
		var object client.Object
		switch {
		case !strings.HasPrefix(ref.APIVersion, clusterv1.GroupVersion.Group+"/"):
			continue
		case ref.Kind == machineKind:
			object = &clusterv1.Machine{}
		case ref.Kind == poolKind && feature.Gates.Enabled(feature.MachinePool):
			object = &clusterv1.MachinePool{}
		default:
			continue
		}
		err := reader.Get(ctx, client.ObjectKey{Namespace: config.Namespace, Name: ref.Name}, object, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		// Another object with the name is not the owner; Cluster API corrects the reference. Nor is a pool that has
		// changed to another config, so this one's token may expire.
		if found := describeOwner(object); err == nil && object.GetUID() == ref.UID && found.ConfigName == config.Name {
			return &found, nil
		}
	}
	return nil, nil
}

// listOwners returns the cached Machines and MachinePools that the options select.
func listOwners(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]owner, error) {
	kinds := []client.ObjectList{&clusterv1.MachineList{}}
	if feature.Gates.Enabled(feature.MachinePool) {
		kinds = append(kinds, &clusterv1.MachinePoolList{})
	}
	var owners []owner
	for _, kind := range kinds {
		objects, err := reconcile.List[client.Object](ctx, reader, kind, append(options, client.UnsafeDisableDeepCopy)...)
		if err != nil {
			return nil, fmt.Errorf("listing Machines and MachinePools: %w", err)
		}
		for _, object := range objects {
			owners = append(owners, describeOwner(object))
		}
	}
	return owners, nil
}

func controlPlaneInitialized(cluster *clusterv1.Cluster) bool {
	return conditions.IsTrue(cluster, clusterv1.ClusterControlPlaneInitializedCondition)
}
