// Package service gives a workload cluster's Services of the type LoadBalancer their load balancers.
//
// One reconcile handles all Services of a cluster, since they share its limit and the labels on its servers. So each
// cluster has one place in the queue, however many Services it has.
package service

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/infrastructure/internal/resource/servicelb"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/infrastructure/internal/servicespec"
	"github.com/werft-capi/werft/infrastructure/internal/servicetargets"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
	"github.com/werft-capi/werft/internal/reconcile"
)

// timeSlice is how long a reconcile goes on to further Services before the other clusters get their turn.
const timeSlice = 5 * time.Second

// Reconciler reconciles the Services of each HetznerCluster.
type Reconciler struct {
	runner.Runner
	Projects  access.Projects
	Workloads clustercache.ClusterCache

	controller controller.Controller
	events     *workload.Recorder
	debouncer  runner.Debouncer
	// memories holds each cluster's *memory, by request.
	memories sync.Map
}

// scope is what one reconcile knows about a cluster. Its objects are the caches' own, and must not be changed.
type scope struct {
	*Reconciler
	*memory
	request ctrl.Request
	cluster *clusterv1.Cluster
	hetzner *infrav1.HetznerCluster
	timing  hcloud.Timing
	members []*member

	// The next three are set if the workload cluster answers. live reads without a cache.
	workload client.Client
	live     client.Reader
	services []*corev1.Service

	// The rest is set if Hetzner does.
	cloud servicelb.Cluster
	facts servicespec.Facts
	// certificatesErr is why the certificates are not known.
	certificatesErr error
	plan            *servicetargets.Plan
	// labelErr is why servers lack the labels that the plan has for them.
	labelErr error
	// searched says that this reconcile has asked Hetzner for the cluster's load balancers.
	searched bool
}

func (s *scope) enabled() bool { return s.hetzner.Spec.ServiceLoadBalancers.Enabled }

// Reconcile implements controller-runtime's Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hetzner, err := reconcile.GetShared(ctx, r.Client, req.Namespace, req.Name, &infrav1.HetznerCluster{})
	if hetzner == nil {
		r.memories.Delete(req)
		r.debouncer.SetSize(req, 0)
		return ctrl.Result{}, err
	}
	s := &scope{Reconciler: r, memory: r.memoryOf(req), request: req, hetzner: hetzner, timing: r.Projects.Pool.Timing()}
	if s.unused = s.unused && !s.enabled() && len(hetzner.Status.ServiceLoadBalancers) == 0; s.unused || annotations.IsExternallyManaged(hetzner) {
		return ctrl.Result{}, nil
	}
	if s.cluster, err = lookup.Cluster(ctx, r.Client, hetzner); s.cluster == nil {
		return ctrl.Result{}, err
	}
	if active, err := r.Active(ctx, s.cluster, hetzner); !active {
		return ctrl.Result{}, err
	}
	if err := s.listMembers(ctx); err != nil {
		return ctrl.Result{}, err
	}
	r.debouncer.SetSize(req, len(s.members))
	s.timers.begin(r.Clock.Now())
	var results reconcile.Results
	if hetzner.DeletionTimestamp.IsZero() && s.cluster.DeletionTimestamp.IsZero() { // Otherwise the cluster controller deletes it all.
		results.Add(s.reconcileServices(ctx))
	}
	results.Add(s.reconcileHooks(ctx))
	results.Add(reconcile.Result{RequeueAfter: s.timing.ResyncPeriod}, nil)
	return reconcile.ToControllerResult(results.Get())
}

func (s *scope) reconcileServices(ctx context.Context) (reconcile.Result, error) {
	cloudErr := s.openProject(ctx)
	if !s.enabled() && !s.served {
		if cloudErr != nil {
			return reconcile.Result{}, nil
		}
		if traces, err := s.hasTraces(ctx); !traces {
			s.unused = err == nil // Otherwise the next reconcile looks again.
			return reconcile.Result{}, nil
		}
	}
	s.served = true
	ctx = hcloud.WithWorkloadPriority(ctx, s.cloud.Owner.ID)
	if cloudErr == nil {
		s.facts = servicespec.Facts{Hetzner: s.hetzner, Network: s.cloud.Network}
		s.facts.Types, cloudErr = s.cloud.Project.LoadBalancerTypes(ctx)
	}
	var results reconcile.Results
	// Without the workload cluster, leaving machines are still taken out of the targets.
	if err := s.readWorkload(ctx); !errors.Is(err, clustercache.ErrClusterNotConnected) { // Connecting starts a reconcile.
		results.AddError(err)
	}
	if cloudErr != nil {
		results.AddError(errors.Join(reconcile.RetryWaitAfter(cloudErr, s.timing.RecheckInterval), s.reportUnavailable(ctx, cloudErr)))
		return results.Get()
	}
	s.certificatesErr = s.cloud.Project.ListCertificates(ctx, math.MaxInt64) // Once, to find those of an earlier manager.
	results.AddError(s.certificatesErr)

	entries := s.listEntries()
	if err := s.planTargets(ctx, entries); err != nil {
		return reconcile.Result{}, err
	}
	result, err := s.labelServers(ctx)
	results.Add(result, err)
	s.labelErr = err
	began := s.Clock.Now()
	for _, e := range entries {
		if s.Clock.Since(began) > timeSlice {
			results.Add(reconcile.Result{RequeueAfter: s.timing.PollInterval}, nil)
			break
		}
		results.Add(e.step(s, ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx, "Service", e.key)), e))
	}
	return results.Get()
}

// openProject sets cloud, once the cluster controller has found the cluster's resources to be its own.
func (s *scope) openProject(ctx context.Context) error {
	notReady := reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "the cluster's Hetzner project or network cannot be used")
	ownerID := record.Of(s.hetzner).OwnerID
	if ownerID == "" || !conditions.IsTrue(s.hetzner, infrav1.ProjectReadyCondition) {
		return notReady
	}
	project, err := s.Projects.Open(ctx, s.hetzner, hcloud.KindServer, hcloud.KindLoadBalancer, hcloud.KindNetwork)
	if err != nil {
		return err
	}
	s.cloud = servicelb.Cluster{Project: project, Hetzner: s.hetzner, Owner: resource.Owner{ID: ownerID, ClusterName: s.hetzner.Name}}
	if s.hetzner.Spec.HCloudNetwork.Enabled {
		if s.cloud.Network = project.Networks().Get(s.hetzner.Status.Network.ID); s.cloud.Network == nil {
			return notReady
		}
	}
	return nil
}

// hasTraces reports whether a cluster that has the field turned off has had it on. It starts no watch.
func (s *scope) hasTraces(ctx context.Context) (bool, error) {
	if len(s.cloud.LoadBalancers()) > 0 || slices.ContainsFunc(s.members, (*member).hooked) ||
		slices.ContainsFunc(s.cloud.Servers(), func(server *hcloud.Server) bool { return server.Labels[infrav1.ServiceTargetLabel] != "" }) {
		return true, nil
	}
	live, err := s.Workloads.GetUncachedClient(ctx, client.ObjectKeyFromObject(s.cluster))
	if err != nil {
		return false, err
	}
	var services metav1.PartialObjectMetadataList
	services.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ServiceList"))
	err = live.List(ctx, &services)
	return slices.ContainsFunc(services.Items, func(service metav1.PartialObjectMetadata) bool {
		return slices.Contains(service.Finalizers, infrav1.ServiceFinalizer)
	}), err
}
