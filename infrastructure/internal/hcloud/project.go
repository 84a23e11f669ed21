package hcloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/werft-capi/werft/internal/version"
)

// Project is a Hetzner Cloud project as one token sees it.
type Project struct {
	digest    string
	log       logr.Logger
	metrics   *projectMetrics
	budget    *budget
	api       *hcloudgo.Client
	clock     clock.Clock
	timing    Timing
	publish   func(Change)
	stop      context.CancelFunc
	startedAt time.Time
	catalog   catalog

	tables map[Kind]anyTable
	// kinds are those that each resync lists.
	kinds []Kind
	// readers are the actions and all tables, in the order in which a round polls them.
	readers     []*reader
	actions     reader
	count       serverCount
	rescheduled chan struct{}
	// creatingKey lets one of the machines that need a placeholder key create it.
	creatingKey sync.Mutex

	// mu guards what follows and the tables' entries. It is never held during a request.
	mu             sync.Mutex
	health         error // before the first round has ended, and while the token is rejected
	schedule       schedule
	operations     []*operation
	burst          burst
	stopped        stoppedCheck
	refusals       map[string]*refusal
	failedOrders   map[failedOrderKey]FailedOrder
	unknownCreates map[string]time.Time // by owner ID: when a create last had an unknown outcome
	nameSearches   map[string]time.Time // by kind and name: when Named or SearchOwned last asked Hetzner
	ownerSearches  map[string]time.Time // by owner ID: when SearchAll ended its first search
	reserved       map[int64]int        // by network or placement group: servers being created
	reservedBy     map[string]int       // by owner ID: servers being created
	changes        []Change             // to be published once mu is released
}

func newProject(token string, options Options, publish func(Change), stop context.CancelFunc) *Project {
	digest := fmt.Sprintf("%.6x", sha256.Sum256([]byte(token)))
	p := &Project{
		digest:         digest,
		log:            log.Log.WithValues("project", digest),
		metrics:        newProjectMetrics(digest),
		budget:         newBudget(),
		clock:          options.Clock,
		timing:         options.Timing,
		publish:        publish,
		stop:           stop,
		startedAt:      options.Clock.Now(),
		tables:         map[Kind]anyTable{},
		rescheduled:    make(chan struct{}, 1),
		health:         waiting("reading the project"),
		refusals:       map[string]*refusal{},
		failedOrders:   map[failedOrderKey]FailedOrder{},
		unknownCreates: map[string]time.Time{},
		nameSearches:   map[string]time.Time{},
		ownerSearches:  map[string]time.Time{},
		reserved:       map[int64]int{},
		reservedBy:     map[string]int{},
	}
	p.api = hcloudgo.NewClient(
		hcloudgo.WithEndpoint(cmp.Or(options.Endpoint, hcloudgo.Endpoint)),
		hcloudgo.WithToken(token),
		hcloudgo.WithApplication("werft-hetzner", version.Get()),
		hcloudgo.WithHTTPClient(&http.Client{Transport: &transport{next: options.Transport, clock: p.clock, metrics: p.metrics, budget: p.budget}}),
		// hcloud-go would repeat a create whose reply was lost, and spend the budget on a rate limit.
		hcloudgo.WithRetryOpts(hcloudgo.RetryOpts{MaxRetries: 0}),
	)
	p.actions = reader{subject: "action", poll: p.pollActions, pending: func() bool { return len(p.operations) > 0 }}
	p.readers = []*reader{&p.actions}

	// A new kind is a file like placementgroup.go, and a line here.
	addTable(p, networkSource(p.api))
	addTable(p, loadBalancerSource(p.api))
	addTable(p, firewallSource(p.api))
	addTable(p, placementGroupSource(p.api))
	addTable(p, serverSource(p))
	addTable(p, volumeSource(p.api))
	addTable(p, sshKeySource(p.api))
	addTable(p, primaryIPSource(p.api))
	addTable(p, certificateSource(p.api))
	p.Servers().poll = p.syncServers
	p.Servers().pending = func() bool { return p.stoppedCheckIsDue() || len(p.Servers().outdated()) > 0 }
	return p
}

// TokenDigest identifies the project's token without revealing it.
func (p *Project) TokenDigest() string { return p.digest }

// Timing returns the project's durations.
func (p *Project) Timing() Timing { return p.timing }

// Kinds returns the kinds that are listed regularly. The slice must not be changed.
func (p *Project) Kinds() []Kind { return p.kinds }

// HasResources reports whether the inventory holds any resource that the owner made or uses. That it holds none
// proves nothing before CheckListed has passed for all kinds.
func (p *Project) HasResources(ownerID string) bool {
	return slices.ContainsFunc(p.kinds, func(kind Kind) bool { return p.tables[kind].hasResources(ownerID) })
}

// lock takes mu. The function that it returns releases mu and then publishes the changes made meanwhile.
func (p *Project) lock() (unlock func()) {
	p.mu.Lock()
	return func() {
		changes := p.changes
		p.changes = nil
		p.mu.Unlock()
		for _, change := range changes {
			p.publish(change)
		}
	}
}
