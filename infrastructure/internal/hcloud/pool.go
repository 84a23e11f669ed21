// Package hcloud reads Hetzner Cloud the way an informer reads Kubernetes.
//
// A project may make 3,600 requests, refilled at one a second and shared with everything else that uses
// it. So there is one Project for each token, with a budget, a catalogue of what can be ordered, and an
// inventory of what exists. Reconcilers read those, ask for changes, and are woken when something differs.
// Every error that the package returns for Hetzner's answers is a *reconcile.WaitError.
package hcloud

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"
)

// Timing sets the pace of all reading and retrying. A zero field has its default.
type Timing struct {
	// Fast is the shortest time between two looks at something that is changing. The default, one
	// second, is Hetzner's refill, so that looking alone never drains the budget.
	Fast time.Duration
	// Settle is how long a request with an unknown outcome may still take effect, how old a read may be
	// and still count as fresh, and the first pause after a refusal. The default is 30 seconds.
	Settle time.Duration
	// Slow is the time between two full reads of a project. The default repairs drift within five minutes,
	// unless the budget is low.
	Slow time.Duration
}

func (t Timing) withDefaults() Timing {
	return Timing{
		Fast:   cmp.Or(t.Fast, time.Second),
		Settle: cmp.Or(t.Settle, 30*time.Second),
		Slow:   cmp.Or(t.Slow, 4*time.Minute+45*time.Second),
	}
}

// Options configure a Pool.
type Options struct {
	// Endpoint is the API's address. Empty means Hetzner's.
	Endpoint string
	// Transport carries the requests. Nil means Go's default.
	Transport http.RoundTripper
	Timing    Timing
}

// Change says that something in a project is no longer as it was last shown.
type Change struct {
	// Kind is empty if the project as a whole became usable or unusable.
	Kind Kind
	// Meta is the resource before or after the change. Both are announced if they differ.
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
	options.Timing = options.Timing.withDefaults()
	if options.Transport == nil {
		options.Transport = http.DefaultTransport
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{options: options, stopped: ctx, stop: cancel, projects: map[string]*Project{}, users: map[string]user{}}
}

// Timing returns the pool's pace.
func (p *Pool) Timing() Timing { return p.options.Timing }

// Start ends all projects when ctx ends.
func (p *Pool) Start(ctx context.Context) error {
	expiry := time.NewTicker(lease)
	defer expiry.Stop()
	for {
		select {
		case <-expiry.C:
			p.Release("")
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
	p.users[name] = user{token: token, until: time.Now().Add(lease)}
	if known && before.token != token {
		p.prune()
	}
	project := p.projects[token]
	if project == nil {
		ctx, cancel := context.WithCancel(p.stopped)
		project = newProject(token, p.options, p.announce, cancel)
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
	used := map[string]bool{}
	for name, u := range p.users {
		if time.Now().After(u.until) {
			delete(p.users, name)
			continue
		}
		used[u.token] = true
	}
	for token, project := range p.projects {
		if !used[token] {
			project.stop()
			delete(p.projects, token)
		}
	}
}

// Subscribe has wake called for each change in any project. It must not block.
func (p *Pool) Subscribe(wake func(Change)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscribers = append(p.subscribers, wake)
}

func (p *Pool) announce(change Change) {
	p.mu.Lock()
	subscribers := p.subscribers
	p.mu.Unlock()
	for _, wake := range subscribers {
		wake(change)
	}
}
