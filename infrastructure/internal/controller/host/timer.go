package host

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// The results that count only once they have been seen several times in a row. They are stored in the record.
const (
	missTimeout      = "Timeout"
	missSilence      = "Silence"
	missRefusal      = "ResetRefused"
	missFirstContact = "FirstContact"
)

// missesNeeded is how many checks in a row confirm a result. A reset that Robot refuses may use up its
// tightest limit, so it is tried only twice. So is the first contact, which every blank server misses.
func missesNeeded(reason string) int32 {
	if reason == missRefusal || reason == missFirstContact {
		return 2
	}
	return 6
}

// timer decides when a host has been waited for long enough. Time alone shows nothing: the manager may have been
// down, and the first login after that may fail. So the checks that missed are counted in the record.
type timer struct {
	host   *infrav1.HetznerBareMetalHost
	record *infrav1.HostRecord
	clock  clock.PassiveClock
	poll   time.Duration
	// counted says that this reconcile has counted a miss. One that counts none starts the count again.
	counted bool
}

// now returns the time as it is stored.
func (t *timer) now() *metav1.Time { return new(metav1.NewTime(t.clock.Now()).Rfc3339Copy()) }

// persists counts a check with this result, and reports whether enough of them, a poll apart, have had it. A
// reconcile counts only its first result.
func (t *timer) persists(reason string) bool {
	misses := t.record.Misses
	switch {
	case t.counted:
	case misses == nil || misses.Reason != reason:
		misses = &infrav1.HostMisses{Reason: reason, Count: 1, Last: *t.now()}
	case misses.Count < missesNeeded(reason) && t.clock.Since(misses.Last.Time) >= t.poll:
		misses.Count, misses.Last = misses.Count+1, *t.now()
	}
	t.record.Misses, t.counted = misses, true
	return misses.Count >= missesNeeded(misses.Reason)
}

// timedOut reports whether d has passed since start, and several checks after that have missed too.
func (t *timer) timedOut(start *metav1.Time, d time.Duration) bool {
	return t.elapsed(start, d) && t.persists(missTimeout)
}

// elapsed reports whether d has passed since start, which may be nil. Time before the last pause or move does not count.
func (t *timer) elapsed(start *metav1.Time, d time.Duration) bool {
	if conditions.IsTrue(t.host, clusterv1.PausedCondition) {
		return false // The pause has just ended, and the condition shows that only after this reconcile.
	}
	if resumed := conditions.GetLastTransitionTime(t.host, clusterv1.PausedCondition); start.Before(resumed) {
		start = resumed
	}
	return start != nil && t.clock.Since(start.Time) > d
}
