package coredns_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/coredns"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	plain    = ".:53 {\n    kubernetes cluster.local {\n    }\n}\n"
	withZone = ".:53 {\n    kubernetes cluster.local clusterset.local {\n        multicluster clusterset.local\n    }\n}\n"
)

// cluster is a CoreDNS with one available pod.
type cluster struct {
	image, corefile string
	// oldPods are left of an earlier template.
	oldPods int32
	// granted says that an earlier call has made the ClusterRole.
	granted bool
}

func (c cluster) client() client.WithWatch {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: coredns.Name}
	deployment := &appsv1.Deployment{ObjectMeta: meta, Status: appsv1.DeploymentStatus{Replicas: 1 + c.oldPods, UpdatedReplicas: 1, AvailableReplicas: 1}}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "sidecar", Image: "sidecar:0.1.0"}, {Name: coredns.Name, Image: c.image}}
	builder := fake.NewClientBuilder().WithObjects(deployment, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"Corefile": c.corefile}})
	if c.granted {
		builder.WithObjects(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: coredns.RoleName, Labels: map[string]string{"app.kubernetes.io/managed-by": "werft-mesh"}}})
	}
	return builder.Build()
}

func TestTheZoneAndItsPermission(t *testing.T) {
	const done = clusterv1.ReadyReason
	for name, c := range map[string]struct {
		cluster
		remove     bool
		reason     string
		zone, role bool
	}{
		"the oldest release that can gets both":   {cluster: cluster{image: "coredns:v1.12.2", corefile: plain}, reason: done, zone: true, role: true},
		"a vendor's suffix is no pre-release":     {cluster: cluster{image: "r.invalid:5000/coredns:1.12.2-eks.1", corefile: plain}, reason: done, zone: true, role: true},
		"an older release gets neither":           {cluster: cluster{image: "coredns:v1.12.1", corefile: plain}, reason: meshv1.CoreDNSTooOldReason},
		"nor does one without a version":          {cluster: cluster{image: "coredns:latest", corefile: plain}, reason: meshv1.CoreDNSVersionUnknownReason},
		"nor one whose old pods still run":        {cluster: cluster{image: "coredns:1.13.1", corefile: plain, oldPods: 1}, reason: meshv1.CoreDNSRollingOutReason},
		"nor one without the kubernetes plugin":   {cluster: cluster{image: "coredns:1.13.1", corefile: ". {\n}\n"}, reason: meshv1.CorefileUnsupportedReason},
		"a downgrade loses both":                  {cluster: cluster{image: "coredns:1.11.4", corefile: withZone, granted: true}, reason: meshv1.CoreDNSTooOldReason},
		"the user's zone is left alone":           {cluster: cluster{image: "coredns:1.11.4", corefile: withZone}, reason: done, zone: true},
		"and is not removed":                      {cluster: cluster{corefile: withZone}, remove: true, reason: done, zone: true},
		"ours is":                                 {cluster: cluster{corefile: withZone, granted: true}, remove: true, reason: done},
		"the permission stays while old pods run": {cluster: cluster{corefile: withZone, granted: true, oldPods: 1}, remove: true, reason: meshv1.CoreDNSRollingOutReason, role: true},
	} {
		t.Run(name, func(t *testing.T) {
			member, step := c.client(), coredns.Ensure
			if c.remove {
				step = coredns.Remove
			}
			condition, _ := reconcile.ConditionFor(step(t.Context(), member))
			assert.Equal(t, c.reason, condition.Reason)
			zone, err := coredns.Serves(t.Context(), member)
			require.NoError(t, err)
			assert.Equal(t, c.zone, zone, "zone")
			assert.Equal(t, c.role, member.Get(t.Context(), client.ObjectKey{Name: coredns.RoleName}, &rbacv1.ClusterRole{}) == nil, "role")
		})
	}
}

func TestAFailedRemovalIsNotHiddenByTheOldVersion(t *testing.T) {
	errDown := errors.New("down")
	member := interceptor.NewClient(cluster{image: "coredns:1.11.4", corefile: withZone, granted: true}.client(), interceptor.Funcs{
		Update: func(context.Context, client.WithWatch, client.Object, ...client.UpdateOption) error { return errDown },
	})
	_, err := coredns.Ensure(t.Context(), member)
	_, failure := reconcile.Split(err)
	assert.ErrorIs(t, failure, errDown)
}
