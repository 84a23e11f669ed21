// Package record saves what the provider must remember about a cluster or a machine, before it acts on it.
package record

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/migration"
	"github.com/werft-capi/werft/internal/reconcile"
)

// CreationFinalizer keeps an object until its record and the finalizer of its kind are saved.
const CreationFinalizer reconcile.CreationFinalizer = infrav1.CreationFinalizer

// Object is an object that has a record.
type Object interface {
	client.Object
	StatusRecord() *infrav1.Record
}

// Of returns a copy of an object's record: the annotation's, or status's if that was stripped or mangled.
func Of(obj Object) infrav1.Record {
	record, _ := read(obj)
	return record
}

// read is Of, and also returns the annotation if the record is from there.
func read(obj Object) (record infrav1.Record, encoded string) {
	encoded = obj.GetAnnotations()[infrav1.RecordAnnotation]
	if json.Unmarshal([]byte(encoded), &record) != nil {
		return normalized(obj.StatusRecord().DeepCopy()), ""
	}
	return normalized(&record), encoded
}

// normalized brings a record to the current format and makes each list a sorted set, so that records which mean
// the same are equal. It changes its argument.
func normalized(r *infrav1.Record) infrav1.Record {
	migration.Record(r)
	r.LabelKeys, r.PlaceholderKeys, r.Firewalls = set(r.LabelKeys), set(r.PlaceholderKeys), set(r.Firewalls)
	network, lb := &r.Network, &r.LoadBalancer
	network.Subnets = set(network.Subnets)
	network.Routes = slices.Compact(slices.SortedFunc(slices.Values(network.Routes), func(a, b infrav1.RouteRecord) int {
		return cmp.Or(cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Gateway, b.Gateway))
	}))
	if gateway := r.NATGateway; gateway != nil {
		gateway.PrimaryIPs = set(gateway.PrimaryIPs)
	}
	r.Zones.Servers = set(r.Zones.Servers)
	lb.ServicePorts, lb.IPTargets, lb.Attachments = set(lb.ServicePorts), set(lb.IPTargets), set(lb.Attachments)
	return *r
}

func set[T cmp.Ordered](values []T) []T { return slices.Compact(slices.Sorted(slices.Values(values))) }

// Store keeps an object's record and finalizer during one reconcile. Each write is saved before it returns,
// so that an intent is on record before it is carried out.
type Store struct {
	// Record is for reading. Write, Update and Stage change it.
	infrav1.Record

	client    client.Client
	finalizer string
	obj       Object
	// encoded is the annotation that holds Record, in whichever format, or empty if there is none.
	encoded string
}

// NewStore returns the store of an object.
func NewStore(c client.Client, obj Object, finalizer string) *Store {
	s := &Store{client: c, finalizer: finalizer, obj: obj}
	s.Record, s.encoded = read(obj)
	return s
}

// NewMemoryStore returns the store of an object that no API server holds. Its changes last as long as it does.
func NewMemoryStore(obj Object) *Store { return NewStore(nil, obj, "") }

// Write saves the record as edit leaves it, along with the finalizer. It also puts back what a re-apply has
// stripped, and writes nothing if all is in place. A copy in an old format stays so until the record changes.
func (s *Store) Write(ctx context.Context, edit func(*infrav1.Record)) error {
	if s.client == nil {
		s.Stage(edit)
		return nil
	}
	record, changed := s.edited(edit)
	encoded := s.encoded
	if changed || encoded == "" {
		text, err := json.Marshal(record)
		if err != nil {
			return fmt.Errorf("encoding the record: %w", err)
		}
		encoded = string(text)
	}
	err := reconcile.Patch(ctx, s.client, s.obj, func(obj Object) {
		wanted := map[string]string{infrav1.RecordAnnotation: encoded}
		if _, isCluster := obj.(*infrav1.HetznerCluster); isCluster {
			wanted[infrav1.OwnerIDAnnotation] = record.OwnerID
		}
		annotations.AddAnnotations(obj, wanted)
		if obj.GetDeletionTimestamp().IsZero() {
			controllerutil.AddFinalizer(obj, s.finalizer)
			controllerutil.RemoveFinalizer(obj, infrav1.OldFinalizer(s.finalizer))
			CreationFinalizer.Remove(obj)
		}
	})
	if err != nil {
		return err
	}
	s.Record, s.encoded = record, encoded
	if status := s.obj.StatusRecord(); !reconcile.Equal(normalized(status.DeepCopy()), record) {
		record.DeepCopyInto(status)
	}
	return nil
}

// Update is Write, but does nothing at all if edit changes nothing. Lists are sets, so edit may append what is
// there already. Add an entry before making what it names, and drop it once that is seen gone.
func (s *Store) Update(ctx context.Context, edit func(*infrav1.Record)) error {
	if _, changed := s.edited(edit); !changed {
		return nil
	}
	return s.Write(ctx, edit)
}

// Stage changes the record without saving it, so that the next Write saves that too.
func (s *Store) Stage(edit func(*infrav1.Record)) {
	if record, changed := s.edited(edit); changed {
		s.Record, s.encoded = record, ""
	}
}

func (s *Store) edited(edit func(*infrav1.Record)) (record infrav1.Record, changed bool) {
	record = *s.DeepCopy()
	edit(&record)
	record = normalized(&record)
	return record, !reconcile.Equal(record, s.Record)
}

// Release removes the finalizer.
func (s *Store) Release(ctx context.Context) error {
	return reconcile.Patch(ctx, s.client, s.obj, func(obj Object) {
		CreationFinalizer.Remove(obj)
		controllerutil.RemoveFinalizer(obj, s.finalizer)
		controllerutil.RemoveFinalizer(obj, infrav1.OldFinalizer(s.finalizer))
	})
}
