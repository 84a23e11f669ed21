package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// readyConditions make up Ready. Each depends only on those before it.
var readyConditions = []string{
	infrav1.ProjectReadyCondition,
	infrav1.NetworkReadyCondition,
	infrav1.RoutesReadyCondition,
	infrav1.LoadBalancerReadyCondition,
	infrav1.EndpointReadyCondition,
	infrav1.FirewallsReadyCondition,
	infrav1.PlacementGroupsReadyCondition,
}

// report sets a step's condition. One that the spec has no use for only shows while it has a complaint.
func (v *visit) report(conditionType string, used bool, outcome error) error {
	if !used && (outcome == nil || !conditions.Has(v.hetzner, conditionType) && onlyWaits(outcome)) {
		conditions.Delete(v.hetzner, conditionType)
		return outcome
	}
	return pass.Report(v.hetzner, conditionType, outcome)
}

func onlyWaits(outcome error) bool {
	return reconcile.HasReason(outcome, infrav1.WaitingForHetznerReason) || reconcile.HasReason(outcome, infrav1.WaitingForInfrastructureReason)
}

func (v *visit) reportFailureDomains() {
	var domains infrav1.FailureDomains
	for _, region := range sets.List(sets.New(v.hetzner.Spec.ControlPlaneRegions...)) {
		domains = append(domains, clusterv1.FailureDomain{Name: string(region), ControlPlane: new(true)})
	}
	v.hetzner.Status.FailureDomains = domains
}

func (v *visit) reportLoadBalancer(lb *hcloud.LoadBalancer, network *hcloud.Network) {
	status := &infrav1.LoadBalancerStatus{ID: lb.ID, Protected: lb.Protected}
	if lb.Public {
		status.IPv4, status.IPv6 = addrText(lb.IPv4), addrText(lb.IPv6)
	}
	if network != nil {
		status.InternalIP = addrText(lb.Private.In(network.ID))
	}
	if service := serviceOn(lb, int(v.hetzner.Spec.APIPort())); service != nil {
		status.ProxyProtocolEnabled = service.ProxyProtocol
	}
	for _, target := range lb.Targets {
		if target.ServerID != 0 {
			status.Targets = append(status.Targets, infrav1.TargetStatus{Type: "server", ServerID: target.ServerID})
		} else if target.IP.IsValid() {
			status.Targets = append(status.Targets, infrav1.TargetStatus{Type: "ip", IP: target.IP.String(), Leaving: v.markedLeaving(target.IP)})
		}
	}
	v.hetzner.Status.ControlPlaneLoadBalancer = status
}

func addrText(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}

// reportOrphans only tells. While the cluster lives, a server without a machine may be one whose object
// is about to be restored.
func (v *visit) reportOrphans() {
	var orphans []string
	for _, server := range v.orphans() {
		if !server.InTransition() && v.project.Servers().CheckIdle(server) == nil {
			orphans = append(orphans, fmt.Sprintf("%s (%d)", server.Name, server.ID))
		}
	}
	condition := metav1.Condition{Type: infrav1.ServersAccountedForCondition, Status: metav1.ConditionTrue, Reason: clusterv1.ReadyReason}
	if len(orphans) > 0 {
		const shown = 10
		if len(orphans) > shown {
			orphans = append(orphans[:shown], fmt.Sprintf("and %d more", len(orphans)-shown))
		}
		condition.Status, condition.Reason = metav1.ConditionFalse, infrav1.OrphanedServersReason
		condition.Message = "these servers have the cluster's owner label and no machine, and keep their targets, routes and firewalls; restore their Machines or delete them, or they go with the cluster: " + strings.Join(orphans, ", ")
		if condition.Message != conditions.GetMessage(v.hetzner, condition.Type) {
			orphansEvent.Emit(v.Recorder, v.hetzner, "%s", condition.Message)
		}
	}
	conditions.Set(v.hetzner, condition)
}

// reportCost counts orphans too, since they are billed. lb may be nil.
func (v *visit) reportCost(ctx context.Context, lb *hcloud.LoadBalancer) error {
	if lb == nil && v.hetzner.Spec.ControlPlaneLoadBalancer.Enabled && v.project.Require(hcloud.KindNetwork, hcloud.KindLoadBalancer) != nil {
		return nil // The sum would lack the load balancer.
	}
	prices, err := v.project.Prices(ctx)
	if err == nil {
		v.hetzner.Status.MonthlyCost = prices.Total(lb, v.ownServers()...)
	}
	return err
}
