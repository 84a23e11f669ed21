// Package preflight finds names, ranges and addresses with which no Node can work, before anything is billed for them.
// It objects only to what is certain. What it cannot tell, such as where a DNS name leads, passes.
package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machinedeployments,verbs=list

const (
	cloudTemplateKind = "HCloudMachineTemplate"
	hostTemplateKind  = "HetznerBareMetalMachineTemplate"
)

// Plan is what a cluster's manifests ask for.
type Plan struct {
	Cluster *clusterv1.Cluster
	Hetzner *infrav1.HetznerCluster
	// Network is nil if the cluster has none, or none yet.
	Network *hcloud.Network

	// controlPlane is nil if it is missing or of another kind.
	controlPlane *controlplanev1.KubeadmControlPlane
	pools        []pool
	// longTemplates are the namespace's machine templates whose names are too long for a MachineDeployment.
	longTemplates []template
}

// template names a machine template.
type template struct{ kind, name string }

// pool is a control plane or a MachineDeployment.
type pool struct {
	// title is its kind and name.
	title        string
	controlPlane bool
	replicas     int
	// surges says that a rollout adds a machine before it removes one.
	surges   bool
	template template
	// cloud is nil for hosts, and if the template is missing.
	cloud *infrav1.HCloudMachineSpec
}

// Read adds the control plane, the MachineDeployments and their templates. Only the templates are in the cache.
func (p *Plan) Read(ctx context.Context, cache, api client.Reader) error {
	controlPlane, err := lookup.KubeadmControlPlane(ctx, api, p.Cluster)
	if err != nil {
		return err
	}
	var deployments clusterv1.MachineDeploymentList
	if err := api.List(ctx, &deployments, client.InNamespace(p.Cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: p.Cluster.Name}); err != nil {
		return fmt.Errorf("listing MachineDeployments: %w", err)
	}
	err = p.SetPools(controlPlane, deployments.Items, func(name string) (*infrav1.HCloudMachineTemplate, error) {
		return reconcile.GetShared(ctx, cache, p.Cluster.Namespace, name, &infrav1.HCloudMachineTemplate{})
	})
	if err != nil {
		return err
	}
	return p.readLongTemplates(ctx, cache)
}

// SetPools is Read for objects that are at hand. The control plane may be nil, and so may a template.
func (p *Plan) SetPools(kcp *controlplanev1.KubeadmControlPlane, deployments []clusterv1.MachineDeployment, cloudTemplate func(name string) (*infrav1.HCloudMachineTemplate, error)) error {
	if p.controlPlane = kcp; kcp != nil {
		ref := kcp.Spec.MachineTemplate.Spec.InfrastructureRef
		p.pools = append(p.pools, pool{
			title: "KubeadmControlPlane " + kcp.Name, controlPlane: true, replicas: int(ptr.Deref(kcp.Spec.Replicas, 1)),
			surges: surges(kcp.Spec.Rollout.Strategy.RollingUpdate.MaxSurge), template: template{ref.Kind, ref.Name},
		})
	}
	for i := range deployments {
		spec := &deployments[i].Spec
		ref, strategy := spec.Template.Spec.InfrastructureRef, spec.Rollout.Strategy
		p.pools = append(p.pools, pool{
			title: "MachineDeployment " + deployments[i].Name, replicas: int(ptr.Deref(spec.Replicas, 1)), template: template{ref.Kind, ref.Name},
			surges: strategy.Type != clusterv1.OnDeleteMachineDeploymentStrategyType && surges(strategy.RollingUpdate.MaxSurge),
		})
	}
	for i, each := range p.pools {
		if each.template.kind != cloudTemplateKind {
			continue
		}
		found, err := cloudTemplate(each.template.name)
		if err != nil {
			return err
		}
		if found != nil {
			p.pools[i].cloud = &found.Spec.Template.Spec
		}
	}
	return nil
}

func surges(maxSurge *intstr.IntOrString) bool {
	return maxSurge == nil || (maxSurge.String() != "0" && maxSurge.String() != "0%")
}

// Complete reports whether the manifests seem to have arrived. They are applied one by one, and the HetznerCluster
// comes early. Nothing tells that a cluster is to have no workers, so the caller must not wait for long.
func (p *Plan) Complete() bool {
	if p.Cluster.Spec.ControlPlaneRef.Kind != lookup.KubeadmControlPlaneKind {
		return true
	}
	lacksTemplate := func(each pool) bool { return each.template.kind == cloudTemplateKind && each.cloud == nil }
	return p.controlPlane != nil && len(p.pools) > 1 && !slices.ContainsFunc(p.pools, lacksTemplate) && !p.hasLongName()
}

// manifestPolls is the number of poll intervals for which a new cluster waits for its control plane and its pools.
const manifestPolls = 10

// AwaitManifests returns a WaitError while a cluster is so new that more of its manifests may be on their way.
func AwaitManifests(hetzner *infrav1.HetznerCluster, clock clock.PassiveClock, timing hcloud.Timing) error {
	if clock.Since(hetzner.CreationTimestamp.Time) >= manifestPolls*timing.PollInterval {
		return nil
	}
	return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "waiting for the cluster's control plane and pools").RetryAfter(timing.PollInterval)
}

// Check returns a WaitError for the first reason why the cluster cannot work, or nil.
func (p *Plan) Check() error {
	return cmp.Or(p.checkNames(), p.checkServiceRanges(), p.checkAgentPodRanges(), p.checkPodRanges(), p.checkPodCapacity(), p.checkPools())
}

// Recheck has an objection checked again soon. Neither pools nor a network's routes and subnets are watched, so it also
// has the network, which may be nil, read again.
func Recheck(project *hcloud.Project, network *hcloud.Network, why error) error {
	waits, _ := reconcile.Split(why)
	if len(waits) == 0 {
		return why
	}
	if network != nil {
		_ = project.Networks().ReadWithin(network, project.Timing().MaxReadAge) // The objection says more than that a read is under way.
	}
	return waits[0].RetryAfter(RecheckInterval(project))
}

// RecheckInterval is the time between two checks of what is held. Its default is ten seconds.
func RecheckInterval(project *hcloud.Project) time.Duration {
	return project.Timing().RecheckInterval / 3
}
