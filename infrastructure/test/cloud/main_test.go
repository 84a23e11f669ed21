// Package cloud_test runs werft-hetzner's cloud controllers, with the permissions that they ship with,
// against a real API server and the simulated Hetzner API. The tests play Cluster API's part.
package cloud_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2/textlogger"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/infrastructure/internal/controller/provider"
	"github.com/werft-capi/werft/test/testenv"
)

// patience bounds every wait. It only matters to a test that fails.
const patience = 2 * time.Minute

var (
	env *testenv.Env
	// managerConfig has the permissions of the manager's service account.
	managerConfig *rest.Config
)

func TestMain(m *testing.M) {
	logger := logr.Discard()
	if os.Getenv("WERFT_TEST_LOG") != "" {
		logger = textlogger.NewLogger(textlogger.NewConfig())
	}
	ctrl.SetLogger(logger)
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	env, err = testenv.Start(ctx, testenv.Options{
		Scheme:   provider.Scheme(),
		CRDPaths: []string{"infrastructure/config/crd"},
		Webhooks: envtest.WebhookInstallOptions{Paths: []string{"infrastructure/config/webhook/manifests.yaml"}},
	})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, env.Stop()) }()
	if err := errors.Join(serveWebhooks(ctx), grantShippedRole(ctx)); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

func serveWebhooks(ctx context.Context) error {
	mgr, err := ctrl.NewManager(env.Config, env.ManagerOptions())
	if err != nil {
		return err
	}
	if err := provider.SetupWebhooks(mgr); err != nil {
		return err
	}
	go func() { _ = mgr.Start(ctx) }() // A failure shows below.
	serving := mgr.GetWebhookServer().StartedChecker()
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, patience, true, func(context.Context) (bool, error) { return serving(nil) == nil, nil })
}

func grantShippedRole(ctx context.Context) error {
	root, err := toolchain.Root()
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(root, "infrastructure/config/rbac/role.yaml"))
	if err != nil {
		return err
	}
	var role rbacv1.ClusterRole
	if err := yaml.UnmarshalStrict(text, &role); err != nil {
		return err
	}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: provider.Name}},
	}
	if err := errors.Join(env.Client.Create(ctx, &role), env.Client.Create(ctx, binding)); err != nil {
		return err
	}
	user, err := env.AddUser(envtest.User{Name: provider.Name}, env.Config)
	if err == nil {
		managerConfig = user.Config()
	}
	return err
}
