package frame

import (
	"slices"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/werft-capi/werft/test/testenv"
)

// APIServer is a kube-apiserver with its own etcd. It accepts bootstrap tokens.
type APIServer struct {
	*testenv.Env

	Server, Etcd Process
}

// StartAPIServer runs an API server until the test ends, with the CRDs of the providers.
func StartAPIServer(tb testing.TB, name string, providers ...Provider) *APIServer {
	tb.Helper()
	ctrllog.SetLogger(logr.Discard()) // Only the first call counts. Without one, envtest prints a stack trace.
	// The API server and etcd inherit this. They are not under test, and leave more of the cores to what is.
	tb.Setenv("GOGC", "300")
	tb.Setenv("GOMEMLIMIT", "8GiB") // With thousands of machines, that GOGC could fill the host.
	options := testenv.Options{
		SkipClusterAPICRDs: !slices.Contains(providers, ClusterAPI),
		APIServerFlags:     map[string]string{"enable-bootstrap-token-auth": "true", "service-cluster-ip-range": "10.96.0.0/16"},
	}
	for _, p := range providers {
		options.CRDs = append(options.CRDs, p.readCRDs(tb)...)
	}
	env := testenv.New(tb, options)
	return &APIServer{
		Env:    env,
		Server: child(tb, name+" API server", "="+env.ControlPlane.APIServer.CertDir),
		Etcd:   child(tb, name+" etcd", "="+env.ControlPlane.Etcd.DataDir),
	}
}
