package controller

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/locking"
	upstream "sigs.k8s.io/cluster-api/bootstrap/kubeadm/reconcilers/kubeadmconfig"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/bootstrap/internal/initlock"
	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/cloudinit"
)

type corpusEntry struct {
	Name    string                        `json:"name"`
	Roles   []string                      `json:"roles"`
	Version string                        `json:"version"`
	Spec    bootstrapv1.KubeadmConfigSpec `json:"spec"`
	// SchemaGap marks values that cloud-init acts on but that the schema of some releases lacks.
	SchemaGap bool `json:"schemaGap"`
}

// rendering is what the two providers made of one config.
type rendering struct {
	corpusEntry
	ours, theirs string
}

// Upstream's whole reconciler is the oracle, so the comparison also covers the
// certificates, the kubeadm configuration and what is written back to the spec.
func TestWeMeanTheSameAsUpstream(t *testing.T) {
	t.Parallel()
	var cloudConfigs, ignitions []rendering
	var documents []string
	for _, r := range renderCorpus(t) {
		if r.Spec.Format == bootstrapv1.Ignition {
			ignitions = append(ignitions, r)
		} else {
			cloudConfigs, documents = append(cloudConfigs, r), append(documents, r.ours)
		}
	}
	require.GreaterOrEqual(t, len(cloudConfigs), 40)
	ours := cloudinit.Validate(t, documents...)
	for i, r := range cloudConfigs {
		documents[i] = r.theirs
	}
	theirs := cloudinit.Read(t, documents...)

	validated := map[string]bool{}
	validateOnce := func(t *testing.T, config string) {
		if !validated[config] {
			validated[config] = true
			validateWithKubeadm(t, config)
		}
	}

	for i, r := range cloudConfigs {
		t.Run(r.Name, func(t *testing.T) {
			require.Empty(t, ours[i].Error+theirs[i].Error)
			if !r.SchemaGap {
				assert.Empty(t, ours[i].SchemaError)
			}
			got := meaningOfCloudConfig(t, ours[i].Config)
			assert.Equal(t, improved(meaningOfCloudConfig(t, theirs[i].Config)), got)
			validateOnce(t, got.kubeadmConfig())
		})
	}
	for _, r := range ignitions {
		t.Run(r.Name, func(t *testing.T) {
			got, kubeadmConfig := meaningOfIgnition(t, r.ours)
			want, _ := meaningOfIgnition(t, r.theirs)
			assert.Equal(t, want, got)
			validateOnce(t, kubeadmConfig)
		})
	}
}

func renderCorpus(t *testing.T) []rendering {
	source, err := os.ReadFile("testdata/configs.yaml")
	require.NoError(t, err)
	var corpus []corpusEntry
	require.NoError(t, yaml.UnmarshalStrict(source, &corpus))

	starting, running := corpusCluster(t), corpusCluster(t)
	running.initialise()
	var renderings []rendering
	for _, entry := range corpus {
		for _, role := range entry.Roles {
			f, r := running, rendering{corpusEntry: entry}
			if role == "init" {
				f = starting
			}
			r.Name += ", " + role
			var ourSpec, theirSpec bootstrapv1.KubeadmConfigSpec
			r.ours, ourSpec = f.renderOnce(entry, role, func() { f.drive().reconcile("node") })
			r.theirs, theirSpec = f.renderOnce(entry, role, func() { f.reconcileUpstream("node") })
			assert.Equal(t, theirSpec, ourSpec, r.Name)
			renderings = append(renderings, r)
		}
	}
	return renderings
}

