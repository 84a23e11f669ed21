//go:build linux

package main

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/werft-capi/werft/exp/internal/companionlease"
	"github.com/werft-capi/werft/internal/version"
)

// startExpirer watches over the companion NetworkPolicies beside the node's agent. stop waits for it to clean up.
func startExpirer(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		config, err := rest.InClusterConfig()
		if err == nil {
			config.UserAgent = "werft-mesh-agent/" + version.Get()
			expirer := &companionlease.Expirer{Filter: &companionlease.NFTables{}, Clock: clock.RealClock{}, Interval: 10 * time.Second}
			err = expirer.Run(ctx, config)
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot watch over the companions")
		}
	})
	return func() { cancel(); running.Wait() }
}
