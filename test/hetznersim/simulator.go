package hetznersim

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// Path prefixes of the three APIs.
const (
	CloudPath   = "/v1"
	RobotPath   = "/robot"
	ControlPath = "/control"
)

// firstID lies beyond 32 bits, so that a client that narrows IDs is caught.
const firstID = 5_000_000_000

// Simulator is one Hetzner: its projects, Robot accounts and stock. It is an
// http.Handler, and all its methods are safe for concurrent use.
type Simulator struct {
	url    string
	server *http.Server
	done   chan struct{}

	mu             sync.Mutex
	closed         bool
	clock          clock
	revision       uint64
	changed        chan struct{}
	lastID         int64
	timing         Timing
	attachDelays   []attachDelay
	rateLimit      RateLimit
	reportedHealth bool
	ipv4, ipv6     *pool

	offers          map[offerKey]Offer
	closedLocations map[string]bool
	projects        []*project
	tokens          map[string]grant
	robot           robot

	hooks     Hooks
	faults    []*armedFault
	lastFault int
	lastSeq   int
	log       []Request
	counts    map[countKey]int
}

// New returns a simulator that the caller serves.
func New(opts Options) (*Simulator, error) {
	ipv4, err := newPool(cmp.Or(opts.IPv4Pool, netip.MustParsePrefix("127.64.0.0/10")), 32)
	if err != nil {
		return nil, fmt.Errorf("IPv4Pool: %w", err)
	}
	ipv6, err := newPool(cmp.Or(opts.IPv6Pool, netip.MustParsePrefix("2001:db8::/32")), 64)
	if err != nil {
		return nil, fmt.Errorf("IPv6Pool: %w", err)
	}
	s := &Simulator{
		done:            make(chan struct{}),
		lastID:          firstID,
		timing:          opts.Timing.withDefaults(),
		rateLimit:       opts.RateLimit,
		reportedHealth:  opts.ReportedHealth,
		ipv4:            ipv4,
		ipv6:            ipv6,
		offers:          map[offerKey]Offer{},
		closedLocations: map[string]bool{},
		tokens:          map[string]grant{},
		robot:           newRobot(),
		counts:          map[countKey]int{},
	}
	s.AddRobotAccount(DefaultRobotUser, DefaultRobotPassword)
	if err := s.AddProject(DefaultProject, DefaultToken); err != nil {
		return nil, err
	}
	return s, nil
}

// Start returns a simulator that is listening on opts.Listen.
func Start(opts Options) (*Simulator, error) {
	s, err := New(opts)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", cmp.Or(opts.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("starting the simulator: %w", err)
	}
	s.url = "http://" + listener.Addr().String()
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go s.server.Serve(listener) //nolint:errcheck // It ends with ErrServerClosed.
	return s, nil
}

// Close stops the listener, drops open connections and stops the clock's timer.
// The state can still be read.
func (s *Simulator) Close() {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.done)
	}
	if s.clock.timer != nil {
		s.clock.timer.Stop()
	}
	s.mu.Unlock()
	if s.server != nil {
		_ = s.server.Close()
	}
}

// URL is the base address of a simulator made by Start, as NewClient takes it.
func (s *Simulator) URL() string { return s.url }

// CloudEndpoint is the value for HCLOUD_ENDPOINT.
func (s *Simulator) CloudEndpoint() string { return s.url + CloudPath }

// RobotEndpoint is the value for ROBOT_ENDPOINT.
func (s *Simulator) RobotEndpoint() string { return s.url + RobotPath }

// SetTiming changes the durations of work that starts from now on.
func (s *Simulator) SetTiming(t Timing) {
	defer s.lock()()
	s.timing = t.withDefaults()
}

// Changed returns a channel that is closed once the state's revision exceeds
// the given one.
func (s *Simulator) Changed(revision uint64) <-chan struct{} {
	defer s.lock()()
	if s.revision > revision {
		past := make(chan struct{})
		close(past)
		return past
	}
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *Simulator) touch() {
	s.revision++
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (s *Simulator) nextID() int64 {
	s.lastID++
	return s.lastID
}
