package baremetal

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// cloudInstall is an HCloudMachine with an imageURL, under a manager.
type cloudInstall struct {
	*rig
	machine *infrav1.HCloudMachine
	// failingDials is how many of the manager's next dials fail.
	failingDials atomic.Int64
}

// newCloudInstall leaves it to the test to create the machine.
func newCloudInstall(t *testing.T) *cloudInstall {
	c := &cloudInstall{rig: newRig(t)}
	// The image answers with a host key of its own, and lets nobody in.
	c.byCommand(`set -e; write-system "/dev/$4"; echo IMAGE_URL_DONE`)
	_, err := c.sim.AddSSHKey(hetznersim.DefaultProject, "rescue", c.key.public)
	require.NoError(t, err)
	c.startManager(func(o *provider.Options) {
		o.BareMetal.Install.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if c.failingDials.Load() > 0 {
				c.failingDials.Add(-1)
				return nil, errors.New("no route to host")
			}
			return c.fleet.Dial(ctx, network, address)
		}
	})
	c.machine = &infrav1.HCloudMachine{ObjectMeta: c.meta("worker"), Spec: infrav1.HCloudMachineSpec{Type: "cpx22", ImageURL: imageURL, ImageURLCommand: "install"}}
	c.machine.OwnerReferences = c.addOwner("HCloudMachine", "worker")
	return c
}

func (c *cloudInstall) server() hetznersim.Server {
	servers := c.sim.State().Project(hetznersim.DefaultProject).Servers
	require.Len(c.t, servers, 1)
	return servers[0]
}

func (c *cloudInstall) awaitReason(reason string) {
	c.t.Helper()
	c.until(reason, func() bool { return conditions.GetReason(fresh(c.t, c.machine), clusterv1.ReadyCondition) == reason })
}

func (c *cloudInstall) assertNotReplaced() {
	assert.NotContains(c.t, fresh(c.t, &clusterv1.Machine{ObjectMeta: c.meta("worker")}).Annotations, clusterv1.RemediateMachineAnnotation)
}

// recordWith returns the machine's record with another state of its install, which began long ago.
func (c *cloudInstall) recordWith(install *infrav1.ImageInstall) string {
	record := record.Of(fresh(c.t, c.machine))
	if record.ImageInstall = install; install != nil {
		install.Since = new(metav1.NewTime(time.Now().Add(-24 * time.Hour)))
	}
	encoded, err := json.Marshal(record)
	require.NoError(c.t, err)
	return string(encoded)
}

// restore replaces the machine with what a backup from before its providerID holds.
func (c *cloudInstall) restore(install *infrav1.ImageInstall) {
	c.t.Helper()
	restored := &infrav1.HCloudMachine{ObjectMeta: c.meta("worker"), Spec: c.machine.Spec}
	restored.OwnerReferences, restored.Finalizers = c.machine.OwnerReferences, []string{infrav1.HCloudMachineFinalizer}
	restored.Annotations = map[string]string{infrav1.RecordAnnotation: c.recordWith(install)}
	edit(c.t, c.machine, func(m *infrav1.HCloudMachine) { m.Finalizers, m.Annotations[clusterv1.PausedAnnotation] = nil, "" })
	c.delete(c.machine)
	c.create(restored)
}

func TestBackupOfACloudInstallLeavesTheLiveServerAlone(t *testing.T) {
	t.Parallel()
	c := newCloudInstall(t)
	c.create(c.machine)
	c.awaitReason(clusterv1.ReadyReason)
	live, pinned := c.server(), record.Of(fresh(t, c.machine)).ImageInstall.Rescue
	host := c.fleet.CloudHost(live.ID)
	disk := host.DiskDigest(0)
	assertUntouched := func(boots int) {
		t.Helper()
		c.assertNotReplaced()
		assert.Equal(t, boots, c.server().Boots)
		assert.False(t, c.server().Rescue || c.server().RescueArmed)
		assert.Equal(t, disk, host.DiskDigest(0))
		assert.Equal(t, 1, host.Installs())
	}

	for _, install := range []*infrav1.ImageInstall{nil, {}, {Rescue: pinned}, {Rescue: pinned, Installed: true}} {
		c.restore(install)
		c.awaitReason(clusterv1.ReadyReason)
		assert.Equal(t, infrav1.CloudProviderID(live.ID), fresh(t, c.machine).Spec.ProviderID)
		assertUntouched(live.Boots)
	}

	// A server that is off looks like one that has just been ordered.
	require.NoError(t, c.sim.GuestPowerOff(live.Ref()))
	c.awaitNextSecond()
	c.restore(nil)
	c.awaitReason(clusterv1.ReadyReason)
	assertUntouched(live.Boots + 1)

	// Without its label, nothing proves what is on the disk.
	console := hcloud.NewClient(hcloud.WithEndpoint(c.sim.CloudEndpoint()), hcloud.WithToken(c.sim.ConsoleToken(hetznersim.DefaultProject)))
	delete(live.Labels, infrav1.ImageInstallLabel)
	_, _, err := console.Server.Update(t.Context(), &hcloud.Server{ID: live.ID}, hcloud.ServerUpdateOpts{Labels: live.Labels})
	require.NoError(t, err)
	c.awaitNextSecond()
	c.restore(&infrav1.ImageInstall{Rescue: pinned})
	c.awaitReason(infrav1.NeedsReviewReason)
	edit(t, c.machine, func(m *infrav1.HCloudMachine) { m.Spec.ProviderID = infrav1.CloudProviderID(live.ID) })
	c.awaitReason(clusterv1.ReadyReason)
	assertUntouched(live.Boots + 1)

	// A record that says "installed" is not about a server that has yet to be ordered.
	require.NoError(t, c.sim.RemoveServer(live.ID))
	c.awaitNextSecond()
	c.restore(&infrav1.ImageInstall{Rescue: pinned, Installed: true})
	c.awaitReason(clusterv1.ReadyReason)
	assert.Equal(t, 1, c.fleet.CloudHost(c.server().ID).Installs())
}

