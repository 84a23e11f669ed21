// Package baremetal tests the bare-metal controllers against a real API server, the simulated Robot and
// hosts that really run the provider's scripts.
package baremetal

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/testenv"
)

var (
	env *testenv.Env
	// api is a syncedClient.
	api client.Client
	// managerConfig has the rights of the shipped ClusterRole and no others. managerAPI is api with those.
	managerConfig *rest.Config
	managerAPI    client.Client
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	// The tests mostly wait for reboots, so more of them fit than there are cores. -parallel still overrides this.
	utilruntime.Must(flag.Set("test.parallel", "4"))
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	scheme := runtime.NewScheme()
	utilruntime.Must(infrav1.AddToScheme(scheme))
	if env, err = testenv.Start(ctx, testenv.Options{Scheme: scheme, CRDPaths: []string{"infrastructure/config/crd"}}); err != nil {
		return err
	}
	if err = connect(ctx); err == nil {
		m.Run()
	}
	stop()
	return errors.Join(err, env.Stop())
}
