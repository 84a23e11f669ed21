// Package timing shortens werft-hetzner's durations for tests.
package timing

import (
	"cmp"
	"time"

	"github.com/werft-capi/werft/infrastructure/internal/controller/machine"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Scale says what stands in for the provider's default durations.
type Scale struct {
	// Poll stands in for the poll interval of one second.
	Poll time.Duration
	// HalfMinute stands in for 30 seconds, of which the waits, backoffs and grace periods are multiples.
	HalfMinute time.Duration
	// Resync stands in for the resync period, and for that of the servers' count. Zero makes both the resync's default.
	Resync time.Duration
}

// Apply sets the durations in the provider's options.
func (s Scale) Apply(o *provider.Options) {
	o.Cloud.Timing = hcloud.Timing{
		PollInterval:     s.Poll,
		ResyncPeriod:     s.Resync,
		CountPeriod:      cmp.Or(s.Resync, hcloud.Timing{}.WithDefaults().ResyncPeriod),
		InFlightTimeout:  s.HalfMinute,
		MaxReadAge:       s.HalfMinute,
		RefusalBackoff:   s.HalfMinute,
		MaxRetryInterval: 2 * s.HalfMinute,
		RecheckInterval:  s.HalfMinute,
		BurstWindow:      s.HalfMinute,
		OutageTolerance:  2 * s.HalfMinute,
	}
	o.Machines = machine.Timing{ShutdownGrace: s.HalfMinute, FirstStatusGrace: s.HalfMinute, ConfirmInstallAfter: 4 * s.HalfMinute, BootPollInterval: 3 * s.HalfMinute / 2}
	o.HealthCheckLag = s.HalfMinute
	o.DeleteTimeout = min(2*s.HalfMinute, reconcile.DefaultDeleteTimeout)
}
