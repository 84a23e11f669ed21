package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/hack/toolchain"
)

// AsManager returns a user with the roles that the provider in this folder ships, and no other. Its own
// namespace is default. Tests that run its manager so also prove those roles sufficient. Call it once for an Env.
func (e *Env) AsManager(ctx context.Context, folder string) (*rest.Config, error) {
	clusterRole, role := &rbacv1.ClusterRole{}, &rbacv1.Role{}
	if err := errors.Join(readRole(folder, "role.yaml", clusterRole), readRole(folder, "leader_election.yaml", role)); err != nil {
		return nil, err
	}
	user, err := e.AddUser(envtest.User{Name: folder}, e.Config)
	if err != nil {
		return nil, err
	}
	role.Namespace = metav1.NamespaceDefault
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: folder}}
	for _, obj := range []client.Object{
		role,
		&rbacv1.RoleBinding{ObjectMeta: role.ObjectMeta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}},
		clusterRole,
		&rbacv1.ClusterRoleBinding{ObjectMeta: clusterRole.ObjectMeta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole.Name}},
	} {
		if err := e.Client.Create(ctx, obj); err != nil {
			return nil, err
		}
	}
	return user.Config(), e.awaitRule(ctx, folder, clusterRole.Rules[0])
}

// readRole reads the first object in one of a provider's RBAC files.
func readRole(folder, file string, role client.Object) error {
	root, err := toolchain.Root()
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(root, folder, "config/rbac", file))
	if err != nil {
		return err
	}
	return yaml.UnmarshalStrict(text, role)
}

// awaitRule waits until the API server's authorizer, which reads from a cache, grants a user a rule.
func (e *Env) awaitRule(ctx context.Context, user string, rule rbacv1.PolicyRule) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0]},
		}}
		err := e.Client.Create(ctx, review)
		return review.Status.Allowed, err
	})
}

// AddProvider creates the Deployment of a provider with this provider label, until the test ends.
func (e *Env) AddProvider(tb testing.TB, name, label string) *appsv1.Deployment {
	tb.Helper()
	pods := map[string]string{"control-plane": "controller-manager"}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace(tb), Name: name, Labels: map[string]string{clusterv1.ProviderNameLabel: label}},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: pods}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: pods},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: "manager"}}},
		}},
	}
	require.NoError(tb, e.Client.Create(tb.Context(), deployment))
	tb.Cleanup(func() { assert.NoError(tb, client.IgnoreNotFound(e.Client.Delete(context.Background(), deployment))) })
	return deployment
}

// ServeWebhooks serves what setup registers until ctx ends, so that it outlives the managers that tests start and stop.
func (e *Env) ServeWebhooks(ctx context.Context, setup func(manager.Manager) error) error {
	mgr, err := manager.New(e.Config, e.ManagerOptions())
	if err != nil {
		return err
	}
	if err := setup(mgr); err != nil {
		return err
	}
	serving := mgr.GetWebhookServer().StartedChecker()
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		select {
		case err := <-ended:
			return false, errors.Join(errors.New("the webhook server has ended"), err)
		default:
			return serving(nil) == nil, nil
		}
	})
}
