package hostnet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
)

const inNamespace = "WERFT_TEST_IN_NETWORK_NAMESPACE"

// isolated reports whether the test has a network namespace of its own. If not, it has run the test in one.
func isolated(t *testing.T) bool {
	if os.Getenv(inNamespace) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inNamespace+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return false
}

func shell(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// way asks the kernel for the interface that a packet would leave by.
func way(t *testing.T, packet string) string {
	t.Helper()
	out := shell(t, "ip route get "+packet+" 2>&1 || true")
	if strings.Contains(out, "unreachable") {
		return "refused"
	}
	_, device, found := strings.Cut(out, " dev ")
	require.True(t, found, out)
	return strings.Fields(device)[0]
}

func TestTrafficForPeersIsRefusedWhileNoAgentRuns(t *testing.T) {
	if !isolated(t) {
		return
	}
	shell(t, `echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
for link in eth0 pod tailscale0; do ip link add $link up type veth peer name $link-far; ip link set $link-far up; done
ip address add 192.0.2.2/24 dev eth0; ip address add 2001:db8::2/64 dev eth0 nodad
ip route add default dev eth0; ip -6 route add default dev eth0; ip route add 100.65.0.0/24 dev eth0
ip route add 10.1.1.0/24 dev pod; ip route add fd00:1::/64 dev pod`)
	const fromPod, fromPod6 = " from 10.1.1.5 iif pod", " from fd00:1::5 iif pod"
	var (
		forPeers = []string{"10.2.1.5", "10.2.1.5" + fromPod, "fd00:2::5", "fd00:2::5" + fromPod6, "100.64.0.5" + fromPod, "fd7a:115c:a1e0::5" + fromPod6}
		marked   = []string{"10.2.1.5 mark 0x80000", "fd00:2::5 mark 0x80000"}
		others   = []string{"198.51.100.1", "198.51.100.1" + fromPod, "198.51.100.1 mark 0x80000", "2001:db8:1::1" + fromPod6, "100.65.0.1" + fromPod, "100.100.0.1"}
	)
	expect := func(want string, packets []string) {
		t.Helper()
		for _, packet := range packets {
			assert.Equal(t, want, way(t, packet), packet)
		}
		for _, packet := range others {
			assert.Equal(t, "eth0", way(t, packet), packet)
		}
	}
	rules := func() string { return shell(t, "ip -4 -details rule; ip -6 -details rule") }
	plan := Plan{
		Pods:  agentconfig.Prefixes([]string{"10.1.1.0/24", "fd00:1::/64"}),
		Local: agentconfig.Prefixes([]string{"10.1.0.0/16", "fd00:1::/56"}),
		Peers: agentconfig.Prefixes([]string{"10.2.0.0/16", "fd00:2::/56"}),
	}
	agent, guard, untouched := &Kernel{}, Guard{UnitDir: t.TempDir()}, rules()
	expect("eth0", append(marked, forPeers...))

	t.Log("the guard leaves the tunnel its traffic")
	require.NoError(t, guard.Ensure(plan))
	guarded := rules()
	require.NoError(t, agent.Ensure(plan))
	shell(t, `for to in 10.2.1.0/24 100.64.0.5 fd00:2::/64 fd7a:115c:a1e0::5; do ip route add $to dev tailscale0 table 52; done
for family in -4 -6; do ip $family rule add priority 5210 fwmark 0x80000/0xff0000 lookup main; ip $family rule add priority 5270 lookup 52; done`)
	expect("tailscale0", forPeers)
	expect("refused", marked)

	t.Log("its rules outlast the agent")
	shell(t, `ip link delete tailscale0; for family in -4 -6; do ip $family rule delete priority 5210; ip $family rule delete priority 5270; done`)
	require.NoError(t, agent.Clear())
	expect("refused", append(marked, forPeers...))

	t.Log("the unit makes the same rules, which the guard then takes for its own")
	unit, err := os.ReadFile(filepath.Join(guard.UnitDir, "sysinit.target.wants", unitName))
	require.NoError(t, err)
	require.NoError(t, guard.Clear())
	for line := range strings.Lines(string(unit)) {
		if command, ok := strings.CutPrefix(line, "ExecStart=-"); ok {
			shell(t, command)
		}
	}
	assert.Equal(t, guarded, rules())
	require.NoError(t, guard.Ensure(plan))
	assert.Equal(t, guarded, rules())

	t.Log("one member leaves and another joins")
	plan.Peers = agentconfig.Prefixes([]string{"10.3.0.0/16"})
	require.NoError(t, guard.Ensure(plan))
	expect("refused", []string{"10.3.1.5"})
	expect("eth0", append(marked, "10.2.1.5", "fd00:2::5"))
	assert.Equal(t, "10.3.0.0/16\n", shell(t, "grep -oE '(10.[23].0.0/16|fd00:2::)' "+guard.unitPath()+" | sort -u"))

	t.Log("leaving removes all")
	require.NoError(t, guard.Clear())
	assert.Equal(t, untouched, rules())
	assert.Empty(t, shell(t, "find "+guard.UnitDir+" ! -type d"))
}
