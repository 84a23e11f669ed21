package server

import (
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

// saved returns what an observation puts on record.
func saved(seen observation) (state infrav1.ImageInstall) {
	if seen.save != nil {
		seen.save(&state)
	}
	return state
}

func TestOnlyTheServersOwnRescueSystemIsPutOnRecord(t *testing.T) {
	const address = "192.0.2.1"
	hostKey, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	require.NoError(t, err)
	own := []string{address}
	for name, test := range map[string]struct {
		identity rescue.Identity
		err      error
		pinned   bool
		verdict  verdict
		saves    bool
	}{
		"a fresh rescue system":                     {identity: rescue.Identity{Rescue: true, Hostname: "rescue", Addresses: own}, saves: true},
		"one whose install a restore has forgotten": {identity: rescue.Identity{Rescue: true, Used: true, Addresses: own}, saves: true},
		"one to which the address is forwarded":     {identity: rescue.Identity{Rescue: true, Hostname: "rescue"}},
		"an installed system":                       {identity: rescue.Identity{Hostname: "rescue", Addresses: own}},
		"no answer":                                 {err: rescue.ErrUnreachable},
		"no answer from the one on record":          {err: rescue.ErrInterrupted, pinned: true},
		"another host key than that on record":      {err: rescue.ErrHostKey, pinned: true, verdict: rescueLost},
		"another boot than that on record":          {identity: rescue.Identity{Rescue: true, Hostname: "rescue", Addresses: own}, pinned: true, verdict: rescueLost},
	} {
		t.Run(name, func(t *testing.T) {
			state := &infrav1.ImageInstall{}
			if test.pinned {
				state.Rescue = &infrav1.HostIdentity{BootID: "earlier"}
			}
			test.identity.BootID = "boot"
			seen := beforeCommand(&rescue.Session{Identity: test.identity, HostKey: hostKey}, test.err, state, address)
			assert.Equal(t, test.verdict, seen.verdict)
			if test.saves {
				assert.Equal(t, &infrav1.HostIdentity{HostKeys: []string{ssh.FingerprintSHA256(hostKey)}, BootID: "boot"}, saved(seen).Rescue)
			} else {
				assert.Nil(t, seen.save)
			}
		})
	}
}

func TestVerdictCountsOnceItHasLasted(t *testing.T) {
	waiting, lost, silent := observation{message: "waiting"}, observation{message: "lost", verdict: rescueLost}, observation{verdict: rescueSilent}
	times := func(n int, seen observation) []observation { return slices.Repeat([]observation{seen}, n) }
	for name, test := range map[string]struct {
		stepAge, interval time.Duration
		seen              []observation
		failure           string
		booted            bool
	}{
		"a step within its deadline goes on":   {interval: time.Minute, seen: times(20, waiting)},
		"a step beyond its deadline fails":     {stepAge: time.Hour, interval: time.Minute, seen: times(5, waiting), failure: "no end within 30m0s of: waiting"},
		"a long pause decides nothing":         {stepAge: 24 * time.Hour, interval: time.Hour, seen: times(4, waiting)},
		"nor do many reconciles in a moment":   {interval: time.Second, seen: times(20, lost)},
		"a rescue system that stays lost":      {interval: time.Minute, seen: times(5, lost), failure: "lost"},
		"one that comes back begins anew":      {interval: time.Minute, seen: slices.Concat(times(4, lost), times(1, waiting), times(4, lost))},
		"so does another verdict":              {interval: time.Minute, seen: slices.Concat(times(4, lost), times(4, silent))},
		"lasting silence after a reboot":       {interval: time.Minute, seen: times(5, silent), booted: true},
		"a step that ends late has not failed": {stepAge: time.Hour, interval: time.Minute, seen: append(times(4, waiting), nextStep("next", func(*infrav1.ImageInstall) {}))},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakePassiveClock(time.Now())
			installer := &Installer{Clock: clock, ConfirmAfter: 2 * time.Minute, Verdicts: cache.NewExpiring()}
			began := clock.Now().Add(-test.stepAge)
			var last observation
			for _, seen := range test.seen {
				require.Nil(t, last.save, "it was decided too soon")
				require.NotEqual(t, imageBooted, last.verdict, "it was decided too soon")
				last = installer.confirm("uid", began, seen)
				clock.SetTime(clock.Now().Add(test.interval))
			}
			assert.Equal(t, test.failure, saved(last).Failure)
			assert.Equal(t, test.booted, last.verdict == imageBooted)
		})
	}
}

func TestInstallGoesByTheLabelBeforeTheRecord(t *testing.T) {
	for name, test := range map[string]struct {
		label  string
		state  *infrav1.ImageInstall
		want   string
		marked bool
	}{
		"an installed server is done":                 {label: infrav1.ImageInstallDone, state: &infrav1.ImageInstall{Failure: "old"}, want: clusterv1.ReadyReason},
		"an older server without the label may be up": {want: infrav1.NeedsReviewReason},
		"it is not replaced for an old failure":       {state: &infrav1.ImageInstall{Installed: true, Failure: "old"}, want: infrav1.NeedsReviewReason},
		"a failure has the Machine replaced":          {label: infrav1.ImageInstallPending, state: &infrav1.ImageInstall{Failure: "no"}, want: infrav1.InstallFailedReason, marked: true},
		"the first step gets its deadline":            {label: infrav1.ImageInstallPending, want: infrav1.InstallingImageReason},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.HCloudMachine.CreationTimestamp, f.Record.ImageInstall = metav1.Now(), test.state
			installer := &Installer{Client: f.client, Clock: clocktesting.NewFakePassiveClock(time.Now())}
			server := &hcloud.Server{Meta: hcloud.Meta{Labels: hcloud.Labels{infrav1.ImageInstallLabel: test.label}}, Status: hcloudgo.ServerStatusRunning}
			assert.Equal(t, test.want, reasonOf(installer.install(t.Context(), f.Scope, server)))
			assert.Equal(t, test.marked, annotations.HasRemediateMachine(f.Machine))
		})
	}
}
