package controller

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// ownerFacts is comparable, so that a watch can tell whether anything changed.
type ownerFacts struct {
	kind, name  string
	clusterName string
	configName  string // empty if the owner uses another kind of config
	version     string
	// dataSecretName is set once the data has been handed on. Unlike the
	// config's status it survives a move.
	dataSecretName string
	controlPlane   bool
	deleting       bool
	// hasServer means that the data has been used.
	hasServer bool
	// startedAt is when a Machine's server started, in Unix seconds, or zero.
	startedAt int64
	// joined means that every machine has a Node.
	joined bool
}

func (o ownerFacts) isPool() bool { return o.kind == poolKind }

func (o ownerFacts) started() time.Time { return time.Unix(o.startedAt, 0) }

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
		o.kind, o.clusterName, o.machine = machineKind, spec.ClusterName, typed
		o.controlPlane = util.IsControlPlaneMachine(typed)
		o.joined = typed.Status.NodeRef.IsDefined()
		o.hasServer = o.joined || spec.ProviderID != ""
		if ready := conditions.Get(typed, clusterv1.MachineInfrastructureReadyCondition); ready != nil && ready.Status == metav1.ConditionTrue {
			o.startedAt = ready.LastTransitionTime.Unix()
		}
	case *clusterv1.MachinePool:
		spec = &typed.Spec.Template.Spec
		o.kind, o.clusterName = poolKind, typed.Spec.ClusterName
		o.joined = len(typed.Status.NodeRefs) == int(ptr.Deref(typed.Spec.Replicas, 1))
	default:
		return o
	}
	o.name, o.deleting = object.GetName(), !object.GetDeletionTimestamp().IsZero()
	o.configName, o.version = configName(spec.Bootstrap), spec.Version
	o.dataSecretName = ptr.Deref(spec.Bootstrap.DataSecretName, "")
	if o.isPool() && o.dataSecretName != o.configName {
		o.dataSecretName = "" // the data of the config that the pool used before
	}
	return o
}

// ownerOf finds the owner that Cluster API has put on config.
func ownerOf(ctx context.Context, reader client.Reader, config *bootstrapv1.KubeadmConfig) (owner, bool, error) {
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
			return owner{}, false, err
		}
		// A namesake is not the owner. Cluster API corrects the reference.
		if err == nil && object.GetUID() == ref.UID {
			found := describeOwner(object)
			if found.configName != config.Name {
				// A pool has moved on to another config, and this one's token may lapse.
				continue
			}
			return found, true, nil
		}
	}
	return owner{}, false, nil
}

func initialised(cluster *clusterv1.Cluster) bool {
	return conditions.IsTrue(cluster, clusterv1.ClusterControlPlaneInitializedCondition)
}
