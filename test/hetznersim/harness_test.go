package hetznersim_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	sim "github.com/werft-capi/werft/test/hetznersim"
)

const (
	project = sim.DefaultProject
	// step is how long an action takes in these tests: so long that only Advance
	// ends one, and short enough for a rescue system to stay armed.
	step      = 10 * time.Minute
	publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f test"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a simulator and its clients. Every Cloud reply that they get is
// checked against the OpenAPI file, if there is one.
type world struct {
	*sim.Simulator
	t     testing.TB
	http  *http.Client
	cloud *hcloud.Client
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return startWorld(t, sim.Options{Timing: sim.Timing{Action: step}})
}

func startWorld(t testing.TB, opts sim.Options) *world {
	t.Helper()
	s, err := sim.Start(opts)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	w := &world{Simulator: s, t: t}
	w.http = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := transport.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		resp.Body = io.NopCloser(bytes.NewReader(body))
		assert.NoError(t, checkReply(resp, body), "%s %s: %s", r.Method, r.URL, body)
		return resp, err
	})}
	w.cloud = w.client(sim.DefaultToken)
	return w
}

func (w *world) client(token string) *hcloud.Client {
	return hcloud.NewClient(
		hcloud.WithEndpoint(w.CloudEndpoint()), hcloud.WithToken(token), hcloud.WithHTTPClient(w.http),
		hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}),
		hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(time.Millisecond)}),
	)
}

// settle ends all running actions and what follows from them.
func (w *world) settle() { w.Advance(3 * step) }

func (w *world) project() sim.ProjectState { return w.State().Project(project) }

func (w *world) server(id int64) sim.Server {
	w.t.Helper()
	for _, s := range w.project().Servers {
		if s.ID == id {
			return s
		}
	}
	require.Failf(w.t, "no such server", "%d", id)
	return sim.Server{}
}

func (w *world) inject(f sim.Fault) int {
	w.t.Helper()
	id, err := w.Inject(f)
	require.NoError(w.t, err)
	return id
}

type answer struct {
	status int
	code   string
	body   string
	// id is that of the resource which the path's first segment names.
	id     int64
	action int64
}

// send takes "METHOD /path JSON" after formatting. It reaches what hcloud-go
// would refuse to send.
func (w *world) send(format string, args ...any) answer {
	w.t.Helper()
	method, rest, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	path, body, _ := strings.Cut(rest, " ")
	req, err := http.NewRequestWithContext(w.t.Context(), method, w.CloudEndpoint()+path, strings.NewReader(body))
	require.NoError(w.t, err)
	req.Header.Set("Authorization", "Bearer "+sim.DefaultToken)
	req.Header.Set("Content-Type", "application/json")
	resp, err := w.http.Do(req)
	require.NoError(w.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(w.t, err)
	var parts map[string]struct {
		ID   int64
		Code string
	}
	_ = json.Unmarshal(text, &parts) // Lists do not fit, and are left out.
	kind := strings.TrimSuffix(strings.Split(path, "/")[1], "s")
	return answer{resp.StatusCode, parts["error"].Code, string(text), parts[kind].ID, parts["action"].ID}
}

// begin sends a request that must be accepted, and leaves its action running.
func (w *world) begin(format string, args ...any) answer {
	w.t.Helper()
	a := w.send(format, args...)
	require.Less(w.t, a.status, 300, "%s: %s", fmt.Sprintf(format, args...), a.body)
	return a
}

// do is begin, then settle. It returns the resource's ID.
func (w *world) do(format string, args ...any) int64 {
	w.t.Helper()
	defer w.settle()
	return w.begin(format, args...).id
}

// refuses expects "STATUS code", or "STATUS code field", and no change.
func (w *world) refuses(want, format string, args ...any) {
	w.t.Helper()
	before := w.project()
	a, parts := w.send(format, args...), strings.Fields(want)
	assert.Equal(w.t, parts[0]+" "+parts[1], fmt.Sprint(a.status, " ", a.code), "%.300s: %.300s", fmt.Sprintf(format, args...), a.body)
	if len(parts) > 2 {
		assert.Contains(w.t, a.body, `"name":"`+parts[2]+`"`)
	}
	assert.Empty(w.t, before.Diff(w.project()))
}

// order is a request for a server. Of a field that more repeats, the last counts.
func order(name, more string, args ...any) string {
	return fmt.Sprintf(`POST /servers {"name":%q,"server_type":"cx23","image":"ubuntu-24.04"%s}`, name, fields(more, args...))
}

func fields(format string, args ...any) string {
	if format == "" {
		return ""
	}
	return "," + fmt.Sprintf(format, args...)
}

func (w *world) addServer(name, more string, args ...any) int64 {
	w.t.Helper()
	return w.do("%s", order(name, more, args...))
}

func (w *world) addNetwork(name string, secondOctet int) int64 {
	w.t.Helper()
	return w.do(`POST /networks {"name":%q,"ip_range":"10.%d.0.0/16","subnets":[{"type":"cloud","ip_range":"10.%[2]d.0.0/24","network_zone":"eu-central"}]}`,
		name, secondOctet)
}

func (w *world) addLoadBalancer(name, more string, args ...any) int64 {
	w.t.Helper()
	return w.do(`POST /load_balancers {"name":%q,"load_balancer_type":"lb11","location":"fsn1"%s}`, name, fields(more, args...))
}

const privateOnly = `"public_net":{"enable_ipv4":false,"enable_ipv6":false}`
