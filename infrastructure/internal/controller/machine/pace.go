package machine

import (
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/werft-capi/werft/infrastructure/internal/resource/server"
)

const (
	// workersPerPoll is as many new Nodes as Cluster API can take in a second, at its default limit of requests.
	workersPerPoll = 10
	// longestPace is the most poll intervals that a worker waits. A server whose boot fails can be off after 30.
	longestPace = 15
)

// comesInBursts reports whether a machine is a worker that boots from an image of Hetzner's or a snapshot.
func comesInBursts(s *server.Scope) bool {
	return !s.ControlPlane() && s.HCloudMachine.Spec.ImageURL == ""
}

// pacer spreads out the moments at which new workers count as provisioned. One list of a burst shows a hundred running
// at once. Cluster API's cache would fall behind its own writes to their Machines, and its conflicts take far longer.
type pacer struct {
	limiter *rate.Limiter
	longest time.Duration
	// turns holds each waiting machine's time, by UID.
	turns *cache.Expiring
}

func newPacer(poll time.Duration) pacer {
	return pacer{limiter: rate.NewLimiter(rate.Every(poll/workersPerPoll), workersPerPoll), longest: longestPace * poll, turns: cache.NewExpiring()}
}

// wait returns the time until a machine's turn, which is not positive once that has come.
func (p pacer) wait(machine types.UID, now time.Time) time.Duration {
	stored, _ := p.turns.Get(machine)
	turn, known := stored.(time.Time)
	if !known {
		reservation := p.limiter.ReserveN(now, 1)
		if reservation.DelayFrom(now) > p.longest {
			reservation.CancelAt(now)
		}
		turn = now.Add(min(reservation.DelayFrom(now), p.longest))
		p.turns.Set(machine, turn, time.Minute+p.longest)
	}
	return turn.Sub(now)
}
