package provider

import (
	"cmp"
	"context"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/statemetrics"
)

var (
	clusterCost = prometheus.NewDesc("werft_hetznercluster_monthly_cost",
		"Monthly price of a cluster's cloud servers and load balancer, without VAT.", []string{"namespace", "cluster", "name", "currency"}, nil)
	machineCost = prometheus.NewDesc("werft_hcloudmachine_monthly_cost",
		"Monthly price of a cloud server and its addresses, without VAT.", []string{"namespace", "cluster", "name", "currency"}, nil)
	clusterProject = prometheus.NewDesc("werft_hetznercluster_project_info",
		"Always 1. The label project is that of the cluster's requests and budget.", []string{"namespace", "cluster", "name", "project"}, nil)
	hostState = prometheus.NewDesc("werft_baremetalhost_state",
		"Always 1. The label gives the state that a host is in.", []string{"namespace", "cluster", "name", "state"}, nil)
)

// newCensus reports the provider's objects as metrics.
func newCensus(run runner.Runner) prometheus.Collector {
	const ready = clusterv1.ReadyCondition
	return statemetrics.Collector{
		Cache: run.Client,
		Selects: func(ctx context.Context, obj client.Object) bool {
			selected, _ := run.Selects(ctx, obj) // It fails only while the cache is filling.
			return selected
		},
		Kinds: []statemetrics.Kind{
			statemetrics.Of(&infrav1.HetznerClusterList{}, reportCluster, ready,
				infrav1.ServersAccountedForCondition, infrav1.WorkloadSecretsReadyCondition, infrav1.RemediationAllowedCondition),
			statemetrics.Of(&infrav1.HCloudMachineList{}, reportMachine, ready, infrav1.ServerInSyncCondition),
			statemetrics.Of(&infrav1.HetznerBareMetalHostList{}, reportHost, ready, infrav1.CleanedCondition, infrav1.SSHKeyCurrentCondition),
			statemetrics.Of[*infrav1.HetznerBareMetalMachine](&infrav1.HetznerBareMetalMachineList{}, nil, ready),
		},
		Details: []*prometheus.Desc{clusterCost, machineCost, clusterProject, hostState},
	}
}

func reportCluster(cluster *infrav1.HetznerCluster, gauge statemetrics.Gauge) {
	reportCost(clusterCost, cluster, cluster.Status.MonthlyCost, gauge)
	if digest := record.Of(cluster).TokenDigest; digest != "" {
		gauge(clusterProject, 1, cluster.Namespace, lookup.ClusterName(cluster), cluster.Name, digest)
	}
}

func reportMachine(machine *infrav1.HCloudMachine, gauge statemetrics.Gauge) {
	reportCost(machineCost, machine, machine.Status.MonthlyCost, gauge)
}

func reportCost(description *prometheus.Desc, obj client.Object, cost *infrav1.Cost, gauge statemetrics.Gauge) {
	if cost == nil {
		return
	}
	if net, err := strconv.ParseFloat(cost.Net, 64); err == nil {
		gauge(description, net, obj.GetNamespace(), lookup.ClusterName(obj), obj.GetName(), cost.Currency)
	}
}

func reportHost(host *infrav1.HetznerBareMetalHost, gauge statemetrics.Gauge) {
	record, _ := host.Record() // The host's Ready condition reports a damaged one.
	gauge(hostState, 1, host.Namespace, lookup.ClusterName(host), host.Name, cmp.Or(string(record.State), "Unknown"))
}
