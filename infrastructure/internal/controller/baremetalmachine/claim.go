package baremetalmachine

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/reconcile"
)

// claim finds the machine a host. The claim is a write to the host that fails if anyone else wrote first,
// and is made only after a fresh list has shown that the machine holds none. machine is kept up to date.
func (r *Reconciler) claim(ctx context.Context, machine *infrav1.HetznerBareMetalMachine, cached pool.Pool) (*infrav1.HetznerBareMetalHost, error) {
	if _, err := r.choose(cached, machine); err != nil {
		return nil, err
	}
	err := reconcile.Patch(ctx, r.Client, machine, func(m *infrav1.HetznerBareMetalMachine) {
		controllerutil.AddFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
	})
	if err != nil {
		return nil, err
	}

	fresh, err := pool.Read(ctx, r.APIReader, client.InNamespace(machine.Namespace))
	if err != nil {
		return nil, err
	}
	if host := fresh.HostOf(machine); host != nil {
		return host, nil
	}
	if !slices.ContainsFunc(fresh.Machines, func(m infrav1.HetznerBareMetalMachine) bool {
		return m.UID == machine.UID && m.Generation == machine.Generation
	}) {
		return nil, reconcile.Waitf(infrav1.WaitingForMachineReason, "the machine has just changed").RetryAfter(time.Second)
	}
	nearby := func(host infrav1.HetznerBareMetalHost) bool { return host.Namespace == machine.Namespace }
	fresh.Hosts = append(fresh.Hosts, slices.DeleteFunc(slices.Clone(cached.Hosts), nearby)...)
	host, err := r.choose(fresh, machine)
	if err != nil {
		return nil, err
	}
	host = reconcile.Copy(host)
	err = reconcile.Patch(ctx, r.Client, host, func(host *infrav1.HetznerBareMetalHost) {
		controllerutil.AddFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
		host.Spec.ConsumerRef = &corev1.ObjectReference{
			APIVersion: infrav1.GroupVersion.String(), Kind: "HetznerBareMetalMachine", Namespace: machine.Namespace, Name: machine.Name,
		}
		if machine.Spec.ProviderID == "" {
			// This marks a claim on which no work has begun. The host drops it if the machine vanishes.
			host.Spec.ConsumerRef.UID = machine.UID
		}
	})
	if err != nil {
		return nil, err
	}
	hostClaimed.Emit(r.Recorder, machine, "Claimed host %s, which is server %d", host.Name, host.Spec.ServerID)
	return host, nil
}

// choose never gives a machine that has run any server but its own.
func (r *Reconciler) choose(all pool.Pool, machine *infrav1.HetznerBareMetalMachine) (*infrav1.HetznerBareMetalHost, error) {
	if machine.Spec.ProviderID == "" {
		return all.Pick(pool.Request{Machine: machine, WatchFilter: r.WatchFilter})
	}
	for i := range all.Hosts {
		if host := &all.Hosts[i]; host.Namespace == machine.Namespace && host.Spec.ServerID == machine.ServerID() && pool.Unclaimed(host) {
			return host, nil
		}
	}
	return nil, reconcile.Waitf(infrav1.HostNotFoundReason, "no free HetznerBareMetalHost has the server of %s: create it again, or delete the Machine", machine.Spec.ProviderID)
}

// checkReadyToClaim keeps a machine that could not be installed from taking a host.
func checkReadyToClaim(cluster *clusterv1.Cluster, owner *clusterv1.Machine, machine *infrav1.HetznerBareMetalMachine) error {
	if machine.Spec.ProviderID != "" {
		return nil
	}
	if err := installimage.Check(machine.Spec.InstallImage); err != nil {
		return reconcile.Waitf(infrav1.InvalidConfigurationReason, "spec.installImage.%v", err)
	}
	switch {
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
