package server

import (
	"context"
	"slices"
	"strings"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/migration"
	"github.com/werft-capi/werft/internal/reconcile"
)

const startingMessage = "Hetzner is starting the server"

// Starting is the Result for a new server that Hetzner is working on. Any change of the server enqueues its machine.
func Starting(s *Scope) reconcile.Result {
	return reconcile.InProgress(infrav1.ServerStartingReason, startingMessage, s.Project.Timing().ResyncPeriod)
}

// Start takes a server that has never run to its first boot. It is done once that runs with all its addresses.
func Start(ctx context.Context, s *Scope, server *hcloud.Server, installer *Installer) (reconcile.Result, error) {
	// A restored machine's server may have changed since the inventory last read it.
	if err := s.Project.Servers().ReadSince(server, s.HCloudMachine.CreationTimestamp.Time); reconcile.HasReason(err, infrav1.HetznerUnreachableReason) {
		return reconcile.Result{}, err
	} else if err != nil || server.InTransition() {
		return Starting(s), nil
	}
	network, subnet, err := clusterNetwork(s.Project, s.Hetzner)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case network != nil && !server.Private.In(network.ID).IsValid():
		return s.Project.AttachServer(ctx, server, network, subnet)
	case network != nil && !subnet.Contains(server.Private.In(network.ID)) && server.Off() && network.CloudSubnets() > 1:
		return s.Project.DetachServer(ctx, server, network)
	case !server.Running() && !server.Off():
		return reconcile.Result{}, s.Project.Servers().AwaitFix(server, reconcile.Waitf(infrav1.ServerStartingReason, startingMessage))
	case s.HCloudMachine.Spec.ImageURL != "":
		if result, err := installer.install(ctx, s, server); err != nil || !result.Done() {
			return result, err
		}
	}
	if server.Off() { // It was created switched off, or Hetzner has failed to start it, which happens.
		return s.Project.PowerOn(ctx, server)
	}
	return reconcile.Result{}, nil
}

// CheckRunning is for a server that has run before. One that was switched off stays off: someone had a reason.
func CheckRunning(server *hcloud.Server) error {
	if server.Running() || server.Status == hcloudgo.ServerStatusMigrating {
		return nil
	}
	return reconcile.Waitf(infrav1.ServerNotRunningReason, "the server is %s: start it at Hetzner, or delete the Machine", server.Status)
}

// CheckDrift reports changes by hand that only a reboot or a new server would undo.
func CheckDrift(machine *infrav1.HCloudMachine, hetzner *infrav1.HetznerCluster, server *hcloud.Server) error {
	spec, public, networkID := &machine.Spec, caph.PublicNetwork(machine, hetzner), hetzner.Status.Network.ID
	isType := func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), server.Type) }
	var found []string
	note := func(drifted bool, what string) {
		if drifted {
			found = append(found, what)
		}
	}
	note(!isType(spec.Type) && !slices.ContainsFunc(spec.FallbackTypes, isType), "has the type "+server.Type)
	note(!namedAfter(server, machine.Name), "is named "+server.Name)
	note(networkID != 0 && !server.Private.In(networkID).IsValid(), "is not in the cluster's network")
	note(server.IPv4.IsValid() != public.EnableIPv4, "differs from publicNetwork.enableIPv4")
	note(server.IPv6.IsValid() != public.EnableIPv6, "differs from publicNetwork.enableIPv6")
	note(spec.PlacementGroupName != "" && server.PlacementGroupID == 0, "is in no placement group")
	if len(found) == 0 {
		return nil
	}
	return reconcile.Waitf(infrav1.DriftedReason, "the server %s: undo that at Hetzner, or delete the Machine to get a new one", strings.Join(found, ", and "))
}

func desiredLabels(s *Scope) (hcloud.Labels, error) {
	own, err := labelling.Parse(s.HCloudMachine.Annotations[infrav1.HCloudLabelsAnnotation])
	if err != nil {
		return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "annotation %s: %v", infrav1.HCloudLabelsAnnotation, err)
	}
	return labelling.ForServer(s.Hetzner, s.OwnerID, s.HCloudMachine.Name, s.ControlPlane(), own), nil
}

// EnsureLabels adds the labels that the server should have, and removes those of ours that it should have no more.
func EnsureLabels(ctx context.Context, s *Scope, server *hcloud.Server) (reconcile.Result, error) {
	want, err := desiredLabels(s)
	if err != nil {
		return reconcile.Result{}, err
	}
	keys, merged := labelling.UserKeys(want), labelling.Merge(server.Labels, want, s.Record.LabelKeys)
	if migration.SameLabels(server.Labels, merged) {
		return reconcile.Result{}, s.Record.Update(ctx, func(r *infrav1.Record) { r.LabelKeys = keys })
	}
	if err := s.Record.Update(ctx, func(r *infrav1.Record) { r.LabelKeys = append(r.LabelKeys, keys...) }); err != nil {
		return reconcile.Result{}, err
	}
	return s.Project.Servers().SetLabels(ctx, server, merged)
}
