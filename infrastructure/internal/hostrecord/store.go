// Package hostrecord keeps the record of a HetznerBareMetalHost: its state, its claim and what is known of its server.
package hostrecord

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
	"github.com/werft-capi/werft/internal/reconcile"
)

// MachineKind is the kind that claims hosts.
const MachineKind = "HetznerBareMetalMachine"

// Store is the working copy of a host's record during one reconcile. It is saved after the state's handler has
// returned, so a handler notes an intent in one reconcile and carries it out in the next.
type Store struct {
	infrav1.HostRecord

	runner reconcile.Runner
	host   *infrav1.HetznerBareMetalHost
	// edits are changes to the host's metadata and spec that are saved along with the record.
	edits []func(*infrav1.HetznerBareMetalHost)
}

// NewStore returns the store of a host. A damaged record reads as empty.
func NewStore(runner reconcile.Runner, host *infrav1.HetznerBareMetalHost) *Store {
	record, _ := host.Record()
	return &Store{HostRecord: record, runner: runner, host: host}
}

// Edit has the next Save change the host's metadata or spec. edit may be called more than once.
func (s *Store) Edit(edit func(*infrav1.HetznerBareMetalHost)) { s.edits = append(s.edits, edit) }

// ConsumeAnnotation has the next Save remove a request that was served, unless it has another value by then.
func (s *Store) ConsumeAnnotation(key, served string) {
	s.Edit(func(host *infrav1.HetznerBareMetalHost) {
		if host.Annotations[key] == served {
			delete(host.Annotations, key)
		}
	})
}

// Enter changes the state, and drops what belongs to the old one.
func (s *Store) Enter(state infrav1.HostState) {
	s.State, s.Since, s.Misses = state, nil, nil
	if state == infrav1.HostAvailable {
		s.Claim = nil
	} else {
		s.Claim.Reboot = nil
	}
}

// Moved reports whether another object wrote the record, and the server has not been checked since.
func (s *Store) Moved() bool { return s.UID != "" && s.UID != s.host.UID }

// Save writes the record and all that follows from it, and copies it to the host's status. It thereby puts back
// what a re-apply has stripped, and writes nothing if all is in place.
func (s *Store) Save(ctx context.Context) error {
	before, _ := s.host.Record()
	s.Revision = before.Revision
	if !equality.Semantic.DeepEqual(before, s.HostRecord) {
		s.Revision, s.UID = s.Revision+1, cmp.Or(s.UID, s.host.UID)
	}
	encoded, err := json.Marshal(s.HostRecord)
	if err != nil {
		return fmt.Errorf("encoding the record: %w", err)
	}
	// A person's edit must not cost the note that a reset was sent, so the patch is retried on the latest
	// version for as long as that has the record which this reconcile started from. s.host then keeps its old
	// version and generation, since nothing has acted on that edit.
	const attempts = 3
	target := s.host
	for range attempts {
		err = reconcile.Patch(ctx, s.runner.Client, target, func(host *infrav1.HetznerBareMetalHost) { s.applyTo(host, string(encoded)) })
		if err == nil {
			s.edits, s.host.Status.Record = nil, *s.DeepCopy()
			return nil
		}
		target, _ = reconcile.Get(ctx, s.runner.APIReader, s.host.Namespace, s.host.Name, &infrav1.HetznerBareMetalHost{})
		if target == nil || target.UID != s.host.UID || target.Consumer() != s.host.Consumer() {
			return err
		}
		if record, _ := target.Record(); record.Revision != before.Revision {
			return err
		}
	}
	return err
}

func (s *Store) applyTo(host *infrav1.HetznerBareMetalHost, record string) {
	metav1.SetMetaDataAnnotation(&host.ObjectMeta, infrav1.RecordAnnotation, record)
	for _, edit := range s.edits {
		edit(host)
	}
	// With a machine as its owner, as CAPH left it, a cascading deletion would take the host along.
	host.OwnerReferences = slices.DeleteFunc(host.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == MachineKind })
	switch {
	case s.Claim == nil && host.Spec.ConsumerRef == nil:
		RemoveFinalizers(host)
	case s.Claim != nil && host.DeletionTimestamp.IsZero():
		controllerutil.AddFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
		controllerutil.RemoveFinalizer(host, infrav1.OldHetznerBareMetalHostFinalizer)
	}
	if s.Claim == nil || s.Wiping() {
		return
	}
	if ref := host.Spec.ConsumerRef; ref == nil || ref.Name != s.Claim.Machine || (ref.UID != "" && !s.Claim.Untouched) {
		host.Spec.ConsumerRef = ConsumerRef(host, s.Claim.Machine)
	}
	if s.Claim.Cluster != "" {
		metav1.SetMetaDataLabel(&host.ObjectMeta, clusterv1.ClusterNameLabel, s.Claim.Cluster)
	}
}

// ConsumerRef returns the reference to a machine in the host's namespace.
func ConsumerRef(host *infrav1.HetznerBareMetalHost, machine string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: infrav1.GroupVersion.String(), Kind: MachineKind, Namespace: host.Namespace, Name: machine}
}

// RemoveFinalizers takes the provider's finalizers off a host.
func RemoveFinalizers(host *infrav1.HetznerBareMetalHost) {
	controllerutil.RemoveFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
	controllerutil.RemoveFinalizer(host, infrav1.OldHetznerBareMetalHostFinalizer)
}
