package host

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

const machineKind = "HetznerBareMetalMachine"

// visit is what one pass has observed.
type visit struct {
	*Reconciler

	// host is the pass's object. Only its status is changed, which the end of the pass saves.
	host *infrav1.HetznerBareMetalHost
	// saved is the host as the API server last returned it.
	saved *infrav1.HetznerBareMetalHost
	// record is the working copy. What a handler puts there is saved after it returns, so a handler notes
	// an intent in one pass and carries it out in the next.
	record infrav1.HostRecord
	// edits are changes to the host's metadata and spec that are saved along with the record.
	edits []func(*infrav1.HetznerBareMetalHost)

	// missed says that this pass has counted a miss.
	missed bool
	// proven says that this pass has logged in to the claim's own system, or to its rescue system.
	proven bool
	// waiting is what has kept this pass's handler from going on.
	waiting error

	// Any of these may be nil.
	machine *infrav1.HetznerBareMetalMachine
	owner   *clusterv1.Machine
	cluster *clusterv1.Cluster
	infra   *infrav1.HetznerCluster
}

func (r *Reconciler) open(ctx context.Context, host *infrav1.HetznerBareMetalHost) (v *visit, err error) {
	v = &visit{Reconciler: r, host: host, saved: reconcile.Copy(host)}
	v.record, _ = host.Record() // step reports a damaged one.
	clusterName := ""
	if v.record.Claim != nil {
		clusterName = v.record.Claim.Cluster
	}
	if name := host.Consumer(); name != "" {
		if v.machine, err = reconcile.Get(ctx, r.APIReader, host.Namespace, name, &infrav1.HetznerBareMetalMachine{}); err != nil {
			return nil, err
		}
	}
	if v.machine != nil {
		clusterName = lookup.ClusterName(v.machine)
		if v.owner, err = lookup.Machine(ctx, r.Client, v.machine); err != nil {
			return nil, err
		}
	}
	if clusterName != "" {
		if v.cluster, err = reconcile.Get(ctx, r.Client, host.Namespace, clusterName, &clusterv1.Cluster{}); err != nil {
			return nil, err
		}
	}
	v.infra, err = lookup.HetznerCluster(ctx, r.Client, v.cluster)
	return v, err
}

func (v *visit) now() *metav1.Time { return new(metav1.NewTime(v.Clock.Now()).Rfc3339Copy()) }

func (v *visit) hasAnnotation(key string) bool {
	_, has := v.host.Annotations[key]
	return has
}

// consumeAnnotation removes a request that has been served, unless it has been renewed meanwhile.
func (v *visit) consumeAnnotation(key, served string) {
	v.edits = append(v.edits, func(host *infrav1.HetznerBareMetalHost) {
		if host.Annotations[key] == served {
			delete(host.Annotations, key)
		}
	})
}

// save writes the record and all that follows from it. It thereby puts back what a re-apply has stripped,
// and writes nothing if all is in place.
func (v *visit) save(ctx context.Context) error {
	before, _ := v.saved.Record()
	v.record.Revision = before.Revision
	if !equality.Semantic.DeepEqual(before, v.record) {
		v.record.Revision, v.record.UID = v.record.Revision+1, cmp.Or(v.record.UID, v.host.UID)
	}
	encoded, err := json.Marshal(v.record)
	if err != nil {
		return fmt.Errorf("encoding the record: %w", err)
	}
	// A person's edit must not cost the note that a reset was sent, so a conflict is retried for as long
	// as the record itself is the one that this pass started from.
	for range 3 {
		next := reconcile.Copy(v.saved)
		err = reconcile.Patch(ctx, v.Client, next, func(host *infrav1.HetznerBareMetalHost) { v.imprint(host, string(encoded)) })
		if err == nil {
			v.saved, v.edits, v.host.Status.Record = next, nil, *v.record.DeepCopy()
			return nil
		}
		latest, readErr := reconcile.Get(ctx, v.APIReader, v.host.Namespace, v.host.Name, &infrav1.HetznerBareMetalHost{})
		if readErr != nil || latest == nil || latest.UID != v.saved.UID || latest.Consumer() != v.saved.Consumer() {
			return err
		}
		if record, _ := latest.Record(); record.Revision != before.Revision {
			return err
		}
		v.saved = latest
	}
	return err
}

