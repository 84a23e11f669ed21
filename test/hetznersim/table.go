package hetznersim

import (
	"cmp"
	"maps"
	"slices"
)

type resource interface {
	comparable
	meta() *Meta
}

func (m *Meta) meta() *Meta { return m }

func (m *Meta) clone() Meta {
	c := *m
	c.Labels = nil
	if len(m.Labels) > 0 {
		c.Labels = maps.Clone(m.Labels)
	}
	return c
}

// table holds the resources of one kind in order of ID.
type table[T resource] []T

func (t table[T]) index(id int64) (int, bool) {
	return slices.BinarySearchFunc(t, id, func(r T, id int64) int { return cmp.Compare(r.meta().ID, id) })
}

// get returns nil if there is no such resource.
func (t table[T]) get(id int64) (found T) {
	if i, ok := t.index(id); ok {
		return t[i]
	}
	return found
}

// named returns nil if there is no such resource.
func (t table[T]) named(name string) (found T) {
	if i := slices.IndexFunc(t, func(r T) bool { return r.meta().Name == name }); i >= 0 {
		return t[i]
	}
	return found
}

func (t *table[T]) add(r T) {
	i, _ := t.index(r.meta().ID)
	*t = slices.Insert(*t, i, r)
}

func (t *table[T]) remove(id int64) {
	if i, ok := t.index(id); ok {
		*t = slices.Delete(*t, i, i+1)
	}
}

// withID, withoutID and hasID treat a sorted slice as a set.
func withID(ids []int64, id int64) []int64 {
	if i, found := slices.BinarySearch(ids, id); !found {
		return slices.Insert(ids, i, id)
	}
	return ids
}

func withoutID(ids []int64, id int64) []int64 {
	if i, found := slices.BinarySearch(ids, id); found {
		return slices.Delete(ids, i, i+1)
	}
	return ids
}

func hasID(ids []int64, id int64) bool {
	_, found := slices.BinarySearch(ids, id)
	return found
}

// convert never returns nil, so that an empty list is [] on the wire.
func convert[S ~[]A, A, B any](in S, f func(A) B) []B {
	out := make([]B, len(in))
	for i, a := range in {
		out[i] = f(a)
	}
	return out
}

// copied returns nil for an empty slice, so that equal states compare equal.
func copied[S ~[]A, A any](in S) S { return append(S(nil), in...) }

// copiedWith is copied for elements that need a deep copy.
func copiedWith[S ~[]A, A, B any](in S, f func(A) B) []B {
	if len(in) == 0 {
		return nil
	}
	return convert(in, f)
}

func where[S ~[]A, A any](in S, keep func(A) bool) S {
	var out S
	for _, a := range in {
		if keep(a) {
			out = append(out, a)
		}
	}
	return out
}

// orNull is nil for the zero value, which the APIs send as null.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

// orEmpty makes a nil slice [] on the wire.
func orEmpty[T any](s []T) []T {
	if s == nil {
		return []T{}
	}
	return s
}

func idsOf[T resource](t table[T]) []int64 {
	return copiedWith(t, func(r T) int64 { return r.meta().ID })
}

func hasDuplicates[T comparable](s []T) bool {
	for i, v := range s {
		if slices.Contains(s[:i], v) {
			return true
		}
	}
	return false
}
