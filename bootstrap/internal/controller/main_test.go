package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/feature"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/testenv"
)

const (
	patience = 2 * time.Minute
	tick     = 25 * time.Millisecond
)

var (
	// env is the management cluster and every workload cluster.
	env *testenv.Env
	// asManager has the rights of the shipped ClusterRole and no others.
	asManager *rest.Config

	crds = []string{"kubeadmconfigs.bootstrap.cluster.x-k8s.io", "kubeadmconfigtemplates.bootstrap.cluster.x-k8s.io"}
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if err := feature.MutableGates.Set("KubeadmBootstrapFormatIgnition=true"); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if env, err = startEnv(ctx); err != nil {
		return 0, err
	}
	defer func() { cancel(); err = errors.Join(err, env.Stop()) }()
	if err := errors.Join(serveWebhooks(ctx), pointConversionHere(ctx), grantShippedRole(ctx)); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

func startEnv(ctx context.Context) (*testenv.Env, error) {
	return testenv.Start(ctx, testenv.Options{
		Scheme:   NewScheme(),
		CRDPaths: []string{"bootstrap/config/crd/bases"},
		Webhooks: envtest.WebhookInstallOptions{Paths: []string{"bootstrap/config/webhook/manifests.yaml"}},
	})
}

// serveWebhooks outlives the managers that tests start and stop.
func serveWebhooks(ctx context.Context) error {
	mgr, err := ctrl.NewManager(env.Config, env.ManagerOptions())
	if err != nil {
		return err
	}
	if err := setupWebhooks(mgr); err != nil {
		return err
	}
	go func() { _ = mgr.Start(ctx) }() // a failure shows in the wait below
	return poll(ctx, func() bool { return mgr.GetWebhookServer().StartedChecker()(nil) == nil })
}

// pointConversionHere does for the CRDs what envtest does for admission.
func pointConversionHere(ctx context.Context) error {
	server := env.WebhookInstallOptions
	url := "https://" + net.JoinHostPort(server.LocalServingHost, strconv.Itoa(server.LocalServingPort)) + "/convert"
	for _, name := range crds {
		var crd apiextensionsv1.CustomResourceDefinition
		if err := env.Client.Get(ctx, client.ObjectKey{Name: name}, &crd); err != nil {
			return err
		}
		before := crd.DeepCopy()
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &url, CABundle: server.LocalServingCAData},
			},
		}
		if err := env.Client.Patch(ctx, &crd, client.MergeFrom(before)); err != nil {
			return err
		}
	}
	return nil
}

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, tick, patience, true, func(context.Context) (bool, error) { return done(), nil })
}

func grantShippedRole(ctx context.Context) error {
	root, err := toolchain.Root()
	if err != nil {
		return err
	}
	manifest, err := os.ReadFile(filepath.Join(root, "bootstrap/config/rbac/role.yaml"))
	if err != nil {
		return err
	}
	var role rbacv1.ClusterRole
	if err := yaml.Unmarshal(manifest, &role); err != nil {
		return err
	}
	user, err := env.AddUser(envtest.User{Name: ProviderName}, env.Config)
	if err != nil {
		return err
	}
	asManager = user.Config()
	return errors.Join(env.Client.Create(ctx, &role), env.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: ProviderName}},
	}))
}
