package manager

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// heapHeadroom is how far a heap of more than this size may grow between two collections, or by minGCPercent if
	// that is more.
	heapHeadroom = 16 << 20
	minGCPercent = 25
)

// limitHeapGrowth has a large heap collected more often, until ctx ends. Go lets a heap double, though a manager's is
// mostly caches that live on. GOGC takes precedence.
func limitHeapGrowth(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	}, time.Second)
}

func gcPercent(liveBytes uint64) int {
	return max(minGCPercent, int(100*heapHeadroom/max(liveBytes, heapHeadroom)))
}