func corpusCluster(t *testing.T) *fixture {
	f := newFixture(t)
	edit(f, clusterName, func(c *clusterv1.Cluster) {
		c.Spec.ClusterNetwork = clusterv1.ClusterNetwork{
			ServiceDomain: "demo.local",
			Pods:          clusterv1.NetworkRanges{CIDRBlocks: []string{"10.244.0.0/16", "fd00:1::/56"}},
			Services:      clusterv1.NetworkRanges{CIDRBlocks: []string{"10.96.0.0/12", "fd00:2::/112"}},
		}
	})
	f.addControlPlaneObject("v1.34.3")
	f.create(&corev1.Secret{ObjectMeta: f.meta("values"), StringData: map[string]string{"file": "from a Secret\n", "hash": "$6$other$hash"}})
	f.create(&corev1.Secret{ObjectMeta: f.meta("demo-apiserver-etcd-client"), StringData: map[string]string{"tls.crt": "crt\n", "tls.key": "key\n"}})
	return f
}

// renderOnce returns the data and the spec that run leaves, with a fixed
// token in place of the random one, and removes all that it made.
func (f *fixture) renderOnce(entry corpusEntry, role string, run func()) (string, bootstrapv1.KubeadmConfigSpec) {
	withSpec := func(c *bootstrapv1.KubeadmConfig) { entry.Spec.DeepCopyInto(&c.Spec) }
	switch role {
	case "pool":
		f.addPool("node", withSpec)
		defer f.delete(&clusterv1.MachinePool{ObjectMeta: f.meta("node")})
	case "worker":
		f.addWorker("node", withSpec)
		defer f.delete(&clusterv1.Machine{ObjectMeta: f.meta("node")})
	default:
		f.addControlPlane("node", withSpec)
		defer f.delete(&clusterv1.Machine{ObjectMeta: f.meta("node")})
	}
	if entry.Version != "" {
		edit(f, "node", func(m *clusterv1.Machine) { m.Spec.Version = entry.Version })
	}
	if external := entry.Spec.ClusterConfiguration.Etcd.External; external.IsDefined() {
		// The CA of an external etcd comes without its key.
		var key []byte
		edit(f, "demo-etcd", func(s *corev1.Secret) { key = s.Data["tls.key"]; delete(s.Data, "tls.key") })
		defer edit(f, "demo-etcd", func(s *corev1.Secret) { s.Data["tls.key"] = key })
	}
	run()

	config := f.config("node")
	require.NotEmpty(f, config.Status.DataSecretName, "%s: %v", entry.Name, config.Status.Conditions)
	data := f.data("node")
	f.delete(config)
	f.delete(&corev1.Secret{ObjectMeta: f.meta("node")})
	if role == "init" {
		f.delete(&corev1.ConfigMap{ObjectMeta: f.meta("demo-lock")})
	}
	if token := &config.Spec.JoinConfiguration.Discovery.BootstrapToken.Token; *token != "" {
		fixed := cmp.Or(entry.Spec.JoinConfiguration.Discovery.BootstrapToken.Token, "random.0123456789abcdef")
		data, *token = strings.ReplaceAll(data, *token, fixed), fixed
	}
	return data, config.Spec
}

func (f *fixture) reconcileUpstream(name string) {
	reconciler := &upstream.Reconciler{
		Client: f.api, SecretCachingClient: f.api, APIReader: f.api, TokenTTL: ttl,
		ClusterCache:    clustercache.NewFakeClusterCache(f.api, f.key(clusterName)),
		KubeadmInitLock: locking.NewControlPlaneInitMutex(f.api),
	}
	for range 2 { // the first reconcile may only set Paused
		_, err := reconciler.Reconcile(f.Context(), request(f.namespace, name))
		require.NoError(f, err)
	}
}

var (
	kubernetesVersionLine = regexp.MustCompile(`(?m)^kubernetesVersion: .*$`)
	discoveryPathLine     = regexp.MustCompile(`kubeConfigPath: .*`)
)

func validateWithKubeadm(t *testing.T, config string) {
	t.Helper()
	binaries, err := toolchain.Kubernetes(t.Context(), toolchain.KubernetesVersion)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "kubeadm.yaml")
	// One kubeadm reads both of its API versions, but sets up only recent
	// releases, and wants the discovery file to exist.
	config = kubernetesVersionLine.ReplaceAllString(config, "kubernetesVersion: v1.34.3")
	config = discoveryPathLine.ReplaceAllLiteralString(config, "kubeConfigPath: "+path)
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	output, err := exec.CommandContext(t.Context(), filepath.Join(binaries, "kubeadm"), "config", "validate", "--config", path).CombinedOutput()
	assert.NoError(t, err, "%s\n%s", output, config)
}

