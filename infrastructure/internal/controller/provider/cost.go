package provider

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
)

var (
	clusterCost = prometheus.NewDesc("werft_hetznercluster_monthly_cost",
		"Monthly price of a cluster's cloud servers and load balancer, without VAT.", []string{"namespace", "cluster", "name", "currency"}, nil)
	machineCost = prometheus.NewDesc("werft_hcloudmachine_monthly_cost",
		"Monthly price of a cloud server and its addresses, without VAT.", []string{"namespace", "cluster", "name", "currency"}, nil)
)

// CostCollector reports the prices in status as metrics. It reads the cache at each scrape, so a
// series ends with its object.
type CostCollector struct {
	Gate pass.Gate
}

// Describe implements prometheus.Collector.
func (CostCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- clusterCost
	descriptions <- machineCost
}

// Collect implements prometheus.Collector. While the cache is still filling, it reports nothing.
func (c CostCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	report := func(description *prometheus.Desc, obj client.Object, cost *infrav1.Cost) {
		if selected, _ := c.Gate.Selects(ctx, obj); !selected || cost == nil {
			return
		}
		if net, err := strconv.ParseFloat(cost.Net, 64); err == nil {
			metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, net, obj.GetNamespace(), pass.ClusterName(obj), obj.GetName(), cost.Currency)
		}
	}
	var clusters infrav1.HetznerClusterList
	var machines infrav1.HCloudMachineList
	if c.Gate.Client.List(ctx, &clusters, client.UnsafeDisableDeepCopy) != nil || c.Gate.Client.List(ctx, &machines, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	for i := range clusters.Items {
		report(clusterCost, &clusters.Items[i], clusters.Items[i].Status.MonthlyCost)
	}
	for i := range machines.Items {
		report(machineCost, &machines.Items[i], machines.Items[i].Status.MonthlyCost)
	}
}
