package frame

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// longestLag is how long a read waits for a watch to explain what it has missed.
const longestLag = 30 * time.Second

type subjectKey struct{}

// Wary wraps a client without a cache. A move can begin in the middle of a pass, and a read shows its deletions
// before a watch does. So within Steps, a read that misses an object waits until the watch has told why, and
// any read ends the pass with a hold once a move is known.
func (d *Departures) Wary(live client.Client) client.Client { return wary{Client: live, departures: d} }

type wary struct {
	client.Client
	departures *Departures
}

func (c wary) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	at := c.shelfOf(obj, key.Namespace)
	expected := c.departures.on(at)
	maps.DeleteFunc(expected, func(name string, _ types.UID) bool { return name != key.Name })
	err := c.Client.Get(ctx, key, obj, opts...)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil {
		tick(expected, obj)
	}
	if moving := c.explain(ctx, at, expected); moving != nil {
		return moving
	}
	return err
}

func (c wary) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := new(client.ListOptions).ApplyOptions(opts)
	at := c.shelfOf(list, options.Namespace)
	var expected map[string]types.UID
	if options.LabelSelector == nil && options.FieldSelector == nil && options.Limit == 0 {
		expected = c.departures.on(at)
	}
	if err := c.Client.List(ctx, list, opts...); err != nil {
		return err
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // Fails only if the function does.
		if obj, ok := item.(client.Object); ok {
			tick(expected, obj)
		}
		return nil
	})
	return c.explain(ctx, at, expected)
}

func (c wary) shelfOf(obj runtime.Object, namespace string) shelf {
	kind, _ := c.GroupVersionKindFor(obj) // The read fails in the same way.
	return shelf{strings.TrimSuffix(kind.Kind, "List"), namespace}
}

// tick takes an object that a read has found in its place off the list.
func tick(expected map[string]types.UID, found client.Object) {
	if expected[found.GetName()] == found.GetUID() && !movedAway(found) {
		delete(expected, found.GetName())
	}
}

func (c wary) explain(ctx context.Context, at shelf, missing map[string]types.UID) error {
	subject, inSteps := ctx.Value(subjectKey{}).(client.Object)
	if !inSteps {
		return nil
	}
	for name, uid := range missing {
		err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, longestLag, true, func(context.Context) (bool, error) {
			return c.departures.on(at)[name] != uid, nil
		})
		if err != nil {
			return fmt.Errorf("waiting for the watch to tell why %s %s is gone: %w", at.kind, name, err)
		}
	}
	if c.departures.include(subject) {
		return departing()
	}
	return nil
}