func (v *visit) imprint(host *infrav1.HetznerBareMetalHost, record string) {
	metav1.SetMetaDataAnnotation(&host.ObjectMeta, infrav1.RecordAnnotation, record)
	for _, edit := range v.edits {
		edit(host)
	}
	v.setBlockMove(host)
	// CAPH made the machine the host's owner, by which a cascading deletion would take the host along.
	host.OwnerReferences = slices.DeleteFunc(host.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == machineKind })
	claim := v.record.Claim
	switch {
	case claim == nil && host.Spec.ConsumerRef == nil:
		removeFinalizers(host)
	case claim != nil && host.DeletionTimestamp.IsZero():
		controllerutil.AddFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
		controllerutil.RemoveFinalizer(host, infrav1.OldHetznerBareMetalHostFinalizer)
	}
	if claim == nil || v.wiping() {
		return
	}
	if ref := host.Spec.ConsumerRef; ref == nil || ref.Name != claim.Machine || (ref.UID != "" && !claim.Untouched) {
		host.Spec.ConsumerRef = consumerRef(host, claim.Machine)
	}
	if claim.Cluster != "" {
		metav1.SetMetaDataLabel(&host.ObjectMeta, clusterv1.ClusterNameLabel, claim.Cluster)
	}
}

func consumerRef(host *infrav1.HetznerBareMetalHost, machine string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: infrav1.GroupVersion.String(), Kind: machineKind, Namespace: host.Namespace, Name: machine}
}

func (v *visit) wiping() bool {
	return v.record.State == infrav1.HostRescuingToWipe || v.record.State == infrav1.HostWiping
}

func removeFinalizers(host *infrav1.HetznerBareMetalHost) {
	controllerutil.RemoveFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
	controllerutil.RemoveFinalizer(host, infrav1.OldHetznerBareMetalHostFinalizer)
}

// dropConsumer lets the machine go.
func (v *visit) dropConsumer() {
	v.edits = append(v.edits, func(host *infrav1.HetznerBareMetalHost) {
		host.Spec.ConsumerRef, host.Spec.CAPHStatus = nil, nil
		delete(host.Labels, clusterv1.ClusterNameLabel)
		delete(host.Annotations, infrav1.RebootAnnotation)
		delete(host.Annotations, infrav1.ReleaseAnnotation)
	})
}

// confirm is the last look before a disk is written. Seconds have passed since the pass began, in which
// a person may have changed the hints, or deleted or paused something.
func (v *visit) confirm(ctx context.Context) error {
	if err := v.checkRivals(ctx); err != nil {
		return err
	}
	changed := reconcile.Waitf(string(v.record.State), "the host or its machine has just changed").RetryAfter(v.Poll)
	host, err := reconcile.Get(ctx, v.APIReader, v.host.Namespace, v.host.Name, &infrav1.HetznerBareMetalHost{})
	if err != nil {
		return err
	}
	if host == nil || host.ResourceVersion != v.saved.ResourceVersion || host.Generation != v.host.Generation ||
		host.Annotations[infrav1.WipeDiskAnnotation] != v.host.Annotations[infrav1.WipeDiskAnnotation] {
		return changed
	}
	if v.machine == nil {
		return nil
	}
	machine, err := reconcile.Get(ctx, v.APIReader, v.machine.Namespace, v.machine.Name, &infrav1.HetznerBareMetalMachine{})
	if err != nil {
		return err
	}
	if machine == nil || machine.Generation != v.machine.Generation {
		return changed
	}
	return nil
}
