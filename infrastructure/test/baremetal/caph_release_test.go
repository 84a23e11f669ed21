package baremetal

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/test/caphtest"
	"github.com/werft-capi/werft/test/hetznersim"
)

// TestReleaseOfHostsThatCAPHLeftUnfinished swaps the CRDs' schemas, so it does not run beside other tests.
func TestReleaseOfHostsThatCAPHLeftUnfinished(t *testing.T) {
	cases := map[string]adoptionCase{}
	for name, c := range map[string]unfinished{
		"preparing, with the last machine's system": {state: "preparing", installed: "bm-former", reason: infrav1.NothingInstalledReason},
		"preparing, with a system that is closed":   {state: "preparing", installed: "delivered", closed: true, reason: infrav1.NothingInstalledReason},
		"registering":                         {state: "registering", installed: "bm-former", rescue: "rescue", reason: infrav1.NothingInstalledReason},
		"registering after a failed install":  {state: "registering", installed: "bm-worker", rescue: "rescue", reason: infrav1.CleanupIncompleteReason},
		"pre-provisioning":                    {state: "pre-provisioning", installed: "bm-former", rescue: "rescue", reason: infrav1.NothingInstalledReason},
		"image-installing":                    {state: "image-installing", installed: "bm-worker", rescue: "bm-worker", reason: infrav1.CleanupIncompleteReason},
		"ensure-provisioned, still in rescue": {state: "ensure-provisioned", installed: "bm-worker", rescue: "bm-worker", reason: infrav1.CleanupIncompleteReason},
		"ensure-provisioned":                  {state: "ensure-provisioned", installed: "bm-worker", reason: infrav1.CredentialsRemovedReason},
		"deprovisioning":                      {state: "deprovisioning", installed: "bm-worker", reason: infrav1.CredentialsRemovedReason},
		"deprovisioning, in rescue":           {state: "deprovisioning", installed: "bm-worker", rescue: "bm-worker", reason: infrav1.CleanupIncompleteReason},
		"deprovisioned, and still claimed":    {providerID: "hcloud://bm-", installed: "bm-worker", reason: infrav1.CredentialsRemovedReason},
	} {
		cases[name] = adoptionCase{store: c.store, check: c.check}
	}
	runAdoptions(t, cases)
}

// unfinished is a server on which CAPH was at work for the machine "worker".
type unfinished struct {
	state, providerID string
	// installed is the hostname of the system on the disk, which lets nobody in if it is closed.
	installed string
	closed    bool
	// rescue is the hostname of the rescue system, if that runs. installimage changes it.
	rescue string
	// reason is that of the condition Cleaned after the release.
	reason string
}

func (u unfinished) store(l *legacy) {
	keys := []string{l.key.public}
	if u.closed {
		keys = nil
	}
	s := l.addServerAs(hetznersim.RobotServer{Name: "bm-worker"}, withSystem(keys...))
	require.NoError(l.t, s.WriteFile("/etc/hostname", u.installed+"\n"))
	l.addMachine("worker")
	l.store("worker", s, caphtest.Host{State: u.state, ProviderID: u.providerID})
}

func (u unfinished) check(t *testing.T, l *legacy) {
	s := l.servers["worker"]
	if u.rescue != "" {
		l.rebootIntoRescueByHand(s)
		s.run("hostname " + u.rescue)
	} else if u.state == "preparing" {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.key.public))
		require.NoError(t, err)
		console := l.hosts.Robot.Client(robot.Credentials{User: hetznersim.DefaultRobotUser, Password: hetznersim.DefaultRobotPassword})
		require.NoError(t, console.ArmRescue(t.Context(), int(s.Ref.ID), "demo", key))
	}
	boots, digest := s.inRobot().Boots, s.DiskDigest(0)

	l.delete(l.machine("worker"))
	l.setPaused(false)
	l.until("the release", func() bool {
		require.NotRegexp(t, "another system|does not answer|does not let", s.condition(clusterv1.ReadyCondition).Message)
		return fresh(t, l.machine("worker")) == nil
	})

	cleaned := s.condition(infrav1.CleanedCondition)
	assert.Equal(t, u.reason, cleaned.Reason, cleaned.Message)
	if cleaned.Status == metav1.ConditionFalse {
		assert.Contains(t, cleaned.Message, "CAPH had not finished")
	}
	assert.Nil(t, s.record().Review)
	assert.Equal(t, "worker", s.inRobot().Name)
	assert.False(t, s.inRobot().RescueArmed)
	assert.Equal(t, boots, s.inRobot().Boots)
	assert.Equal(t, digest, s.DiskDigest(0))
	if u.state == "image-installing" || u.state == "preparing" && !u.closed {
		l.provision(s, l.addMachine("next"))
	}
}

// run runs a command on whichever system is up, once that lets the rig's key in.
func (s *server) run(command string) {
	key, err := ssh.ParsePrivateKey([]byte(s.r.key.private))
	require.NoError(s.r.t, err)
	address := net.JoinHostPort(s.IPv4.String(), "22")
	config := &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	require.EventuallyWithT(s.r.t, func(c *assert.CollectT) {
		raw, err := s.r.fleet.Dial(s.r.t.Context(), "tcp", address)
		require.NoError(c, err)
		defer raw.Close()
		conn, channels, requests, err := ssh.NewClientConn(raw, address, config)
		require.NoError(c, err)
		session, err := ssh.NewClient(conn, channels, requests).NewSession()
		require.NoError(c, err)
		require.NoError(c, session.Run(command))
	}, waitTimeout, tick)
}