func TestEitherProviderHonoursTheOthersLock(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addControlPlane("a")
	f.addControlPlane("b")
	cluster, a, b := get[clusterv1.Cluster](f, clusterName), get[clusterv1.Machine](f, "a"), get[clusterv1.Machine](f, "b")
	ours, theirs := &initlock.Locker{Reader: f.api, Writer: f.api}, locking.NewControlPlaneInitMutex(f.api)

	require.NoError(t, ours.Lock(t.Context(), cluster, a))
	ourLock := get[corev1.ConfigMap](f, "demo-lock")
	assert.False(t, theirs.Lock(t.Context(), cluster, b))
	assert.True(t, theirs.Lock(t.Context(), cluster, a))
	require.True(t, theirs.Unlock(t.Context(), cluster))

	require.True(t, theirs.Lock(t.Context(), cluster, b))
	theirLock := get[corev1.ConfigMap](f, "demo-lock")
	assert.ErrorContains(t, ours.Lock(t.Context(), cluster, a), "Machine b")
	assert.NoError(t, ours.Lock(t.Context(), cluster, b))
	assert.Equal(t, theirLock.Labels, ourLock.Labels)
	assert.Equal(t, theirLock.OwnerReferences, ourLock.OwnerReferences)
}

func TestAJoinSurvivesASwitchInEitherDirection(t *testing.T) {
	f, d := joining(t)
	f.addControlPlaneObject("v1.34.3")
	f.addWorker("theirs")
	f.addWorker("ours")
	f.addPool("pool")
	f.reconcileUpstream("theirs")
	f.reconcileUpstream("pool")
	d.reconcile("ours")
	before := map[string]string{"theirs": f.data("theirs"), "ours": f.data("ours"), "pool": f.data("pool")}

	ourToken, theirToken := f.tokenSecret(f.token("ours")), f.tokenSecret(f.token("theirs"))
	for _, differs := range []string{"token-id", "token-secret", "expiration", "description"} {
		ourToken.Data[differs] = theirToken.Data[differs]
	}
	assert.Equal(t, theirToken.Data, ourToken.Data)

	f.reconcileUpstream("ours")
	d.reconcile("theirs")
	d.reconcile("pool")
	for name, data := range before {
		assert.Equal(t, data, f.data(name), name)
	}
	f.join("theirs")
	d.reconcile("theirs")
	assert.Nil(t, f.tokenSecret(f.token("theirs")))
}

func TestAPoolSurvivesASwitchThereAndBack(t *testing.T) {
	f, d := joining(t)
	f.addControlPlaneObject("v1.34.3")
	f.addPool("pool")
	d.reconcile("pool")
	f.delete(f.tokenSecret(f.token("pool")))
	f.reconcileUpstream("pool") // rotates, and leaves our annotation behind
	theirs := f.token("pool")

	d.restart()
	d.reconcile("pool")
	d.clock.SetTime(time.Now().Add(ttl / 2).Truncate(time.Second)) // upstream used the real clock
	d.reconcile("pool")
	assert.Equal(t, theirs, f.token("pool"))
	assert.Equal(t, ttl, d.timeLeft(theirs))
	assert.Zero(t, f.condition("pool", tokenCondition))
}

func TestAPoolWhoseTokenExpiredDuringTheSwitchGetsANewOne(t *testing.T) {
	f, d := joining(t)
	f.addControlPlaneObject("v1.34.3")
	d.forEachCrash(func(name string) {
		f.addPool(name)
		f.reconcileUpstream(name)
		f.delete(f.tokenSecret(f.token(name)))
	}, func(name string, recovered bool) {
		if recovered {
			require.Contains(t, f.data(name), f.token(name).Reveal(), name)
			require.Positive(t, d.timeLeft(f.token(name)), name)
		}
	})
}
