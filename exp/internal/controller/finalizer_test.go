package controller_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// stallDeletion sends a request to delete obj, and returns once the API server has read the object. An admission
// webhook keeps the request there until finish is called, which waits for its end.
func (w *world) stallDeletion(obj client.Object) (finish func()) {
	w.Helper()
	var active atomic.Bool
	stalled, proceed := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() {
		close(stalled)
		select {
		case <-proceed:
		case <-w.Context().Done():
		}
	})
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(w, json.NewDecoder(in.Body).Decode(&review)) {
			return
		}
		if active.Store(true); !*review.Request.DryRun {
			stall()
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		out.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(out).Encode(review) // The API server may have given up, and then ignores the webhook.
	}))
	w.Cleanup(server.Close)

	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "stall-" + w.namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "stall.example.com", AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
			SideEffects: new(registrationv1.SideEffectClassNone), FailurePolicy: new(registrationv1.Ignore),
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.namespace}},
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Delete},
				Rule:       registrationv1.Rule{APIGroups: []string{meshv1.GroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
		}},
	}
	w.Create(configuration)
	doomed, _ := obj.DeepCopyObject().(client.Object)
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.Client.Delete(w.Context(), doomed, client.DryRunAll))
		assert.True(c, active.Load())
	})
	result := make(chan error, 1)
	go func() { result <- env.Client.Delete(w.Context(), doomed) }()
	<-stalled
	return func() {
		close(proceed)
		require.NoError(w, <-result)
		w.Delete(configuration)
	}
}

func TestADeletionThatOvertakesTheFirstReconcileLeaksNothing(t *testing.T) {
	for name, finalizers := range map[string]func([]string) []string{
		"with the webhook":    func(given []string) []string { return given },
		"without the webhook": func([]string) []string { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			h, a := w.runExternal()
			w.Create(h)
			w.awaitReady(h)
			w.stopManager()
			w.deleteTimeout = time.Hour
			u := w.newUser("alice")
			w.Create(u)
			w.Edit(u, func() { u.Finalizers = finalizers(u.Finalizers) })

			finish := w.stallDeletion(u)
			w.startManager()
			w.eventually(func(c *assert.CollectT) {
				// The webhook's time limit may end the stall first.
				if err := w.Reread(u); !apierrors.IsNotFound(err) {
					assert.Positive(c, u.Status.ObservedGeneration)
				}
			})
			finish()
			w.AwaitGone(u)
			assert.Nil(t, a.user("alice"))
		})
	}
}

func TestObjectsThatMissedTheWebhookOnlyStartLater(t *testing.T) {
	w := newWorld(t)
	w.stopManager()
	w.deleteTimeout = time.Hour
	h, a := w.runExternal()
	alice, bob, mesh := w.newUser("alice"), w.newUser("bob"), w.newMesh("mesh")
	w.Create(h, alice, bob, mesh)
	assert.Equal(t, []string{meshv1.CreationFinalizer}, mesh.Finalizers)
	for _, obj := range []client.Object{h, bob} {
		w.Edit(obj, func() { obj.SetFinalizers(nil) })
	}
	w.Delete(mesh)
	w.startManager()
	w.AwaitGone(mesh)

	t.Log("nothing is made in a server whose Headscale could still vanish")
	w.awaitUnready(h, reconcile.WaitingForFinalizerReason)
	w.awaitUnready(alice, reconcile.WaitingForFinalizerReason)
	w.awaitUnready(bob, reconcile.WaitingForFinalizerReason)
	assert.Nil(t, a.user("alice"))

	w.Advance(w.deleteTimeout)
	w.awaitReady(h, alice, bob)
	assert.Equal(t, []string{meshv1.Finalizer}, bob.Finalizers)
	assert.NotContains(t, bob.Annotations, reconcile.FinalizerAddedAnnotation)

	t.Log("a finalizer that a re-apply has stripped is back at once")
	w.Edit(bob, func() { bob.Finalizers = nil })
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, w.Reread(bob))
		assert.Equal(c, []string{meshv1.Finalizer}, bob.Finalizers)
	})
}
