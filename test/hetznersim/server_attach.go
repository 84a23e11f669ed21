package hetznersim

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// UntilReleased is the delay of an attach that only ReleaseAttach ends.
const UntilReleased = 100 * 365 * 24 * time.Hour

type attachDelay struct {
	names string
	delay time.Duration
}

// SetAttachDelay replaces Timing.AttachDelay for the servers that are created from now on with a name that
// matches, where * stands for any text. The latest match counts. A delay of zero removes the setting.
func (s *Simulator) SetAttachDelay(names string, delay time.Duration) error {
	if names == "" || delay < 0 || delay > UntilReleased {
		return errors.New("give a server's name, which may have wildcards, and a delay between 0 and UntilReleased")
	}
	defer s.lock()()
	s.attachDelays = slices.DeleteFunc(s.attachDelays, func(d attachDelay) bool { return d.names == names })
	if delay > 0 {
		s.attachDelays = append(s.attachDelays, attachDelay{names, delay})
	}
	return nil
}

// ReleaseAttach ends at once the attaches that a server's create has started. It fails if none is running,
// since a test would pass without having met a late one.
func (s *Simulator) ReleaseAttach(serverID int64) error {
	defer s.lock()()
	_, srv, err := s.findServer(serverID)
	if err != nil {
		return err
	}
	running := where(srv.attaches, func(a *action) bool { return a.finished.IsZero() })
	if len(running) == 0 {
		return fmt.Errorf("server %d is not being attached", serverID)
	}
	for _, a := range running {
		a.end()
	}
	s.touch()
	return nil
}

func (s *Simulator) attachDelayOf(serverName string) time.Duration {
	for _, d := range slices.Backward(s.attachDelays) {
		if matchWildcard(d.names, serverName) {
			return d.delay
		}
	}
	return s.timing.AttachDelay
}
