package baremetal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestBadMachinesAreRefusedAtAdmission(t *testing.T) {
	t.Parallel()
	meta := metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "worker"}
	type spec = infrav1.HetznerBareMetalMachineSpec
	for want, spoil := range map[string]func(*spec){
		"partitions[0].mount":      func(s *spec) { s.InstallImage.Partitions[0].Mount = "/boot ext4 1G\nDRIVE2 /dev/sdb" },
		"partitions[0].fileSystem": func(s *spec) { s.InstallImage.Partitions[0].FileSystem = "$(reboot)" },
		"partitions[1].size":       func(s *spec) { s.InstallImage.Partitions[1].Size = "10 G" },
		"image.path":               func(s *spec) { s.InstallImage.Image.Path = "/a'b.tgz" },
		"image.checksum":           func(s *spec) { s.InstallImage.Image.Checksum = "md5:abc" },
		"needs path, or url and":   func(s *spec) { s.InstallImage.Image = infrav1.Image{URL: "https://a.invalid/b.tgz"} },
		"needs at least one":       func(s *spec) { s.InstallImage.Partitions = nil },
		"needs image.url":          func(s *spec) { s.InstallImage.ImageURLCommand = "install" },
		"imageURLCommand: Invalid": func(s *spec) { s.InstallImage.ImageURLCommand = "../install" },
		"must be In, NotIn": func(s *spec) {
			s.HostSelector.MatchExpressions = []infrav1.HostSelectorRequirement{{Key: "a", Operator: "like"}}
		},
	} {
		machine := &machineObject{ObjectMeta: meta, Spec: machineSpec()}
		spoil(&machine.Spec)
		assert.ErrorContains(t, env.Client.Create(t.Context(), machine, client.DryRunAll), want)
	}

	machine := &machineObject{ObjectMeta: meta, Spec: machineSpec()}
	require.NoError(t, env.Client.Create(t.Context(), machine))
	machine.Spec.InstallImage.Swraid = 1
	assert.ErrorContains(t, env.Client.Update(t.Context(), machine), "is immutable")
}

func TestBadHostsAreRefusedAtAdmission(t *testing.T) {
	t.Parallel()
	meta := metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "host"}
	for want, hints := range map[string]infrav1.RootDeviceHints{
		"not both":            {WWN: "a", Raid: infrav1.RaidHints{WWN: []string{"a", "b"}}},
		"two or more":         {Raid: infrav1.RaidHints{WWN: []string{"a"}}},
		"rootDeviceHints.wwn": {WWN: "a; reboot"},
		"less than minSizeGB": {MinSizeGB: 2, MaxSizeGB: 1},
	} {
		host := &hostObject{ObjectMeta: meta, Spec: infrav1.HetznerBareMetalHostSpec{ServerID: 1, RootDeviceHints: &hints}}
		assert.ErrorContains(t, env.Client.Create(t.Context(), host, client.DryRunAll), want)
	}

	host := &hostObject{ObjectMeta: meta, Spec: infrav1.HetznerBareMetalHostSpec{ServerID: int(serverNumbers.Add(1)), Addresses: []string{"10.0.1.2/24"}}}
	assert.ErrorContains(t, env.Client.Create(t.Context(), host), "without a prefix length")
	host.Spec.Addresses = nil
	require.NoError(t, env.Client.Create(t.Context(), host))
	host.Spec.ServerID += 1_000_000
	assert.ErrorContains(t, env.Client.Update(t.Context(), host), "is immutable")
}
