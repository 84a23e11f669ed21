// Package controller wires werft-mesh's reconcilers into a manager.
package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/controller/headscale"
	"github.com/werft-capi/werft/exp/internal/controller/member"
	"github.com/werft-capi/werft/exp/internal/controller/mesh"
	"github.com/werft-capi/werft/exp/internal/controller/networkpolicy"
	"github.com/werft-capi/werft/exp/internal/controller/preauthkey"
	"github.com/werft-capi/werft/exp/internal/controller/secret"
	"github.com/werft-capi/werft/exp/internal/controller/services"
	"github.com/werft-capi/werft/exp/internal/controller/user"
	"github.com/werft-capi/werft/exp/internal/movedetect"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ProviderName is the provider's name in clusterctl.
const ProviderName = "werft-mesh"

// Settings are the provider's own options.
type Settings struct {
	// AgentImage holds the agent, tailscaled and Headscale's sidecar.
	AgentImage string
	// PollInterval is how often a settled object is compared with Headscale.
	PollInterval time.Duration
	// DeleteTimeout is the longest that the API server works on a request to delete an object.
	DeleteTimeout time.Duration
	Clock         clock.PassiveClock
	// Dial, if set, replaces the network between the manager and Headscale.
	Dial access.DialFunc
}

// NewScheme returns every kind that the provider uses.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, clusterv1.AddToScheme, meshv1.AddToScheme,
		apiextensionsv1.AddToScheme, mcsv1.Install)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

// TrimCache keeps out of memory what no reconciler reads. Secrets are watched as metadata, but the annotation
// that kubectl apply leaves on one holds its data.
func TrimCache(options *cache.Options) {
	stripManagedFields := cache.TransformStripManagedFields()
	options.DefaultTransform = func(in any) (any, error) {
		if obj, ok := in.(client.Object); ok {
			delete(obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		}
		return stripManagedFields(in)
	}
}

// Setup adds the controllers to mgr.
func Setup(ctx context.Context, mgr ctrl.Manager, common manager.Options, settings Settings) error {
	if settings.AgentImage == "" {
		return errors.New("--agent-image is not set")
	}
	if settings.PollInterval < time.Second {
		return fmt.Errorf("--poll-interval is %s: give at least 1s", settings.PollInterval)
	}
	live, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	clusters, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient:     live,
		WatchFilterValue: common.WatchFilter,
		Cache:            clustercache.CacheOptions{DefaultTransform: trimRemote},
		Client:           clustercache.ClientOptions{QPS: common.ClusterCache.QPS, Burst: common.ClusterCache.Burst, UserAgent: ProviderName},
	}, controller.Options{MaxConcurrentReconciles: common.ClusterCache.Concurrency})
	if err != nil {
		return fmt.Errorf("setting up the connections to clusters: %w", err)
	}

	moves := movedetect.New(mgr.GetCache(), live, settings.Clock)
	if err := moves.Watch(ctx, mgr.GetCache()); err != nil {
		return err
	}
	env := runner.Runner{
		Runner:        reconcile.NewRunner(mgr, ProviderName, common.WatchFilter, settings.Clock),
		Cache:         mgr.GetCache(),
		Connector:     access.Connector{Client: moves.Client(live), Dial: settings.Dial},
		Moves:         moves,
		PollInterval:  settings.PollInterval,
		DeleteTimeout: settings.DeleteTimeout,
	}
	env.Client = moves.Client(live)
	set, err := clusterset.New(mgr, env, clusters)
	if err != nil {
		return err
	}
	set.Add(services.Feature(env))
	return errors.Join(
		networkpolicy.Setup(ctx, mgr, env, set),
		common.Export(mgr, newCollector(env)),
		(&headscale.Reconciler{Runner: env, AgentImage: settings.AgentImage}).SetupWithManager(ctx, mgr),
		(&secret.Reconciler{Runner: env, Secrets: move.Secrets{Client: mgr.GetClient(), APIReader: live, Recorder: env.Recorder, Provider: ProviderName, Clock: settings.Clock}}).SetupWithManager(ctx, mgr),
		(&user.Reconciler{Runner: env}).SetupWithManager(ctx, mgr),
		(&preauthkey.Reconciler{Runner: env}).SetupWithManager(ctx, mgr),
		(&mesh.Reconciler{Runner: env}).SetupWithManager(ctx, mgr),
		(&member.Reconciler{Runner: env, Clusters: clusters, AgentImage: settings.AgentImage, Features: []member.Feature{set}}).SetupWithManager(ctx, mgr),
	)
}

// trimRemote drops the bulk of a member's Nodes.
func trimRemote(in any) (any, error) {
	if node, ok := in.(*corev1.Node); ok {
		node.ManagedFields, node.Annotations = nil, nil
		node.Status = corev1.NodeStatus{Addresses: node.Status.Addresses, Conditions: node.Status.Conditions}
	}
	return in, nil
}

// A failure is ignored, since an object without the finalizer only starts later.
// +kubebuilder:webhook:path=/add-creation-finalizer,mutating=true,failurePolicy=ignore,sideEffects=None,groups=addons.cluster.x-k8s.io,resources=headscales;headscaleusers;headscalepreauthkeys;clustermeshes;clustermeshmembers;clustermeshnetworkpolicies,verbs=create,versions=v1alpha1,name=mesh-finalizer.werft-capi.github.io,admissionReviewVersions=v1

// SetupWebhook serves the webhook that gives new objects their reconcile.CreationFinalizer. It leaves out the
// objects of other shards, since no manager may be there to remove it.
func SetupWebhook(mgr ctrl.Manager, common manager.Options) {
	shard := reconcile.Runner{WatchFilter: common.WatchFilter}
	add := func(_ context.Context, request admission.Request) admission.Response {
		obj := &metav1.PartialObjectMetadata{}
		malformed := json.Unmarshal(request.Object.Raw, obj) != nil // Validation comes later, and words errors better.
		if malformed || !shard.InShard(obj) || (common.Namespace != "" && request.Namespace != common.Namespace) ||
			controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) {
			return admission.Allowed("")
		}
		return runner.CreationFinalizer.Admit(obj)
	}
	mgr.GetWebhookServer().Register("/add-creation-finalizer", &admission.Webhook{Handler: admission.HandlerFunc(add)})
}
