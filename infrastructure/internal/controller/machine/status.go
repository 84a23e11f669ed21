package machine

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/migration"
	"github.com/werft-capi/werft/internal/reconcile"
)

// grace returns how much longer a new machine may wait for its Machine and its bootstrap data before status
// says so. Every machine begins with these waits.
func (v *visit) grace(outcome error) time.Duration {
	ordinary := reconcile.HasReason(outcome, infrav1.WaitingForMachineReason) || reconcile.HasReason(outcome, infrav1.WaitingForBootstrapDataReason)
	if !ordinary || len(v.hcloud.Status.Conditions) > 0 {
		return 0
	}
	return min(v.Timing.FirstStatusGrace, time.Until(v.hcloud.CreationTimestamp.Add(v.Timing.FirstStatusGrace)))
}

// keep describes a server in status, repairs its labels and reports other drift. server may be nil.
func (v *visit) keep(ctx context.Context, server *hcloud.Server) error {
	if server == nil {
		return nil
	}
	status := &v.hcloud.Status
	status.ServerType, status.Region, status.FailureDomain = server.Type, server.Location, server.Location
	status.ServerID, status.InstanceState = server.ID, string(server.Status)
	if !v.provisioned() {
		return nil
	}
	status.Addresses = addresses(server, v.hetzner.Status.Network.ID)
	if last, err := time.Parse(time.RFC3339, v.hcloud.Annotations[infrav1.LastRemediatedAnnotation]); err == nil {
		status.LastRemediatedAt = new(metav1.NewTime(last.Local()))
	}
	prices, err := v.project.Prices(ctx)
	if err == nil {
		status.MonthlyCost = prices.Total(nil, server)
	}
	return errors.Join(err, pass.Report(v.hcloud, infrav1.ServerInSyncCondition, errors.Join(v.drift(server), v.ensureLabels(ctx, server))))
}

// addresses puts the address in the cluster's network first, which makes it the Node's.
func addresses(server *hcloud.Server, networkID int64) []clusterv1.MachineAddress {
	var list []clusterv1.MachineAddress
	for _, attachment := range server.Private {
		if !attachment.IP.IsValid() {
			continue
		}
		at := len(list)
		if attachment.NetworkID == networkID {
			at = 0
		}
		list = slices.Insert(list, at, clusterv1.MachineAddress{Type: clusterv1.MachineInternalIP, Address: attachment.IP.String()})
	}
	for _, ip := range []netip.Addr{server.IPv4, server.IPv6} {
		if ip.IsValid() {
			list = append(list, clusterv1.MachineAddress{Type: clusterv1.MachineExternalIP, Address: ip.String()})
		}
	}
	return list
}

// drift reports changes by hand that only a reboot or a new server would undo.
func (v *visit) drift(server *hcloud.Server) error {
	spec, public, networkID := v.hcloud.Spec, v.publicNetwork(), v.hetzner.Status.Network.ID
	isType := func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), server.Type) }
	var found []string
	for _, check := range []struct {
		drifted bool
		what    string
	}{
		{!isType(spec.Type) && !slices.ContainsFunc(spec.FallbackTypes, isType), "has the type " + server.Type},
		{server.Name != v.hcloud.Name, "is named " + server.Name},
		{networkID != 0 && !server.Private.In(networkID).IsValid(), "is not in the cluster's network"},
		{server.IPv4.IsValid() != public.EnableIPv4, "differs from publicNetwork.enableIPv4"},
		{server.IPv6.IsValid() != public.EnableIPv6, "differs from publicNetwork.enableIPv6"},
		{spec.PlacementGroupName != "" && server.PlacementGroupID == 0, "is in no placement group"},
	} {
		if check.drifted {
			found = append(found, check.what)
		}
	}
	if len(found) == 0 {
		return nil
	}
	return reconcile.Waitf(infrav1.DriftedReason, "the server %s: undo that at Hetzner, or delete the Machine to get a new one", strings.Join(found, ", and "))
}

// labels returns the labels that the server should have.
func (v *visit) labels() (hcloud.Labels, error) {
	own, err := labelling.Parse(v.hcloud.Annotations[infrav1.HCloudLabelsAnnotation])
	if err != nil {
		return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "annotation %s: %v", infrav1.HCloudLabelsAnnotation, err)
	}
	return labelling.ForServer(v.hetzner, v.ownerID, v.hcloud.Name, v.controlPlane(), own), nil
}

func (v *visit) ensureLabels(ctx context.Context, server *hcloud.Server) error {
	want, err := v.labels()
	if err != nil {
		return err
	}
	keys := labelling.UserKeys(want)
	if merged := labelling.Merge(server.Labels, want, v.book.LabelKeys); !migration.SameLabels(server.Labels, merged) {
		if err := v.book.Update(ctx, func(r *infrav1.Record) { r.LabelKeys = append(r.LabelKeys, keys...) }); err != nil {
			return err
		}
		return pass.Outcome(v.project.Servers().SetLabels(ctx, server, merged))
	}
	return v.book.Update(ctx, func(r *infrav1.Record) { r.LabelKeys = keys })
}
