package bootstrapsecret

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestOnlyAGeneratedSecretThatNothingUsesIsDeleted(t *testing.T) {
	type objects struct {
		cluster *clusterv1.Cluster
		machine *clusterv1.Machine
		secret  *corev1.Secret
	}
	const deleted, released, untouched = "deleted", "released", "untouched"
	used := func(o objects) { o.machine.Spec.Bootstrap.DataSecretName = &o.secret.Name }
	for name, test := range map[string]struct {
		adjust func(objects)
		want   string
	}{
		"abandoned":          {func(objects) {}, deleted},
		"named by a Machine": {used, released},
		"named by a Machine that is being deleted": {func(o objects) {
			used(o)
			o.machine.DeletionTimestamp, o.machine.Finalizers = new(metav1.Now()), []string{clusterv1.MachineFinalizer}
		}, untouched},
		"with another owner": {func(o objects) {
			o.secret.OwnerReferences = append(o.secret.OwnerReferences, metav1.OwnerReference{Kind: "KubeadmConfig"})
		}, released},
		"labelled by a user":  {func(o objects) { o.secret.Labels["team"] = "a" }, released},
		"created by a user":   {func(o objects) { o.secret.ManagedFields[0].FieldsV1 = metav1.NewFieldsV1(`{"f:data":{}}`) }, released},
		"not claimed by CAPH": {func(o objects) { delete(o.secret.Labels, caph.SecretLabel) }, untouched},
		"of a paused Cluster": {func(o objects) { o.cluster.Spec.Paused = new(true) }, untouched},
	} {
		o := objects{fakeapi.Cluster(), &clusterv1.Machine{ObjectMeta: fakeapi.Meta("a")}, &corev1.Secret{ObjectMeta: fakeapi.Meta("data"), Type: clusterv1.ClusterSecretType}}
		o.secret.Labels[caph.SecretLabel] = "owned"
		o.secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: infrav1.GroupVersion.String(), Kind: "HetznerBareMetalHost", Name: "host"}}
		o.secret.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: "manager", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", FieldsType: "FieldsV1",
			FieldsV1: metav1.NewFieldsV1(`{"f:data":{},"f:metadata":{"f:ownerReferences":{}}}`),
		}}
		test.adjust(o)
		api := fakeapi.Builder(o.cluster, o.machine, o.secret, &infrav1.HetznerBareMetalHost{ObjectMeta: fakeapi.Meta("host")}).WithReturnManagedFields().Build()
		_, err := (&Reconciler{Runner: fakeapi.Runner(api, nil)}).Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(o.secret)})
		require.NoError(t, err, name)

		secret, err := reconcile.Get(t.Context(), api, fakeapi.Namespace, "data", &corev1.Secret{})
		require.NoError(t, err)
		switch {
		case secret == nil:
			assert.Equal(t, test.want, deleted, name)
		case len(secret.OwnerReferences) < len(o.secret.OwnerReferences):
			assert.Equal(t, test.want, released, name)
		default:
			assert.Equal(t, test.want, untouched, name)
		}
	}
}
