//go:build bench

package fleet

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/werft-capi/werft/hack/toolchain"
	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/hollow"
	"github.com/werft-capi/werft/test/hetznersim"
)

const (
	// patience bounds every wait. It only matters to a scenario that fails.
	patience  = 90 * time.Minute
	namespace = metav1.NamespaceDefault
	sshKey    = "admin"
)

// hetznerPace has a server run 15 seconds after its order.
var hetznerPace = hetznersim.Timing{Action: time.Second, CreateServer: 10 * time.Second, StartServer: 5 * time.Second, DeleteServer: 5 * time.Second}

// world is Hetzner, a management cluster, and the one API server that all workload clusters share.
type world struct {
	t                      *testing.T
	sim                    *hetznersim.Simulator
	management, workload   *frame.APIServer
	core, kubeadm, hetzner *frame.Manager
	machines               *census
	// clusters are those that take machines.
	clusters *arrivals
	// certificates go into control planes' user data, where hollow nodes ignore them. All clusters share them.
	certificates secret.Certificates
	// kubeconfig returns what leads to a cluster.
	kubeconfig func(cluster string) []byte
}

// startClusterAPI starts the API servers and Cluster API, with the providers' CRDs and without their managers.
func startClusterAPI(t *testing.T) *world {
	t.Helper()
	w := &world{
		t:            t,
		management:   frame.StartAPIServer(t, "management", frame.ClusterAPI, frame.Kubeadm, frame.Hetzner),
		workload:     frame.StartAPIServer(t, "workload"),
		certificates: secret.NewCertificatesForInitialControlPlane(&bootstrapv1.ClusterConfiguration{}),
	}
	require.NoError(t, errors.Join(
		infrav1.AddToScheme(w.management.Scheme), bootstrapv1.AddToScheme(w.management.Scheme), w.certificates.Generate(),
	))
	w.kubeconfig = func(string) []byte { return w.workload.KubeConfig }
	w.core = w.management.StartManager(t, frame.ClusterAPI, frame.Launch{})
	w.clusters = watchArrivals(t, w.management, &clusterv1.Cluster{}, takesMachines)
	return w
}

// newWorld starts everything. It sets the nodes' version.
func newWorld(t *testing.T, nodes hollow.Options) *world {
	t.Helper()
	sim, err := hetznersim.Start(hetznersim.Options{Timing: hetznerPace})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	w := startClusterAPI(t)
	w.sim = sim
	w.kubeadm = w.management.StartManager(t, frame.Kubeadm, frame.Launch{})
	w.hetzner = w.management.StartManager(t, frame.Hetzner, frame.Launch{
		Args: []string{"--node-agent-image=werft.invalid/werft-node:bench"}, Env: []string{"HCLOUD_ENDPOINT=" + sim.CloudEndpoint()},
	})
	w.machines = watchMachines(t, w.management)
	nodes.Version = toolchain.KubernetesVersion
	hollow.Run(t, sim, w.workload.Env, nodes)
	w.stock(hetznersim.DefaultProject, hetznersim.DefaultToken)
	return w
}

// stock gives a project its SSH key, and a Secret of the project's name.
func (w *world) stock(project, token string) {
	w.t.Helper()
	_, err := w.sim.AddSSHKey(project, sshKey, "")
	require.NoError(w.t, err)
	w.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: project}, StringData: map[string]string{"hcloud": token}})
}

func (w *world) project() hetznersim.ProjectState {
	return w.sim.State().Project(hetznersim.DefaultProject)
}

// poll is frame.Await for a count that costs a request or a snapshot.
func (w *world) poll(what string, want int, count func() int) {
	w.t.Helper()
	frame.Await(w.t, patience, what, want, func() int {
		got := count()
		if got < want {
			time.Sleep(500 * time.Millisecond)
		}
		return got
	})
}

// meter measures one phase.
type meter struct {
	*world
	began time.Time
	cpu   map[string]time.Duration
}

// measure starts a phase. The simulator's counts begin at zero.
func (w *world) measure() meter {
	w.sim.ResetRequests()
	return meter{world: w, began: time.Now(), cpu: w.cpuSoFar()}
}

// parties are those whose CPU time is told apart, in the order of the figures.
var parties = []string{"werft-hetzner", "werft-kubeadm", "Cluster API", "the management API server and etcd", "the workload API server and etcd", "the simulator and hollow nodes"}

func (w *world) cpuSoFar() map[string]time.Duration {
	cpu := map[string]time.Duration{}
	for i, processes := range [][]frame.Process{
		{w.hetzner.Process}, {w.kubeadm.Process}, {w.core.Process},
		{w.management.Server, w.management.Etcd}, {w.workload.Server, w.workload.Etcd}, {frame.Self()},
	} {
		for _, process := range processes {
			cpu[parties[i]] += process.Usage(w.t).CPU
		}
	}
	return cpu
}

// cpuUsed returns each party's CPU time in the phase.
func (m meter) cpuUsed() map[string]time.Duration {
	used := m.cpuSoFar()
	for party := range used {
		used[party] -= m.cpu[party]
	}
	return used
}

// requests counts the phase's Cloud requests, and logs them by route.
func (m meter) requests() hetznersim.Counts {
	counts := m.sim.Counts(hetznersim.Filter{})
	for _, row := range counts {
		m.t.Logf("%6d %s %s %d", row.N, row.Project, row.Route, row.Status)
	}
	return counts
}

// workRequests is the total of requests, less the counts of servers that werft-hetzner makes each minute in any case.
func (m meter) workRequests() int {
	return m.requests().Total() - len(m.serverCounts(hetznersim.DefaultProject))
}

func each(total, machines int) float64 { return float64(total) / float64(machines) }

func refusals(phase string, counts hetznersim.Counts) figure.Figure {
	return figure.Number("Replies of 429 while "+phase, counts.WithStatus(http.StatusTooManyRequests)).Require(figure.AtMost(0))
}
