package manager

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/werft-capi/werft/internal/version"
)

// Export serves the collectors' metrics once mgr leads. A standby that reported the same objects would
// double every sum.
func (o Options) Export(mgr ctrl.Manager, collectors ...prometheus.Collector) error {
	if o.Metrics == nil {
		return nil
	}
	return mgr.Add(manager.RunnableFunc(func(context.Context) error {
		for _, collector := range collectors {
			if err := o.Metrics.Register(collector); err != nil {
				return fmt.Errorf("registering metrics: %w", err)
			}
		}
		return nil
	}))
}

// registerInfoMetrics adds the metrics that name this manager, so that queries need not know how a scrape names its job.
func (o Options) registerInfoMetrics(mgr ctrl.Manager, provider string) error {
	one := func(name, help string, labels prometheus.Labels) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return 1 })
	}
	return errors.Join(
		o.Metrics.Register(one("werft_build_info", "Always 1. The labels say which manager this is.",
			prometheus.Labels{"provider": provider, "version": version.Get()})),
		o.Export(mgr, one("werft_leader_info", "Always 1, and absent on a standby. Each shard has a lease of its own.",
			prometheus.Labels{"provider": provider, "lease": o.leaseName(provider)})),
	)
}
