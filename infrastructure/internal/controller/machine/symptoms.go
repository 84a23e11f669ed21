package machine

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
)

// symptomPasses is how many passes in a row must see a symptom.
const symptomPasses = 5

// symptoms remembers what each machine's last passes have seen go wrong. A saved time does not tell: it also
// runs while the cluster is paused or the manager is down, and one failed dial would then decide.
type symptoms struct{ byUID *cache.Expiring }

type sighting struct {
	symptom string
	first   time.Time
	passes  int
}

// persists notes what a pass has seen, which may be nothing. It reports whether the passes before it saw the
// same, for at least d.
func (s symptoms) persists(uid types.UID, symptom string, d time.Duration) bool {
	if symptom == "" {
		s.byUID.Delete(uid)
		return false
	}
	stored, _ := s.byUID.Get(uid)
	seen, _ := stored.(sighting)
	if seen.symptom != symptom {
		seen = sighting{symptom: symptom, first: time.Now()}
	}
	seen.passes++
	s.byUID.Set(uid, seen, stepDeadline)
	return seen.passes >= symptomPasses && time.Since(seen.first) >= d
}
