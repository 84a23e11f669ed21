package baremetalmachine

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/reconcile"
)

// changedRetry is a fallback. The newer version of a machine normally starts the next reconcile sooner.
const changedRetry = time.Second

var hostClaimed = reconcile.Event{Reason: "HostClaimed", Action: "Claim"}

// claimHost finds the machine a host. The claim is a write to the host that fails if anyone else wrote first,
// and is made only after a fresh list has shown that the machine holds none.
func claimHost(ctx context.Context, r reconcile.Runner, machine *infrav1.HetznerBareMetalMachine, cached pool.Pool) (*infrav1.HetznerBareMetalHost, error) {
	if _, err := cached.Pick(machine, r.WatchFilter); err != nil {
		return nil, err
	}
	err := reconcile.Patch(ctx, r.Client, machine, func(m *infrav1.HetznerBareMetalMachine) {
		controllerutil.AddFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
	})
	if err != nil {
		return nil, err
	}

	fresh, err := pool.Read(ctx, r.APIReader, client.InNamespace(machine.Namespace))
	if host := fresh.HostOf(machine); err != nil || host != nil {
		return host, err
	}
	if !slices.ContainsFunc(fresh.Machines, func(m infrav1.HetznerBareMetalMachine) bool {
		return m.UID == machine.UID && m.Generation == machine.Generation
	}) {
		return nil, reconcile.Waitf(infrav1.WaitingForMachineReason, "the machine has just changed").RetryAfter(changedRetry)
	}
	nearby := func(host infrav1.HetznerBareMetalHost) bool { return host.Namespace == machine.Namespace }
	fresh.Hosts = append(fresh.Hosts, slices.DeleteFunc(slices.Clone(cached.Hosts), nearby)...)
	host, err := fresh.Pick(machine, r.WatchFilter)
	if err != nil {
		return nil, err
	}
	host = reconcile.Copy(host)
	err = reconcile.Patch(ctx, r.Client, host, func(host *infrav1.HetznerBareMetalHost) {
		controllerutil.AddFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
		host.Spec.ConsumerRef = hostrecord.ConsumerRef(host, machine.Name)
		if machine.Spec.ProviderID == "" {
			// This marks a claim on which no work has begun. The host drops it if the machine vanishes.
			host.Spec.ConsumerRef.UID = machine.UID
		}
	})
	if err != nil {
		return nil, err
	}
	ctrl.LoggerFrom(ctx).Info("Claimed a host", "HetznerBareMetalHost", client.ObjectKeyFromObject(host), "serverID", host.Spec.ServerID)
	hostClaimed.Emit(r.Recorder, machine, "Claimed host %s, which is server %d", host.Name, host.Spec.ServerID)
	return host, nil
}

// checkReadyToClaim keeps a machine that could not be installed from taking a host. owner may be nil.
func checkReadyToClaim(cluster *clusterv1.Cluster, owner *clusterv1.Machine, machine *infrav1.HetznerBareMetalMachine) error {
	switch invalid := installimage.Check(machine.Spec.InstallImage); {
	case machine.Spec.ProviderID != "":
		return nil
	case invalid != nil:
		return reconcile.Waitf(infrav1.InvalidConfigurationReason, "spec.installImage.%v", invalid)
	case owner == nil:
		return reconcile.Waitf(infrav1.WaitingForMachineReason, "no Machine owns this object yet")
	case !owner.DeletionTimestamp.IsZero():
		return reconcile.Waitf(infrav1.WaitingForMachineReason, "the Machine is being deleted")
	case !ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false):
		return reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "the HetznerCluster is not provisioned yet")
	case owner.Spec.Bootstrap.DataSecretName == nil:
		return reconcile.Waitf(infrav1.WaitingForBootstrapDataReason, "the Machine has no bootstrap data yet")
	default:
		return nil
	}
}
