package cloud_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// logLine is what a test reads of a line in the manager's log.
type logLine struct {
	Msg, Reason                     string
	HCloudMachine, Machine, Cluster klog.ObjectRef
	ServerID                        int64
	ProviderID                      string
}

// The API server is the workload cluster too, so this test does not run beside others.
func TestLogTellsAMachinesLife(t *testing.T) {
	var mu sync.Mutex
	var lines []logLine
	var waited bool // The last condition was a wait for the inventory.
	w := newIdleWorld(t, eventDriven)
	w.logger = funcr.NewJSON(func(text string) {
		var line logLine
		if json.Unmarshal([]byte(text), &line) != nil || line.HCloudMachine.Name == "" {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		t.Log(text)
		assert.LessOrEqual(t, strings.Count(text, `"serverID":`), 1, text)
		// These depend on timing: what the caches lack at first, how often the inventory is waited for, and so how
		// often a condition comes back after such a wait.
		switch {
		case len(lines) == 0 && strings.HasPrefix(line.Reason, "WaitingFor"):
		case line.Reason == infrav1.WaitingForHetznerReason:
			waited = true
		case waited && line.Reason != "" && line.Reason == lines[len(lines)-1].Reason:
			waited = false
		default:
			lines, waited = append(lines, line), false
		}
	}, funcr.Options{})
	var story []string
	told := func(next ...string) {
		t.Helper()
		story = append(story, next...)
		w.eventually(func(c *assert.CollectT) {
			mu.Lock()
			defer mu.Unlock()
			assert.GreaterOrEqual(c, len(lines), len(story))
		})
	}
	w.start()
	f := w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes = true }))
	f.connect()
	f.up()

	w.sim.SetTiming(hetznersim.Timing{CreateServer: time.Hour})
	m := f.addNamed("worker")
	told("Creating server", "Condition changed ServerStarting")
	w.sim.Advance(2 * time.Hour)
	told("Server is created", "Server is running", "Condition changed Ready")
	server := w.serverOf(t, m)
	f.register(m.hcloud.Name, "")
	told("Initialized the Node")
	w.requestCertificate(m.hcloud.Name, server.IPv4)
	told("Approved the kubelet's serving certificate")

	volume, _, err := w.console.Volume.Create(t.Context(), hcloud.VolumeCreateOpts{Name: "data", Size: 10, Server: &hcloud.Server{ID: server.ID}})
	require.NoError(t, err)
	require.NoError(t, w.console.Action.WaitFor(t.Context(), append(volume.NextActions, volume.Action)...))
	w.restart() // The manager then knows of the volume, and has nothing to say again.
	w.delete(m.hcloud)
	w.gone(m.hcloud)
	told("Hetzner accepted a change", "Condition changed ShuttingDown", "Deleting server", "Server is deleted", "Removed the finalizer")

	mu.Lock()
	defer mu.Unlock()
	var got []string
	for _, line := range lines {
		got = append(got, strings.TrimSpace(line.Msg+" "+line.Reason))
		assert.Equal(t, klog.KObj(f.cluster), line.Cluster, line.Msg)
		if line.Machine.Name != "" && line.Reason != infrav1.ServerStartingReason { // The next reconcile knows the ID.
			assert.Equal(t, klog.KObj(m.owner), line.Machine, line.Msg)
			assert.Equal(t, server.ID, line.ServerID, line.Msg)
		}
	}
	require.Equal(t, story, got)
	assert.Equal(t, klog.KObj(m.owner), lines[0].Machine)
	assert.Equal(t, infrav1.CloudProviderID(server.ID), lines[slices.Index(got, "Server is running")].ProviderID)
}

func TestConflictOverTheProviderIDCostsOnlyItsOwnRetry(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, eventDriven)
	f := w.newFleet(bare)
	m := f.add("worker")
	var mu sync.Mutex
	var writes []string // From the first that has the providerID.
	w.beforeWrite = func(r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if !strings.Contains(r.URL.Path, "/hcloudmachines/") {
			return
		}
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if len(writes) == 0 {
			if !bytes.Contains(body, []byte("providerID")) {
				return
			}
			assert.NoError(t, tryEdit(w, m.hcloud, func(m *infrav1.HCloudMachine) { m.Labels["from"] = "cluster-api" }))
			assert.Eventually(t, func() bool {
				cached := &infrav1.HCloudMachine{}
				return w.process.Load().GetClient().Get(t.Context(), client.ObjectKeyFromObject(m.hcloud), cached) == nil && cached.Labels["from"] != ""
			}, patience, time.Millisecond)
		}
		writes = append(writes, path.Base(r.URL.Path))
	}
	w.start()
	f.up()
	w.process.Load().stop()
	assert.Equal(t, []string{"worker", "worker", "status"}, writes)
}
