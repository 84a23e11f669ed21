// Package record saves what the provider must remember about a cluster or a machine, before it acts on it.
package record

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// CreationFinalizer holds an object until its record and the finalizer of its kind are saved.
const CreationFinalizer reconcile.CreationFinalizer = infrav1.CreationFinalizer

// Object is an object that has a record.
type Object interface {
	client.Object
	StatusRecord() *infrav1.Record
}

// Of returns an object's record: the annotation's, or status's if that was stripped or mangled.
func Of(obj Object) infrav1.Record {
	var record infrav1.Record
	if json.Unmarshal([]byte(obj.GetAnnotations()[infrav1.RecordAnnotation]), &record) != nil {
		return *obj.StatusRecord().DeepCopy()
	}
	return record
}

// Store keeps an object's record and finalizer during one reconcile. Each write is saved before it returns,
// so that an intent is on record before it is carried out.
type Store struct {
	infrav1.Record

	client    client.Client
	finalizer string
	obj       Object
}

// NewStore returns the store of an object.
func NewStore(c client.Client, obj Object, finalizer string) *Store {
	return &Store{Record: Of(obj), client: c, finalizer: finalizer, obj: obj}
}

// Write saves the record as edit leaves it, along with the finalizer. It also puts back what a re-apply
// has stripped, and writes nothing if all is in place.
func (s *Store) Write(ctx context.Context, edit func(*infrav1.Record)) error {
	record := s.DeepCopy()
	edit(record)
	encoded, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("encoding the record: %w", err)
	}
	err = reconcile.Patch(ctx, s.client, s.obj, func(obj Object) {
		marks := map[string]string{infrav1.RecordAnnotation: string(encoded)}
		if _, isCluster := obj.(*infrav1.HetznerCluster); isCluster {
			marks[infrav1.OwnerIDAnnotation] = record.OwnerID
		}
		annotations.AddAnnotations(obj, marks)
		if obj.GetDeletionTimestamp().IsZero() {
			controllerutil.AddFinalizer(obj, s.finalizer)
			controllerutil.RemoveFinalizer(obj, infrav1.OldFinalizer(s.finalizer))
			CreationFinalizer.Remove(obj)
		}
	})
	if err != nil {
		return err
	}
	s.Record = *record
	*s.obj.StatusRecord() = *record.DeepCopy()
	return nil
}

// Release removes the finalizer.
func (s *Store) Release(ctx context.Context) error {
	return reconcile.Patch(ctx, s.client, s.obj, func(obj Object) {
		CreationFinalizer.Remove(obj)
		controllerutil.RemoveFinalizer(obj, s.finalizer)
		controllerutil.RemoveFinalizer(obj, infrav1.OldFinalizer(s.finalizer))
	})
}

// Added returns the values of the additions of one kind.
func (s *Store) Added(kind infrav1.AdditionKind) []string {
	var values []string
	for _, addition := range s.Additions {
		if addition.Kind == kind {
			values = append(values, addition.Value)
		}
	}
	return values
}

// Has reports whether an addition is on record.
func (s *Store) Has(kind infrav1.AdditionKind, value string) bool {
	return slices.Contains(s.Additions, infrav1.Addition{Kind: kind, Value: value})
}

// Add puts additions on record. Call it before making them.
func (s *Store) Add(ctx context.Context, kind infrav1.AdditionKind, values ...string) error {
	return s.Keep(ctx, kind, append(s.Added(kind), values...))
}

// Keep makes values the only additions of their kind. Call it once the others are seen gone.
func (s *Store) Keep(ctx context.Context, kind infrav1.AdditionKind, values []string) error {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	if slices.Equal(values, s.Added(kind)) {
		return nil
	}
	return s.Write(ctx, func(record *infrav1.Record) {
		record.Additions = slices.DeleteFunc(record.Additions, func(a infrav1.Addition) bool { return a.Kind == kind })
		for _, value := range values {
			record.Additions = append(record.Additions, infrav1.Addition{Kind: kind, Value: value})
		}
	})
}
