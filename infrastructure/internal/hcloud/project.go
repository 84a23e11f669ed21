package hcloud

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/version"
)

// requestTimeout bounds one request. hcloud-go has no timeout of its own.
const requestTimeout = 30 * time.Second

// Project is a Hetzner Cloud project as one token sees it.
type Project struct {
	// Servers holds the servers that have an owner label, and those that were asked for by ID or name.
	// The other tables hold the whole project, since users bring their own and these are few.
	Servers         *Table[*Server]
	Networks        *Table[*Network]
	LoadBalancers   *Table[*LoadBalancer]
	Firewalls       *Table[*Firewall]
	PlacementGroups *Table[*PlacementGroup]

	digest   string
	meters   *meters
	budget   budget
	api      *hcloudgo.Client
	timing   Timing
	announce func(Change)
	stop     context.CancelFunc
	started  time.Time
	kicked   chan struct{}
	catalog  catalog

	// placeholderKeys is read on demand only, since most projects have none.
	placeholderKeys *Table[*Meta]
	// creatingKey lets one of the machines that need a placeholder key create it.
	creatingKey sync.Mutex

	// mu guards what follows and the tables' entries. It is never held during a request.
	mu         sync.Mutex
	health     error
	rejected   time.Time // when the token was last found to be rejected
	schedule   schedule
	operations []*operation
	rush       rush
	refusals   map[string]*refusal
	doubts     map[string]time.Time // by owner ID: when a create last had an unknown outcome
	answers    map[string]time.Time // by question: when a search by name was last answered
	searches   map[string]time.Time // by owner ID: when SearchAll ended its first search
	seats      map[int64]int        // by network or placement group: servers being created
	changes    []Change             // to be announced once mu is released
}

func newProject(token string, options Options, announce func(Change), stop context.CancelFunc) *Project {
	p := &Project{
		digest:   fmt.Sprintf("%.6x", sha256.Sum256([]byte(token))),
		timing:   options.Timing,
		announce: announce,
		stop:     stop,
		started:  time.Now(),
		kicked:   make(chan struct{}, 1),
		health:   waiting("reading the project"),
		refusals: map[string]*refusal{},
		doubts:   map[string]time.Time{},
		answers:  map[string]time.Time{},
		searches: map[string]time.Time{},
		seats:    map[int64]int{},
	}
	p.meters = newMeters(p.digest)
	clientOptions := []hcloudgo.ClientOption{
		hcloudgo.WithToken(token),
		hcloudgo.WithApplication("werft-hetzner", version.Get()),
		hcloudgo.WithHTTPClient(&http.Client{Transport: &transport{next: options.Transport, meters: p.meters, budget: &p.budget}}),
		// hcloud-go would repeat a create whose reply was lost, and spend the budget on a rate limit.
		hcloudgo.WithRetryOpts(hcloudgo.RetryOpts{MaxRetries: 0}),
	}
	if options.Endpoint != "" {
		clientOptions = append(clientOptions, hcloudgo.WithEndpoint(options.Endpoint))
	}
	p.api = hcloudgo.NewClient(clientOptions...)
	p.Servers = newTable(p, serverSource(p.api))
	p.Networks = newTable(p, networkSource(p.api))
	p.LoadBalancers = newTable(p, loadBalancerSource(p.api))
	p.Firewalls = newTable(p, firewallSource(p.api))
	p.PlacementGroups = newTable(p, placementGroupSource(p.api))
	p.placeholderKeys = newTable(p, sshKeySource(p.api))
	return p
}

// Digest identifies the project's token without revealing it.
func (p *Project) Digest() string { return p.digest }

// Timing returns the project's pace.
func (p *Project) Timing() Timing { return p.timing }

// Ready returns nil if the inventory can be trusted, and otherwise says why not.
func (p *Project) Ready() error {
	defer p.lock()()
	return p.health
}

// Shows reports whether the inventory holds any resource that the owner made or uses.
func (p *Project) Shows(ownerID string) bool {
	defer p.lock()()
	for _, table := range p.tables() {
		if table.shows(ownerID) {
			return true
		}
	}
	return false
}

// anyTable is a Table of whichever kind.
type anyTable interface {
	walk(ctx context.Context, query Query, floor int64) (listing, error)
	refresh(ctx context.Context) error
	recheck(ctx context.Context, pace pace) (requests int, err error)
	shows(ownerID string) bool
	unsettled() []int64
}

// tables returns the tables that a full read covers.
func (p *Project) tables() []anyTable {
	return []anyTable{p.Networks, p.LoadBalancers, p.Firewalls, p.PlacementGroups, p.Servers}
}

// lock takes mu. The function that it returns releases mu and then announces the changes made meanwhile.
func (p *Project) lock() (unlock func()) {
	p.mu.Lock()
	return func() {
		changes := p.changes
		p.changes = nil
		p.mu.Unlock()
		for _, change := range changes {
			p.announce(change)
		}
	}
}

// call makes requests and classifies their error. what says what they do: `reading server 1`.
func (p *Project) call(ctx context.Context, what string, request func(context.Context) error) error {
	err := request(ctx)
	if err == nil {
		return nil
	}
	why := classify(what, err, p.timing)
	if why.Reason == infrav1.TokenRejectedReason {
		defer p.lock()()
		if p.setHealth(why) {
			p.rejected = time.Now()
			p.kick()
		}
	}
	return why
}

// setHealth reports whether the health changed.
func (p *Project) setHealth(why *reconcile.WaitError) bool {
	var health error
	if why != nil {
		health = why.RetryAfter(0) // Recovery is announced.
	}
	if fmt.Sprint(health) == fmt.Sprint(p.health) {
		return false
	}
	p.health = health
	p.changes = append(p.changes, Change{})
	return true
}
