package balancer

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/lab/internal/relay"
)

var targetA, targetB, targetDown = netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("10.0.0.3"), netip.MustParseAddr("10.0.0.4")

// loopback plays a network on loopback ports.
type loopback struct {
	targets  map[netip.Addr]string
	frontend string
}

func (l *loopback) Listen(ctx context.Context, _ string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err == nil {
		l.frontend = listener.Addr().String()
	}
	return listener, err
}

func (l *loopback) Dial(ctx context.Context, address string) (net.Conn, error) {
	local, up := l.targets[netip.MustParseAddrPort(address).Addr()]
	if !up {
		return nil, fmt.Errorf("%s is down", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", local)
}

type fixture struct {
	*Balancer
	network *loopback
	reports chan bool
}

// newFixture has two targets that greet with their letter and then echo.
func newFixture(t *testing.T) fixture {
	f := fixture{network: &loopback{targets: map[netip.Addr]string{}}, reports: make(chan bool, 10)}
	for target, letter := range map[netip.Addr]string{targetA: "a", targetB: "b"} {
		listener, err := f.network.Listen(t.Context(), "")
		require.NoError(t, err)
		f.network.targets[target] = listener.Addr().String()
		go relay.Serve(t.Context(), listener, func(conn net.Conn) {
			_, _ = io.WriteString(conn, letter)
			_, _ = io.Copy(conn, conn)
		})
	}
	f.Balancer = New(f.network, func(_ netip.Addr, _ uint16, healthy bool) { f.reports <- healthy })
	return f
}

func config(targets ...netip.Addr) Config {
	check := Check{Port: 80, Interval: time.Hour, Timeout: time.Minute, Retries: 1}
	return Config{Targets: targets, Services: []Service{{ListenPort: 443, DestinationPort: 80, Check: check}}}
}

// start applies a configuration and waits for the first check of each target.
func (f fixture) start(t *testing.T, c Config) (health []bool) {
	require.NoError(t, f.Apply(t.Context(), c))
	for range c.Targets {
		health = append(health, <-f.reports)
	}
	return health
}

// connect returns a connection and the letter of the target that took it, if one did.
func (f fixture) connect(t *testing.T) (net.Conn, string) {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.network.frontend)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	letter, err := io.ReadAll(io.LimitReader(conn, 1))
	require.NoError(t, err)
	return conn, string(letter)
}

func (f fixture) letters(t *testing.T, connections int) (letters string) {
	for range connections {
		_, letter := f.connect(t)
		letters += letter
	}
	return letters
}

func TestHealthyTargetsTakeTurns(t *testing.T) {
	f := newFixture(t)
	assert.ElementsMatch(t, []bool{true, false, true}, f.start(t, config(targetA, targetDown, targetB)))
	assert.Equal(t, "abab", f.letters(t, 4))
}

func TestWithoutAHealthyTargetAConnectionIsClosed(t *testing.T) {
	f := newFixture(t)
	f.start(t, config(targetDown))
	assert.Empty(t, f.letters(t, 1))
}

func TestLeastConnectionsFillsUpANewTarget(t *testing.T) {
	f := newFixture(t)
	f.start(t, config(targetA))
	require.Equal(t, "aaa", f.letters(t, 3))
	both := config(targetA, targetB)
	both.LeastConnections = true
	require.NoError(t, f.Apply(t.Context(), both))
	<-f.reports
	assert.Equal(t, "bbba", f.letters(t, 4))
}

func TestRemovingATargetEndsOnlyItsConnections(t *testing.T) {
	f := newFixture(t)
	f.start(t, config(targetA, targetB))
	toA, _ := f.connect(t)
	toB, _ := f.connect(t)
	require.NoError(t, f.Apply(t.Context(), config(targetB)))

	_, err := toA.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)

	_, err = io.WriteString(toB, "still here")
	require.NoError(t, err)
	require.NoError(t, toB.(*net.TCPConn).CloseWrite())
	echo, err := io.ReadAll(toB)
	require.NoError(t, err)
	assert.Equal(t, "still here", string(echo))
}

func TestProxyProtocolNamesTheClient(t *testing.T) {
	f := newFixture(t)
	c := config(targetA)
	c.Services[0].ProxyProtocol = true
	f.start(t, c)
	conn, _ := f.connect(t)
	header := make([]byte, 28)
	_, err := io.ReadFull(conn, header)
	require.NoError(t, err)
	assert.Equal(t, "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\x7f\x00\x00\x01\x7f\x00\x00\x01", string(header[:24]))
	assert.Equal(t, conn.LocalAddr().(*net.TCPAddr).Port, int(binary.BigEndian.Uint16(header[24:])))
	assert.Equal(t, conn.RemoteAddr().(*net.TCPAddr).Port, int(binary.BigEndian.Uint16(header[26:])))
}

func TestHealthChangesAfterRetriesInARow(t *testing.T) {
	var h health
	var seen string
	for _, result := range "+--+---++-+++" {
		h.observe(result == '+', 3)
		seen += map[bool]string{true: "+", false: "-"}[h.healthy]
	}
	assert.Equal(t, "++++++------+", seen)
}

func TestHTTPChecks(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, "host ", r.Host)
	}))
	defer server.Close()
	network := &loopback{targets: map[netip.Addr]string{targetA: server.Listener.Addr().String()}}
	for name, test := range map[string]struct {
		check  HTTPCheck
		passes bool
	}{
		"a good status":        {HTTPCheck{TLS: true, Path: "/readyz"}, true},
		"a bad status":         {HTTPCheck{TLS: true}, false},
		"an allowed status":    {HTTPCheck{TLS: true, StatusCodes: []string{"200", "5*"}}, true},
		"no TLS":               {HTTPCheck{Path: "/readyz"}, false},
		"the domain in a body": {HTTPCheck{TLS: true, Path: "/readyz", Domain: "api.test", Response: "host api.test"}, true},
		"another body":         {HTTPCheck{TLS: true, Path: "/readyz", Response: "ok"}, false},
	} {
		err := probe(t.Context(), network, targetA, Service{Check: Check{Timeout: time.Minute, HTTP: &test.check}})
		assert.Equal(t, test.passes, err == nil, "%s: %v", name, err)
	}
}
