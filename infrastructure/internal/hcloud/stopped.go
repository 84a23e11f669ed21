package hcloud

import (
	"context"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// stoppedCheck is the state of the lists of servers that are off. The project's lock guards it.
type stoppedCheck struct {
	// knownAt is the last time at which no server was off without the inventory showing it.
	knownAt time.Time
	// wantedAt is the latest time that was asked for.
	wantedAt time.Time
}

// CheckStoppedSince has the inventory show each server that was switched off before a time. One list in the background
// does that, where reading the running servers would take a request for every 50.
func (p *Project) CheckStoppedSince(since time.Time) {
	defer p.lock()()
	if p.stopped.wantedAt.Before(since) {
		p.stopped.wantedAt = since
		p.pollSoon()
	}
}

// stoppedCheckIsDue is called with the project's lock held.
func (p *Project) stoppedCheckIsDue() bool { return p.stopped.knownAt.Before(p.stopped.wantedAt) }

// listStopped lists the servers that are off, if that was asked for. In a burst it waits for the next poll, whose list
// may make it needless.
func (p *Project) listStopped(ctx context.Context, mode pollMode) error {
	unlock := p.lock()
	began, due := p.clock.Now(), p.stoppedCheckIsDue()
	unlock()
	if !due || mode == burstPause {
		return nil
	}
	t := p.Servers()
	if _, err := t.listPagesOf(ctx, p.listServers(hcloudgo.ServerStatusOff), t.scope, 0); err != nil {
		return err
	}
	defer p.lock()()
	p.stopped.knownAt = began
	return nil
}
