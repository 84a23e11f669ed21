package cloud_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestEachFaultOfTheCredentialsIsNamedAndCorrectingItIsEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	var secret *corev1.Secret
	f := w.newFleet(func(f *fleet) { secret, f.secret = f.secret, nil })
	m := f.add("worker")
	w.blocked(f.hetzner, infrav1.SecretNotFoundReason, `"hetzner"`)

	f.secret, secret.Data = secret, map[string][]byte{"tokne": []byte(hetznersim.DefaultToken)}
	w.create(secret)
	w.blocked(f.hetzner, infrav1.SecretInvalidReason, `"token"`, `it has "tokne"`, "hcloudToken")

	const wrong = "wrong0wrong0wrong0wrong0wrong0wrong0wrong0wrong0wrong0wrong0wron"
	f.setToken(wrong)
	w.blocked(f.hetzner, infrav1.TokenRejectedReason, `Secret "hetzner"`)
	w.blocked(m.hcloud, infrav1.TokenRejectedReason)
	assert.NotContains(t, conditionsOf(read(w, t, f.hetzner)), wrong)

	readOnly := strings.Repeat("r", 64)
	require.NoError(t, w.sim.AddToken(hetznersim.DefaultProject, hetznersim.Token{Value: readOnly, ReadOnly: true}))
	f.setToken(readOnly)
	w.blocked(f.hetzner, infrav1.ForbiddenReason, "Read & Write")

	f.setToken("\uFEFF" + hetznersim.DefaultToken + "\r\n")
	f.up()
}

func TestEachFaultOfAMachineIsNamedAndCorrectingItIsEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	m := f.add("worker", machineSpec(func(s *infrav1.HCloudMachineSpec) {
		*s = infrav1.HCloudMachineSpec{
			Type: "cpx99", ImageName: "golden", SSHKeys: []infrav1.SSHKey{{Name: "Laptop"}}, PlacementGroupName: "spread",
			PublicNetwork: &infrav1.PublicNetworkSpec{},
		}
	}))
	change := func(change func(*infrav1.HCloudMachineSpec)) {
		edit(w, m.hcloud, func(m *infrav1.HCloudMachine) { change(&m.Spec) })
	}
	snapshot := func(architecture string) hetznersim.Image {
		image, err := w.sim.AddImage(hetznersim.DefaultProject, hetznersim.Image{
			Meta: hetznersim.Meta{Labels: map[string]string{"caph-image-name": "golden"}}, Architecture: architecture,
		})
		require.NoError(t, err)
		return image
	}

	w.blocked(m.hcloud, infrav1.ServerTypeNotFoundReason, `"cpx99"`)
	change(func(s *infrav1.HCloudMachineSpec) { s.Type = "cx22" })
	w.blocked(m.hcloud, infrav1.ServerTypeUnavailableReason, "retired", "cx22")
	change(func(s *infrav1.HCloudMachineSpec) { s.Type = "cpx11" })
	w.blocked(m.hcloud, infrav1.ServerTypeUnavailableReason, "cpx11", "fsn1")
	change(func(s *infrav1.HCloudMachineSpec) { s.Type, s.FallbackTypes = "CAX11", []string{"cpx22"} })
	w.blocked(m.hcloud, infrav1.InvalidConfigurationReason, "one architecture")
	change(func(s *infrav1.HCloudMachineSpec) { s.FallbackTypes = nil })
	w.blocked(m.hcloud, infrav1.InvalidConfigurationReason, "publicNetwork")
	change(func(s *infrav1.HCloudMachineSpec) { s.PublicNetwork.EnableIPv6 = true })

	snapshot("x86")
	w.blocked(m.hcloud, infrav1.ImageNotFoundReason, `"golden" exists for x86`, "arm")
	image := snapshot("arm")
	w.blocked(m.hcloud, infrav1.SSHKeyNotFoundReason, `"Laptop"`)
	key, err := w.sim.AddSSHKey(hetznersim.DefaultProject, "laptop", "")
	require.NoError(t, err)
	w.blocked(m.hcloud, infrav1.PlacementGroupNotFoundReason, `"spread"`)
	assert.Zero(t, w.writes("POST /servers"))
	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudPlacementGroups = []infrav1.PlacementGroupSpec{{Name: "spread"}}
	})
	f.up()

	server := w.serverOf(t, m)
	assert.Equal(t, image.ID, server.Image.ID)
	assert.Equal(t, []string{key.PublicKey}, server.SSHKeys, "the machine's keys replace the cluster's")
	assert.False(t, server.IPv4.IsValid(), "an address that is switched off stays off, also without a network")
	assert.True(t, server.IPv6.IsValid())
}

func TestAmbiguousImageIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	_, err := w.sim.AddImage(hetznersim.DefaultProject, hetznersim.Image{Meta: hetznersim.Meta{Labels: map[string]string{"caph-image-name": "ubuntu-24.04"}}})
	require.NoError(t, err)
	w.blocked(w.newFleet(bare).add("worker").hcloud, infrav1.ImageAmbiguousReason, "ubuntu-24.04")
}

func TestKeyNamedInTheSecretIsAdded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	_, err := w.sim.AddSSHKey(hetznersim.DefaultProject, "emergency", "")
	require.NoError(t, err)
	f := w.newFleet(bare, func(f *fleet) { f.secret.Data["hcloud-ssh-key-name"] = []byte("emergency\n") })
	m := f.add("worker")
	f.up()
	assert.Len(t, w.serverOf(t, m).SSHKeys, 2)
}

func TestLargeUserDataIsCompressedOrRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	var noise strings.Builder
	for noise.Len() < 60_000 {
		noise.WriteString(rand.Text())
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "large"}, StringData: map[string]string{"value": bootstrapData + "#" + noise.String()}}
	w.create(secret)
	m := f.add("worker", func(m *machine) { m.owner.Spec.Bootstrap = clusterv1.Bootstrap{DataSecretName: &secret.Name} })
	w.blocked(m.hcloud, infrav1.UserDataTooLargeReason, "32768")

	large := bootstrapData + strings.Repeat("# padding\n", 10_000)
	edit(w, secret, func(s *corev1.Secret) { s.Data["value"] = []byte(large) })
	f.up()
	packed, err := base64.StdEncoding.Strict().DecodeString(w.serverOf(t, m).UserData)
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	unpacked, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, large, string(unpacked))
}

func TestPodRangeMustFitTheNetwork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	pods := func(cidr string) func(*clusterv1.Cluster) {
		return func(c *clusterv1.Cluster) { c.Spec.ClusterNetwork.Pods.CIDRBlocks = []string{cidr} }
	}
	f := w.newFleet(func(f *fleet) {
		f.hetzner.Spec.HCloudNetwork.PodRoutes = true
		pods("10.244.0.0/16")(f.cluster)
	})
	w.blocked(f.hetzner, infrav1.PodCIDRInvalidReason, "10.244.0.0/16", "outside")
	edit(w, f.cluster, pods("10.0.0.0/17"))
	w.blocked(f.hetzner, infrav1.PodCIDRInvalidReason, "overlaps the subnet 10.0.0.0/24")
	assert.False(t, read(w, t, f.hetzner).Status.Initialization.Done(), "no server is ordered for a cluster that cannot work")
	w.assertNothingBilled()
	edit(w, f.cluster, pods("10.0.128.0/17"))
	f.up()
}
