package cloud_test

import (
	"fmt"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Hetzner sets and mails a root password for each server that is ordered without an SSH key.
func TestClusterWithoutSSHKeysGetsNoRootPassword(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	f := w.newFleet(bare, keyless)
	for i := range 3 {
		f.add(fmt.Sprint("worker-", i))
	}
	own := f.add("own", machineSpec(func(s *infrav1.HCloudMachineSpec) { s.SSHKeys = []infrav1.SSHKey{{Name: "admin"}} }))
	f.up()
	keys := w.project().SSHKeys
	require.Len(t, keys, 2)
	assert.Equal(t, []string{keys[0].PublicKey}, w.serverOf(t, own).SSHKeys)
	for _, m := range f.machines[:3] {
		assert.Equal(t, []string{keys[1].PublicKey}, w.serverOf(t, m).SSHKeys)
	}

	_, err := w.console.SSHKey.Delete(t.Context(), &hcloud.SSHKey{ID: keys[1].ID})
	require.NoError(t, err)
	late := f.add("late")
	f.up()
	assert.Len(t, w.serverOf(t, late).SSHKeys, 1, "a key that was deleted by hand is replaced")

	w.restart()
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestPlaceholderKeyOfAnExternallyManagedClusterGoesWithItsMachine(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	f := w.newFleet(bare, keyless, func(f *fleet) { f.hetzner.Annotations = map[string]string{clusterv1.ManagedByAnnotation: "terraform"} })
	editStatus(w, f.hetzner, func(c *infrav1.HetznerCluster) { c.Status.Initialization.Provisioned = new(true) })
	m := f.add("worker")
	w.ready(m.hcloud)
	assert.Len(t, w.serverOf(t, m).SSHKeys, 1)
	w.restart()
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}
