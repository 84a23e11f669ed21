package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/hack/toolchain"
)

// AsManager returns a user with the ClusterRole that the provider in this folder ships, and no other.
// Tests that run its manager so also prove that role sufficient. Call it once for an Env.
func (e *Env) AsManager(ctx context.Context, folder string) (*rest.Config, error) {
	root, err := toolchain.Root()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(root, folder, "config/rbac/role.yaml"))
	if err != nil {
		return nil, err
	}
	role := &rbacv1.ClusterRole{}
	if err := yaml.UnmarshalStrict(text, role); err != nil {
		return nil, err
	}
	user, err := e.AddUser(envtest.User{Name: folder}, e.Config)
	if err != nil {
		return nil, err
	}
	return user.Config(), errors.Join(e.Client.Create(ctx, role), e.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: folder}},
	}))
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