// awaitNextSecond makes a restored machine younger than the manager's last read of its server, although
// creation times are whole seconds.
func (c *cloudInstall) awaitNextSecond() {
	next := time.Now().Truncate(time.Second).Add(time.Second)
	c.until("the next second", func() bool { return time.Now().After(next) })
}

func TestSilenceAfterAPauseIsNoProofThatRescueHasEnded(t *testing.T) {
	t.Parallel()
	c := newCloudInstall(t)
	var stuck atomic.Bool
	stuck.Store(true)
	// The hook is in place before the server's first boot.
	c.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		if strings.HasSuffix(r.Route, "/enable_rescue") {
			c.fleet.CloudHost(c.server().ID).SetCommandHook(func(command string) sshhost.Drop {
				if stuck.Load() && strings.Contains(command, "sleep 1; poweroff") {
					return sshhost.DropBefore
				}
				return sshhost.Keep
			})
		}
		return hetznersim.Effect{}
	}})
	c.create(c.machine)
	c.until("the image to be written", func() bool {
		install := record.Of(fresh(t, c.machine)).ImageInstall
		return install != nil && install.Installed
	})

	c.setPaused(true)
	c.until("the pause", func() bool { return conditions.IsTrue(fresh(t, c.machine), clusterv1.PausedCondition) })
	record := c.recordWith(record.Of(fresh(t, c.machine)).ImageInstall)
	edit(t, c.machine, func(m *infrav1.HCloudMachine) { m.Annotations[infrav1.RecordAnnotation] = record })
	c.failingDials.Store(1)
	stuck.Store(false)
	c.setPaused(false)

	c.awaitReason(clusterv1.ReadyReason)
	assert.Zero(t, c.failingDials.Load())
	assert.True(t, c.server().On && !c.server().Rescue, "the server does not run the image")
	c.assertNotReplaced()
}

func TestCloudInstallSurvivesFailedActions(t *testing.T) {
	t.Parallel()
	c := newCloudInstall(t)
	for _, fault := range []hetznersim.Fault{
		{Filter: hetznersim.Filter{Route: "POST /servers"}},
		{Filter: hetznersim.Filter{Route: "*/enable_rescue"}},
		{Filter: hetznersim.Filter{Route: "*/poweron"}},
		{Filter: hetznersim.Filter{Route: "*/poweron"}, Nth: 3},
	} {
		fault.FailAction = "action_failed"
		_, err := c.sim.Inject(fault)
		require.NoError(t, err)
	}
	c.create(c.machine)
	c.awaitReason(clusterv1.ReadyReason)
	assert.True(t, c.server().On && !c.server().Rescue, "the server does not run the image")
	assert.Equal(t, 1, c.fleet.CloudHost(c.server().ID).Installs())
	assert.Equal(t, 4, c.sim.Counts(hetznersim.Filter{Route: "*/poweron"}).Total())
}

func TestCloudInstallFailsOnceItsRescueSystemStaysAway(t *testing.T) {
	t.Parallel()
	c := newCloudInstall(t)
	c.byCommand(`write-system "/dev/$4"; reboot; sleep infinity`)
	c.create(c.machine)
	c.awaitReason(infrav1.InstallFailedReason)
	assert.Contains(t, conditions.GetMessage(fresh(t, c.machine), clusterv1.ReadyCondition), "went away")
}

func TestRestoredMachineFollowsTheInstallThatIsUnderWay(t *testing.T) {
	t.Parallel()
	c := newCloudInstall(t)
	c.byCommand(`set -e; echo '{"message":"halfway"}' >/root/output.json; until curl -fs https://images.invalid/go; do sleep 1; done
write-system "/dev/$4"; echo IMAGE_URL_DONE`)
	c.create(c.machine)
	c.until("the command", func() bool {
		return strings.Contains(conditions.GetMessage(fresh(t, c.machine), clusterv1.ReadyCondition), "halfway")
	})
	c.restore(nil)
	c.fleet.Serve("https://images.invalid/go", sshhost.Download{Body: []byte("go")})
	c.awaitReason(clusterv1.ReadyReason)
	assert.Equal(t, 1, c.fleet.CloudHost(c.server().ID).Installs())
	c.assertNotReplaced()
}
