package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/feature"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/testenv"
)

const (
	timeout = 2 * time.Minute
	tick    = 25 * time.Millisecond
)

var (
	// env is the management cluster and every workload cluster.
	env *testenv.Env
	// asManager has the rights of the shipped ClusterRole and no others.
	asManager *rest.Config
	// managerAPI is a client with those rights.
	managerAPI client.WithWatch
	// idleManager is never started. Runners are made from it, and then given the clients of a test.
	idleManager ctrl.Manager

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
	// The shipped Deployment turns ReconcilerRateLimiting on, and manager.Main turns it off again.
	if err := errors.Join(feature.MutableGates.Set("KubeadmBootstrapFormatIgnition=true,ReconcilerRateLimiting=true"), reconcile.DisableRateLimiting()); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if env, err = startEnv(ctx); err != nil {
		return 0, err
	}
	defer func() { cancel(); err = errors.Join(err, env.Stop()) }()
	asManager, err = env.AsManager(ctx, "bootstrap")
	if err := errors.Join(err, env.ServeWebhooks(ctx, setupWebhooks), pointConversionHere(ctx)); err != nil {
		return 0, err
	}
	if managerAPI, err = client.NewWithWatch(asManager, client.Options{Scheme: env.Scheme}); err != nil {
		return 0, err
	}
	if idleManager, err = ctrl.NewManager(asManager, env.ManagerOptions()); err != nil {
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
	return wait.PollUntilContextTimeout(ctx, tick, timeout, true, func(context.Context) (bool, error) { return done(), nil })
}
