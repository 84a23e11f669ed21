// Package gitops applies manifests over and over with kubectl, as a GitOps tool does, and checks that
// nothing comes of it.
package gitops

import (
	"context"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/yaml"
)

// Kubectl runs kubectl and returns its standard output, also if it fails.
type Kubectl func(ctx context.Context, stdin []byte, args ...string) ([]byte, error)

// Mode is a way to apply.
type Mode []string

// The server-side mode does not force, so a conflict fails. Its field manager is not kubectl's own, which
// the API server lets take over from the client-side mode.
var (
	ClientSide = Mode{"--server-side=false"}
	ServerSide = Mode{"--server-side", "--field-manager=gitops"}
)

// Repository holds manifests, and sends them in another order each time.
type Repository struct {
	kubectl Kubectl
	objects []unstructured.Unstructured
	random  *rand.Rand
}

// New returns a repository of objects that name their namespace.
func New(kubectl Kubectl, objects []unstructured.Unstructured) *Repository {
	return &Repository{kubectl: kubectl, objects: slices.Clone(objects), random: rand.New(rand.NewPCG(1, 2))}
}

// Apply sends all objects once.
func (r *Repository) Apply(t *testing.T, mode Mode) {
	t.Helper()
	r.run(t, "apply", mode...)
}

// CheckReapply applies in both modes by turns, starting with the other one than that of the first apply.
// No apply may be refused, show a diff beforehand or change an object.
func (r *Repository) CheckReapply(t *testing.T, first Mode) {
	t.Helper()
	modes := []Mode{ClientSide, ServerSide}
	if slices.Equal(first, ClientSide) {
		slices.Reverse(modes)
	}
	before := r.stored(t)
	for _, mode := range modes {
		r.Apply(t, mode)
	}
	for _, mode := range modes {
		r.run(t, "diff", mode...)
		r.Apply(t, mode)
	}
	// A change that was undone still shows, in the generation.
	after := r.stored(t)
	for name, object := range before {
		assert.Equal(t, object, after[name], name)
	}
}

// stored returns the objects as YAML by kind and name, without what may change though they do not.
func (r *Repository) stored(t *testing.T) map[string]string {
	t.Helper()
	var list unstructured.UnstructuredList
	require.NoError(t, list.UnmarshalJSON(r.run(t, "get", "--output=json")))
	require.Len(t, list.Items, len(r.objects))
	stored := map[string]string{}
	for _, object := range list.Items {
		annotations := object.GetAnnotations()
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		text, err := yaml.Marshal(struct {
			UID                 types.UID
			Generation          int64
			Labels, Annotations map[string]string `json:",omitempty"`
			Spec                any
		}{object.GetUID(), object.GetGeneration(), object.GetLabels(), annotations, object.Object["spec"]})
		require.NoError(t, err)
		stored[object.GetKind()+" "+object.GetName()] = string(text)
	}
	return stored
}

func (r *Repository) run(t *testing.T, verb string, flags ...string) []byte {
	t.Helper()
	r.random.Shuffle(len(r.objects), reflect.Swapper(r.objects))
	manifest, err := utilyaml.FromUnstructured(r.objects)
	require.NoError(t, err)
	out, err := r.kubectl(t.Context(), manifest, append([]string{verb, "--filename=-"}, flags...)...)
	require.NoError(t, err, "kubectl %s %v:\n%s", verb, flags, out)
	return out
}
