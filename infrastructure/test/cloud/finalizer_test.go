package cloud_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// stallDeletion sends a request to delete obj, and returns once the API server has read the object. An admission
// webhook keeps the request there until finish is called, which waits for its end.
func (w *world) stallDeletion(obj client.Object) (finish func()) {
	t := w.t
	t.Helper()
	var active atomic.Bool
	stalled, proceed, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() {
		close(stalled)
		select {
		case <-proceed:
		case <-t.Context().Done():
		}
	})
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(t, json.NewDecoder(in.Body).Decode(&review)) {
			return
		}
		if active.Store(true); !*review.Request.DryRun {
			stall()
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		out.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(out).Encode(review) // The API server may have given up, and then ignores the webhook.
	}))
	t.Cleanup(server.Close)

	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "stall-" + obj.GetNamespace()},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "stall.example.com", AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
			SideEffects: new(registrationv1.SideEffectClassNone), FailurePolicy: new(registrationv1.Ignore),
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: obj.GetNamespace()}},
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Delete},
				Rule:       registrationv1.Rule{APIGroups: []string{infrav1.GroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
		}},
	}
	w.create(configuration)
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.Client.Delete(t.Context(), obj, client.DryRunAll))
		assert.True(c, active.Load())
	})
	go func() {
		defer close(done)
		w.delete(obj)
	}()
	<-stalled
	return func() {
		close(proceed)
		<-done
		w.delete(configuration)
	}
}

func TestDeletionThatOvertakesTheFirstReconcileLeaksNothing(t *testing.T) {
	t.Parallel()
	// Each case returns an object on which the manager has not begun to work, and what lets it begin.
	for name, prepare := range map[string]func(*world) (client.Object, func()){
		"cluster": func(w *world) (client.Object, func()) {
			f := w.newFleet(paused)
			return f.hetzner, f.unpause
		},
		"machine": func(w *world) (client.Object, func()) {
			m := w.newFleet(bare).add("worker", func(m *machine) { m.owner.Spec.Bootstrap.DataSecretName = new("late") })
			return m.hcloud, func() {
				w.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespaces[0], Name: "late"}, StringData: map[string]string{"value": bootstrapData}})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, eventDriven)
			empty := w.project()
			obj, begin := prepare(w)
			finish := w.stallDeletion(obj)
			begin()
			// The webhook's time limit may end the stall first.
			w.eventually(func(c *assert.CollectT) {
				assert.True(c, len(empty.Diff(w.project())) > 0 || w.latest(c, obj) == nil)
			})
			finish()
			w.gone(obj)
			assert.Empty(t, empty.Diff(w.project()))
		})
	}
}

func TestObjectThatMissedTheWebhookWaitsOutEarlierDeletions(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, watchful, func(w *world) { w.timing.HalfMinute = time.Hour })
	doomed, other := w.newFleet(), w.draft(w.namespaces[0], "other").apply()
	for _, f := range []*fleet{doomed, other} {
		edit(w, f.hetzner, func(c *infrav1.HetznerCluster) { c.Finalizers = nil })
	}
	finish := w.stallDeletion(doomed.hetzner)
	w.start()
	w.blocked(other.hetzner, reconcile.WaitingForFinalizerReason)
	w.eventually(func(c *assert.CollectT) {
		if fresh := w.latest(c, doomed.hetzner); fresh != nil {
			assert.NotEmpty(c, fresh.GetFinalizers())
		}
	})
	finish()
	assert.Nil(t, w.latest(t, doomed.hetzner), "the API server has removed it despite its finalizer")

	annotate(w, other.hetzner, reconcile.FinalizerAddedAnnotation, time.Now().Add(-time.Minute).Format(time.RFC3339))
	other.up()
	assert.Equal(t, "other", one(t, w.project().Networks).Name)
	assert.Equal(t, []string{infrav1.HetznerClusterFinalizer}, read(w, t, other.hetzner).Finalizers)
	assert.NotContains(t, read(w, t, other.hetzner).Annotations, reconcile.FinalizerAddedAnnotation)
}

func TestQuickDeletionsLeakNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	home := w.newFleet(bare)
	home.up()
	empty := w.project()
	var objects []client.Object
	for i := range 30 {
		m := home.add(fmt.Sprint("worker-", i))
		time.Sleep(time.Duration(i) * time.Millisecond) // It only varies the moment.
		w.delete(m.hcloud)
		f := w.draft(w.namespaces[0], fmt.Sprint("quick-", i)).apply()
		time.Sleep(time.Duration(i) * time.Millisecond)
		w.delete(f.hetzner)
		objects = append(objects, m.hcloud, f.hetzner)
	}
	w.gone(objects...)
	assert.Empty(t, empty.Diff(w.project()))
}

func TestCreationFinalizerHoldsUpNoDeletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, func(w *world) { w.watchFilter = "another" })
	f := w.newFleet(paused)
	host := &infrav1.HetznerBareMetalMachine{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespaces[0], Name: "metal"}}
	host.Spec.InstallImage = infrav1.InstallImage{Image: infrav1.Image{URL: "https://images.invalid/node.tgz"}, ImageURLCommand: "install", SwraidLevel: 1}
	host.Spec.SSHSpec.SecretRef = infrav1.SSHSecretRef{Name: "ssh", Key: infrav1.SSHSecretKeyRef{Name: "name", PublicKey: "public", PrivateKey: "private"}}
	w.create(host)
	objects := []client.Object{f.hetzner, f.add("worker").hcloud, host}
	for _, obj := range objects {
		assert.Equal(t, []string{infrav1.CreationFinalizer}, obj.GetFinalizers(), "%T", obj)
	}
	w.delete(objects...)
	w.gone(objects...)

	external := w.draft(w.namespaces[0], "external").apply(func(f *fleet) { f.hetzner.Annotations = map[string]string{clusterv1.ManagedByAnnotation: ""} })
	assert.Empty(t, external.hetzner.Finalizers)
}
