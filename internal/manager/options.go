package manager

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"k8s.io/component-base/logs"
	logsv1 "k8s.io/component-base/logs/api/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/flags"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// Options holds the flags that all managers share. They are named as in Cluster API's own managers.
type Options struct {
	// Namespace limits the manager to one namespace. Empty means all.
	Namespace string
	// WatchFilter limits the manager to objects whose watch-filter label has this value.
	WatchFilter string
	// ClusterCache tunes the connections to workload clusters.
	ClusterCache ClusterCacheOptions
	// Metrics is where Export registers. Nil means nowhere.
	Metrics prometheus.Registerer

	election            election
	syncPeriod          time.Duration
	apiQPS              float32
	apiBurst            int
	healthAddr          string
	profilerAddr        string
	contentionProfiling bool
	webhook             webhook.Options
	serving             flags.ManagerOptions
	logs                *logs.Options
}

// ClusterCacheOptions tunes the connections to workload clusters.
type ClusterCacheOptions struct {
	Concurrency int
	QPS         float32
	Burst       int
}

type election struct {
	enabled             bool
	namespace           string
	lease, renew, retry time.Duration
}

func (o *Options) addFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.Namespace, "namespace", "", "Reconcile objects in this namespace only. Empty means all namespaces.")
	fs.StringVar(&o.WatchFilter, "watch-filter", "", "Reconcile only objects whose label "+clusterv1.WatchLabel+" has this value.")
	fs.DurationVar(&o.syncPeriod, "sync-period", 10*time.Minute, "How often every object is reconciled even though nothing changed.")

	fs.BoolVar(&o.election.enabled, "leader-elect", false, "Reconcile only while holding the leader lease.")
	fs.StringVar(&o.election.namespace, "leader-elect-namespace", "", "Namespace of the leader lease. Empty means the pod's own.")
	fs.DurationVar(&o.election.lease, "leader-elect-lease-duration", 15*time.Second, "How long a standby waits before it takes over a lease that is not renewed.")
	fs.DurationVar(&o.election.renew, "leader-elect-renew-deadline", 10*time.Second, "How long the leader tries to renew its lease before it exits.")
	fs.DurationVar(&o.election.retry, "leader-elect-retry-period", 2*time.Second, "Pause between attempts to take or renew the lease.")

	fs.Float32Var(&o.apiQPS, "kube-api-qps", 100, "Sustained requests per second to the management cluster.")
	fs.IntVar(&o.apiBurst, "kube-api-burst", 200, "Burst of requests to the management cluster.")
	fs.IntVar(&o.ClusterCache.Concurrency, "clustercache-concurrency", 100, "Workload clusters that are connected or probed at once.")
	fs.Float32Var(&o.ClusterCache.QPS, "clustercache-client-qps", 20, "Sustained requests per second to each workload cluster.")
	fs.IntVar(&o.ClusterCache.Burst, "clustercache-client-burst", 30, "Burst of requests to each workload cluster.")

	fs.StringVar(&o.healthAddr, "health-addr", ":9440", "Address of /healthz and /readyz.")
	fs.StringVar(&o.profilerAddr, "profiler-address", "", "Address of an unauthenticated pprof endpoint, such as localhost:6060. Empty means none.")
	fs.BoolVar(&o.contentionProfiling, "contention-profiling", false, "Record the block profile.")

	fs.IntVar(&o.webhook.Port, "webhook-port", 9443, "Port of the webhook server.")
	fs.StringVar(&o.webhook.CertDir, "webhook-cert-dir", "/tmp/k8s-webhook-server/serving-certs/", "Folder with the webhook server's certificate and key.")
	fs.StringVar(&o.webhook.CertName, "webhook-cert-name", "tls.crt", "File name of the webhook server's certificate.")
	fs.StringVar(&o.webhook.KeyName, "webhook-key-name", "tls.key", "File name of the webhook server's key.")

	flags.AddManagerOptions(fs, &o.serving)
	o.logs = logs.NewOptions()
	logsv1.AddFlags(o.logs, fs)
}
