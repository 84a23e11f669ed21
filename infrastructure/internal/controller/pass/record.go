package pass

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Recorded is an object that has a record.
type Recorded interface {
	client.Object
	StatusRecord() *infrav1.Record
}

// RecordOf returns an object's record: the annotation's, or status's if that was stripped or mangled.
func RecordOf(obj Recorded) infrav1.Record {
	var record infrav1.Record
	if json.Unmarshal([]byte(obj.GetAnnotations()[infrav1.RecordAnnotation]), &record) != nil {
		return *obj.StatusRecord().DeepCopy()
	}
	return record
}

// Book keeps an object's record and finalizer during one pass. Each write is saved before it returns,
// so that an intent is on record before it is carried out.
type Book struct {
	infrav1.Record

	client    client.Client
	finalizer string
	// obj is the pass's object. Only its version is touched, and its status, which the end of the pass saves.
	obj Recorded
	// saved is the object as the API server last returned it.
	saved Recorded
}

// OpenBook starts the book of an object.
func OpenBook(c client.Client, obj Recorded, finalizer string) *Book {
	return &Book{Record: RecordOf(obj), client: c, finalizer: finalizer, obj: obj, saved: Copy(obj)}
}

// Write saves the record as edit leaves it, along with the finalizer. It also puts back what a re-apply
// has stripped, and writes nothing if all is in place.
func (b *Book) Write(ctx context.Context, edit func(*infrav1.Record)) error {
	record := b.DeepCopy()
	edit(record)
	encoded, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("encoding the record: %w", err)
	}
	err = b.amend(ctx, func(obj Recorded) {
		marks := map[string]string{infrav1.RecordAnnotation: string(encoded)}
		if _, isCluster := obj.(*infrav1.HetznerCluster); isCluster {
			marks[infrav1.OwnerIDAnnotation] = record.OwnerID
		}
		annotations.AddAnnotations(obj, marks)
		if obj.GetDeletionTimestamp().IsZero() {
			controllerutil.AddFinalizer(obj, b.finalizer)
			controllerutil.RemoveFinalizer(obj, infrav1.OldFinalizer(b.finalizer))
			dropCreationFinalizer(obj)
		}
	})
	if err != nil {
		return err
	}
	b.Record = *record
	*b.obj.StatusRecord() = *record.DeepCopy()
	return nil
}

// Release removes the finalizer.
func (b *Book) Release(ctx context.Context) error {
	return b.amend(ctx, func(obj Recorded) {
		dropCreationFinalizer(obj)
		controllerutil.RemoveFinalizer(obj, b.finalizer)
		controllerutil.RemoveFinalizer(obj, infrav1.OldFinalizer(b.finalizer))
	})
}

func (b *Book) amend(ctx context.Context, edit func(Recorded)) error {
	next := Copy(b.saved)
	if err := Amend(ctx, b.client, next, edit); err != nil {
		return err
	}
	b.saved = next
	b.obj.SetResourceVersion(next.GetResourceVersion())
	return nil
}

// Added returns the values of the additions of one kind.
func (b *Book) Added(kind infrav1.AdditionKind) []string {
	var values []string
	for _, addition := range b.Additions {
		if addition.Kind == kind {
			values = append(values, addition.Value)
		}
	}
	return values
}

// Has reports whether an addition is on record.
func (b *Book) Has(kind infrav1.AdditionKind, value string) bool {
	return slices.Contains(b.Additions, infrav1.Addition{Kind: kind, Value: value})
}

// Add puts additions on record. Call it before making them.
func (b *Book) Add(ctx context.Context, kind infrav1.AdditionKind, values ...string) error {
	return b.Keep(ctx, kind, append(b.Added(kind), values...))
}

// Keep makes values the only additions of their kind. Call it once the others are seen gone.
func (b *Book) Keep(ctx context.Context, kind infrav1.AdditionKind, values []string) error {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	if slices.Equal(values, b.Added(kind)) {
		return nil
	}
	return b.Write(ctx, func(record *infrav1.Record) {
		record.Additions = slices.DeleteFunc(record.Additions, func(a infrav1.Addition) bool { return a.Kind == kind })
		for _, value := range values {
			record.Additions = append(record.Additions, infrav1.Addition{Kind: kind, Value: value})
		}
	})
}
