package provider

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
)

// stopwatch measures how long machines take to be provisioned. It watches what was saved, so a pass that is
// repeated counts once, and a machine that arrives provisioned, by a move or from CAPH, does not count.
type stopwatch struct {
	*prometheus.HistogramVec
	informers cache.Informers
	run       runner.Runner
}

func newStopwatch(informers cache.Informers, run runner.Runner) stopwatch {
	return stopwatch{informers: informers, run: run, HistogramVec: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "werft_machine_provisioning_duration_seconds",
		Help:    "Time from a machine's creation until it had a providerID.",
		Buckets: []float64{10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 450, 600, 900, 1200, 1800, 3600, 7200},
	}, []string{"kind"})}
}

// Start implements manager.Runnable.
func (s stopwatch) Start(ctx context.Context) error {
	for kind, machine := range map[string]client.Object{"HCloudMachine": &infrav1.HCloudMachine{}, "HetznerBareMetalMachine": &infrav1.HetznerBareMetalMachine{}} {
		durations := s.WithLabelValues(kind) // From now on at zero, or rate() would miss the first machine.
		informer, err := s.informers.GetInformer(ctx, machine, cache.BlockUntilSynced(false))
		if err == nil {
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
				if obj, ok := after.(client.Object); ok && !everProvisioned(before) && everProvisioned(obj) {
					s.observe(ctx, obj, durations)
				}
			}})
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("watching %ss for metrics: %w", kind, err)
		}
	}
	return nil
}

func (s stopwatch) observe(ctx context.Context, machine client.Object, durations prometheus.Observer) {
	if selected, _ := s.run.Selects(ctx, machine); selected {
		durations.Observe(max(0, time.Since(machine.GetCreationTimestamp().Time).Seconds()))
	}
}

// everProvisioned asks both spec and status, since a re-apply may strip the one and a move drops the other.
func everProvisioned(obj any) bool {
	switch machine := obj.(type) {
	case *infrav1.HCloudMachine:
		return machine.Spec.ProviderID != "" || machine.Status.Initialization.Done()
	case *infrav1.HetznerBareMetalMachine:
		return machine.Spec.ProviderID != "" || machine.Status.Initialization.Done()
	default:
		return false
	}
}
