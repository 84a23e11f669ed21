// Package hcloud reads Hetzner Cloud the way an informer reads Kubernetes.
//
// A project may make 3,600 requests, refilled at one a second and shared with everything else that uses
// it. So there is one Project for each token, with a budget, a catalogue of what can be ordered, and an
// inventory of what exists. Reconcilers read those, ask for changes, and are notified when something differs.
// Every error that the package returns for Hetzner's answers is a *reconcile.WaitError.
package hcloud

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Timing holds the durations of all reading and retrying. A zero field has its default.
type Timing struct {
	// PollInterval is the shortest time between two reads of something that is changing, and the first backoff after
	// a failed request. The default, one second, is Hetzner's refill, so that polling alone never drains the budget.
	PollInterval time.Duration
	// ResyncPeriod is the time between two lists of each kind. The default repairs drift within five minutes,
	// unless the budget is low.
	ResyncPeriod time.Duration
	// CountPeriod is the time between two counts of the running servers, which show whether any has gone or stopped.
	CountPeriod time.Duration
	// InFlightTimeout is how long a request with an unknown outcome may still take effect.
	InFlightTimeout time.Duration
	// MaxReadAge is how old a read may be and still count as fresh.
	MaxReadAge time.Duration
	// RefusalBackoff is the time until a refused request is first repeated. It doubles up to ResyncPeriod.
	RefusalBackoff time.Duration
	// MaxRetryInterval caps the backoff for what ends by itself, such as an outage or a sold-out type. One request a
	// minute is cheap, and recovery should be prompt.
	MaxRetryInterval time.Duration
	// RecheckInterval is how often something that is not watched is checked again, such as a missing image.
	RecheckInterval time.Duration
	// BurstWindow is how long the creation or deletion of a server counts towards a burst.
	BurstWindow time.Duration
	// OutageTolerance is how long the reads of a kind may fail before it is no longer Ready.
	OutageTolerance time.Duration
}

// WithDefaults returns t with the default of each field that is zero.
func (t Timing) WithDefaults() Timing {
	return Timing{
		PollInterval:     cmp.Or(t.PollInterval, time.Second),
		ResyncPeriod:     cmp.Or(t.ResyncPeriod, 4*time.Minute+45*time.Second),
		CountPeriod:      cmp.Or(t.CountPeriod, time.Minute),
		InFlightTimeout:  cmp.Or(t.InFlightTimeout, requestTimeout),
		MaxReadAge:       cmp.Or(t.MaxReadAge, 30*time.Second),
		RefusalBackoff:   cmp.Or(t.RefusalBackoff, 30*time.Second),
		MaxRetryInterval: cmp.Or(t.MaxRetryInterval, time.Minute),
		RecheckInterval:  cmp.Or(t.RecheckInterval, 30*time.Second),
		BurstWindow:      cmp.Or(t.BurstWindow, 30*time.Second),
		OutageTolerance:  cmp.Or(t.OutageTolerance, time.Minute),
	}
}

// Options configure a Pool.
type Options struct {
	// Endpoint is the API's address. Empty means Hetzner's.
	Endpoint string
	// Transport carries the requests. Nil means Go's default.
	Transport http.RoundTripper
	// Clock is for all but the timeout of a single request. Nil means the real one.
	Clock  clock.Clock
	Timing Timing
}

// Change says that something in a project is no longer as it was last shown.
type Change struct {
	// Kind is empty if the outcome of Ready has changed for the project or for any kind.
	Kind Kind
	// Meta is the resource before or after the change. Both are published if they differ.
	Meta Meta
}

// lease is how long a user keeps a project alive without asking for it again. It only matters if a
// Release is missed.
const lease = time.Hour

// Pool keeps a Project for each token in use. It runs as a part of the manager, on the leader only.
type Pool struct {
	options Options
	stopped context.Context //nolint:containedctx // Projects start on demand and end with the pool.
	stop    context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	projects    map[string]*Project // by token
	users       map[string]user
	subscribers []func(Change)
}

type user struct {
	token string
	until time.Time
}

// NewPool returns an empty pool.
func NewPool(options Options) *Pool {
	options.Timing = options.Timing.WithDefaults()
	options.Transport = cmp.Or(options.Transport, http.DefaultTransport)
	options.Clock = cmp.Or[clock.Clock](options.Clock, clock.RealClock{})
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{options: options, stopped: ctx, stop: cancel, projects: map[string]*Project{}, users: map[string]user{}}
}

// Timing returns the pool's durations.
func (p *Pool) Timing() Timing { return p.options.Timing }

// Start ends all projects when ctx ends.
func (p *Pool) Start(ctx context.Context) error {
	for {
		select {
		case <-p.options.Clock.After(lease):
			p.Release("") // Drops the users whose lease is over.
		case <-ctx.Done():
			p.mu.Lock()
			p.stop()
			p.mu.Unlock()
			p.running.Wait()
			return nil
		}
	}
}

// Acquire returns the project of a token, and keeps it up to date for the named user until that user
// acquires another or is released.
func (p *Pool) Acquire(name, token string) *Project {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, known := p.users[name]
	p.users[name] = user{token: token, until: p.options.Clock.Now().Add(lease)}
	if known && before.token != token {
		p.prune()
	}
	project := p.projects[token]
	if project == nil {
		ctx, cancel := context.WithCancel(p.stopped)
		project = newProject(token, p.options, p.publish, cancel)
		p.projects[token] = project
		if ctx.Err() == nil {
			p.running.Go(func() { project.run(ctx) })
		}
	}
	return project
}

// Release says that a user needs its project no more.
func (p *Pool) Release(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.users, name)
	p.prune()
}

func (p *Pool) prune() {
	maps.DeleteFunc(p.users, func(_ string, u user) bool { return p.options.Clock.Now().After(u.until) })
	used := map[string]bool{}
	for _, u := range p.users {
		used[u.token] = true
	}
	for token, project := range p.projects {
		if !used[token] {
			project.stop()
			delete(p.projects, token)
		}
	}
}

// Subscribe has notify called for each change in any project. It must not block.
func (p *Pool) Subscribe(notify func(Change)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscribers = append(p.subscribers, notify)
}

func (p *Pool) publish(change Change) {
	p.mu.Lock()
	subscribers := p.subscribers
	p.mu.Unlock()
	for _, notify := range subscribers {
		notify(change)
	}
}
