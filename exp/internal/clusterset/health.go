package clusterset

import "time"

// State says how far a feature can rely on a member's cache.
type State int

const (
	// Unseen is a member that this manager has not read yet. What other members have of it stays.
	Unseen State = iota
	// Current is a member whose cache has synced since its last failure.
	Current
	// Stale is a member within its grace period. Its cache is what was last seen.
	Stale
	// Lost is a member whose grace period is over. Its addresses are to be withdrawn.
	Lost
)

// health is what decides a member's grace period.
type health struct {
	state State
	// synced is when the member last became Current.
	synced time.Time
	// answered is when it last answered while it was Current, or else when this manager learnt of it.
	answered time.Time
	// firstSync is set while its cache syncs for the first time, which may outlast a grace period.
	firstSync bool
}

// gracePeriodOver reports whether a member that is not Current is to become Lost. Only time during which another
// member, peer, stayed Current counts: while nobody answers, the fault is likely the manager's own, and the members
// still reach each other.
func (h health) gracePeriodOver(peer health, gracePeriod time.Duration) bool {
	start := peer.answered.Add(-gracePeriod)
	waiting := h.state == Stale || h.state == Unseen && !h.firstSync
	return waiting && h.answered.Before(start) && peer.state == Current && !peer.synced.After(start)
}
