package inuse_test

import (
	"cmp"
	"crypto/ed25519"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/inuse"
)

// newChecker returns the checker of a new host, whose claim has not touched the server.
func newChecker() inuse.Checker {
	return inuse.Checker{
		Host: &infrav1.HetznerBareMetalHost{ObjectMeta: metav1.ObjectMeta{Name: "host", UID: "new"}},
		HostRecord: &infrav1.HostRecord{
			State: infrav1.HostPreparing, Released: &infrav1.ServerTraits{},
			Claim: &infrav1.HostClaim{ID: "ours", Hostname: "bm-worker", Untouched: true, Disks: []string{"0x1"}, Credentials: &infrav1.HostCredentials{}},
		},
	}
}

func running(t *testing.T, identity rescue.Identity) inuse.Probe {
	public, _, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key, err := ssh.NewPublicKey(public)
	require.NoError(t, err)
	return inuse.Probe{Identity: identity, HostKey: key, Identified: identity.Hostname != ""}
}

func TestRunningServer(t *testing.T) {
	for name, c := range map[string]struct {
		found         inuse.Probe
		inRobot, want string
	}{
		"silent and unnamed":        {},
		"in the rescue system":      {found: running(t, rescue.Identity{Hostname: "rescue", Rescue: true})},
		"as delivered":              {found: running(t, rescue.Identity{Hostname: "Ubuntu-2404-noble-amd64-base"})},
		"named after the host":      {found: running(t, rescue.Identity{Hostname: "any"}), inRobot: "host"},
		"as a release leaves it":    {found: running(t, rescue.Identity{Hostname: "bm-old"}), inRobot: "old"},
		"silent with a node's name": {inRobot: "bm-other", want: "is that of a cluster's node"},
		"silent with any name":      {inRobot: "mail", want: `named "mail"`},
		"delivered and serving":     {found: running(t, rescue.Identity{Hostname: "Ubuntu-2404-noble-amd64-base", Serving: true}), want: "did not install"},
		"another claim's node":      {found: running(t, rescue.Identity{Hostname: "bm-worker", Claim: "theirs"}), inRobot: "host", want: "a cluster's node"},
		"refuses the key":           {found: running(t, rescue.Identity{}), want: "does not let the provider in"},
	} {
		t.Run(name, func(t *testing.T) {
			checker := newChecker()
			finding := func() string {
				return cmp.Or(checker.NameFinding(c.found, c.inRobot), checker.SystemFinding(c.found, c.inRobot))
			}
			assert.Contains(t, finding(), c.want)
			assert.Equal(t, c.want == "", finding() == "", finding())
			checker.Accept(inuse.TraitsOf(c.found.System(), c.inRobot))
			assert.Empty(t, finding(), "a confirmation accepts what was found")
		})
	}
}

func TestHostKeyAloneDoesNotProveTheClaim(t *testing.T) {
	checker, found := newChecker(), running(t, rescue.Identity{Hostname: "bm-worker"})
	checker.Claim.System, checker.Claim.Volumes = &infrav1.HostIdentity{HostKeys: found.System().HostKeys}, []string{"volume"}
	assert.True(t, checker.ServesClaim(found))
	found.Claim = "theirs"
	assert.False(t, checker.ServesClaim(found))
}

func TestNameIsNoProofAfterARestore(t *testing.T) {
	checker := newChecker()
	checker.Claim.Untouched, checker.State = false, infrav1.HostRescuing
	assert.Empty(t, checker.NameFinding(inuse.Probe{}, "bm-worker"))
	checker.RecordMove()
	assert.Contains(t, checker.NameFinding(inuse.Probe{}, "bm-worker"), "a later machine")
}

func TestDisks(t *testing.T) {
	for name, c := range map[string]struct {
		contents        rescue.Contents
		wiping          bool
		review, unnamed bool
	}{
		"empty":                     {},
		"the claim's own":           {contents: rescue.Contents{Data: true, Claim: "ours"}},
		"the last release's":        {contents: rescue.Contents{Data: true, Claim: "earlier"}},
		"plain data":                {contents: rescue.Contents{Data: true}, unnamed: true},
		"another claim's":           {contents: rescue.Contents{Data: true, Claim: "theirs"}, review: true, unnamed: true},
		"the claim's volume, wiped": {contents: rescue.Contents{Data: true, Volumes: []string{"made"}}, wiping: true, unnamed: true},
		"another volume, wiped":     {contents: rescue.Contents{Data: true, Volumes: []string{"other"}}, wiping: true, review: true, unnamed: true},
	} {
		t.Run(name, func(t *testing.T) {
			checker := newChecker()
			checker.Released.Claims = []string{"earlier"}
			if c.wiping {
				checker.State, checker.Claim.System, checker.Claim.Volumes = infrav1.HostWiping, &infrav1.HostIdentity{}, []string{"made"}
			}
			all := []rescue.DiskContents{{Disk: infrav1.Disk{Name: "sda", WWN: "0x1"}, Contents: c.contents}}
			assert.Equal(t, c.review, checker.DiskFinding(all) != nil)
			assert.Equal(t, c.unnamed, len(checker.UnnamedData(all)) > 0)
			checker.Host.Spec.RootDeviceHints = &infrav1.RootDeviceHints{WWN: "0x1"}
			assert.Empty(t, checker.UnnamedData(all), "a WWN names the disk")
		})
	}
}
