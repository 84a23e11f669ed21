// Package testenv runs a real kube-apiserver and etcd for tests, with Cluster API's CRDs installed.
//
// It needs no root and listens on loopback only. No controller runs: nothing is garbage
// collected, and Cluster API's webhooks neither default nor validate.
package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/internal/reconcile"
)

// patience bounds each step of starting and stopping. A start takes seconds on an idle machine,
// but may share two cores with the compiler and other test binaries.
const patience = 5 * time.Minute

// Options says what to install. The zero value is a management cluster with no providers.
type Options struct {
	// Scheme gets the types of Kubernetes, Cluster API and KubeadmControlPlane added. It may be nil.
	Scheme *runtime.Scheme
	// CRDPaths are files or folders of further CRDs, absolute or relative to the checkout's root.
	CRDPaths []string
	// CRDs are further CRDs that the test has read or built itself.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// Webhooks are registered to call the server of ManagerOptions. Its Paths are read like CRDPaths.
	Webhooks envtest.WebhookInstallOptions
	// SkipClusterAPICRDs gives a plain API server that starts sooner, as for a workload cluster.
	SkipClusterAPICRDs bool
	// KubernetesVersion defaults to toolchain.KubernetesVersion.
	KubernetesVersion string
	// APIServerFlags are set on kube-apiserver. The names have no dashes in front.
	APIServerFlags map[string]string
}

// Env is a running API server. Its Config and KubeConfig are an administrator's.
type Env struct {
	*envtest.Environment

	// Client reads and writes as an administrator, without a cache.
	Client client.WithWatch

	lifeline *lifeline
}

// Main is the body of a TestMain whose tests share one API server, which it stores in env.
//
//	var env *testenv.Env
//
//	func TestMain(m *testing.M) { os.Exit(testenv.Main(m, &env, testenv.Options{})) }
func Main(m *testing.M, env **Env, opts Options) int {
	started, err := Start(context.Background(), opts)
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		return 1
	}
	*env = started
	code := m.Run()
	if err := started.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		return 1
	}
	return code
}

// Start runs an API server until Stop is called or this process ends, however it ends.
// ctx bounds only the fetching of programs on first use.
func Start(ctx context.Context, opts Options) (*Env, error) {
	if err := reconcile.DisableRateLimiting(); err != nil { // As the managers do.
		return nil, err
	}
	environment, err := configure(ctx, opts)
	if err != nil {
		return nil, err
	}
	line, err := newLifeline()
	if err != nil {
		return nil, err
	}
	env := &Env{Environment: environment, lifeline: line}
	if err := env.start(ctx, opts); err != nil {
		return nil, errors.Join(err, env.Stop())
	}
	return env, nil
}

// Stop ends the API server and etcd, and removes their files.
func (e *Env) Stop() error {
	return errors.Join(e.Environment.Stop(), e.lifeline.cut())
}

func configure(ctx context.Context, opts Options) (*envtest.Environment, error) {
	root, err := toolchain.Root()
	if err != nil {
		return nil, err
	}
	scheme := cmp.Or(opts.Scheme, runtime.NewScheme())
	builder := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, clusterv1.AddToScheme, controlplanev1.AddToScheme,
	)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("building the scheme: %w", err)
	}

	crds := opts.CRDs
	if !opts.SkipClusterAPICRDs {
		upstream, err := clusterAPICRDs(ctx)
		if err != nil {
			return nil, err
		}
		crds = slices.Concat(upstream, crds)
	}

	webhooks := opts.Webhooks
	webhooks.Paths = resolve(root, webhooks.Paths)
	if len(webhooks.Paths) > 0 && goruntime.GOOS == "linux" {
		// The port is chosen long before it is bound. On a loopback host of its own, no other test can take it meanwhile.
		webhooks.LocalServingHost = cmp.Or(webhooks.LocalServingHost, fmt.Sprintf("127.%d.%d.%d", 128+rand.IntN(64), rand.IntN(256), 1+rand.IntN(254)))
	}
	webhooks.MaxTime = cmp.Or(webhooks.MaxTime, patience)

	return &envtest.Environment{
		Scheme:                   scheme,
		CRDs:                     crds,
		CRDDirectoryPaths:        resolve(root, opts.CRDPaths),
		ErrorIfCRDPathMissing:    true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: patience},
		WebhookInstallOptions:    webhooks,
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
		// Otherwise USE_EXISTING_CLUSTER would turn the tests loose on the user's current context.
		UseExistingCluster: new(false),
	}, nil
}

func (e *Env) start(ctx context.Context, opts Options) error {
	kubernetes, err := toolchain.Kubernetes(ctx, cmp.Or(opts.KubernetesVersion, toolchain.KubernetesVersion))
	if err != nil {
		return err
	}
	etcdProgram, err := toolchain.Path(ctx, toolchain.Etcd)
	if err != nil {
		return err
	}

	// envtest itself turns etcd's fsync off.
	etcd := &envtest.Etcd{}
	if etcd.Path, etcd.DataDir, err = e.lifeline.tie(etcdProgram); err != nil {
		return err
	}
	apiServer := &envtest.APIServer{}
	if apiServer.Path, apiServer.CertDir, err = e.lifeline.tie(filepath.Join(kubernetes, "kube-apiserver")); err != nil {
		return err
	}
	// Left alone, the API server looks for a default route to advertise, and fails without one.
	apiServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	// Some distributions turn this on. It asks more of a role that writes owner references.
	apiServer.Configure().Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	for name, value := range opts.APIServerFlags {
		apiServer.Configure().Set(name, value)
	}
	e.ControlPlane = envtest.ControlPlane{Etcd: etcd, APIServer: apiServer, KubectlPath: filepath.Join(kubernetes, "kubectl")}

	if _, err := e.Start(); err != nil {
		return fmt.Errorf("starting the API server (KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT=true shows its log): %w", err)
	}
	if e.Client, err = client.NewWithWatch(e.Config, client.Options{Scheme: e.Scheme}); err != nil {
		return fmt.Errorf("creating a client: %w", err)
	}
	return nil
}

func resolve(root string, paths []string) []string {
	resolved := slices.Clone(paths)
	for i, path := range resolved {
		if !filepath.IsAbs(path) {
			resolved[i] = filepath.Join(root, path)
		}
	}
	return resolved
}
