package host

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// The results that count only once they have been seen several times in a row.
const (
	missTimeout      = "Timeout"
	missSilence      = "Silence"
	missRefusal      = "ResetRefused"
	missFirstContact = "FirstContact"
)

// missesNeeded is how many checks in a row settle a result. A reset that Robot refuses may use up its
// tightest limit, so it is tried only twice. So is the first contact, which every blank server misses.
func missesNeeded(reason string) int32 {
	if reason == missRefusal || reason == missFirstContact {
		return 2
	}
	return 6
}

// persists counts a check with this result, and reports whether enough of them, a poll apart, have had it.
// Time alone shows nothing: the manager may have been down, and the first dial after that may fail.
// A pass counts only its first result, and one that counts none starts the count again.
func (v *visit) persists(reason string) bool {
	misses := v.record.Misses
	switch {
	case v.missed:
	case misses == nil || misses.Reason != reason:
		misses = &infrav1.HostMisses{Reason: reason, Count: 1, Last: *v.now()}
	case misses.Count < missesNeeded(reason) && v.Clock.Since(misses.Last.Time) >= v.Poll:
		misses.Count, misses.Last = misses.Count+1, *v.now()
	}
	v.record.Misses, v.missed = misses, true
	return misses.Count >= missesNeeded(misses.Reason)
}

// timedOut reports whether d has passed since start, and the checks since then have all been in vain.
func (v *visit) timedOut(start *metav1.Time, d time.Duration) bool {
	return v.elapsed(start, d) && v.persists(missTimeout)
}

// elapsed reports whether d has passed since start. Time before the last pause or move does not count.
func (v *visit) elapsed(start *metav1.Time, d time.Duration) bool {
	if start == nil {
		return false
	}
	if resumed := conditions.GetLastTransitionTime(v.host, clusterv1.PausedCondition); start.Before(resumed) {
		start = resumed
	}
	return v.Clock.Since(start.Time) > d
}
