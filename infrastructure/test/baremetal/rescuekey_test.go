package baremetal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func TestRescueKeyDoesNotStayAuthorized(t *testing.T) {
	t.Parallel()
	const authorizedKeys = "/root/.ssh/authorized_keys"
	withOwnKey := func(r *rig) (keyPair, func(*machineObject)) {
		key := newKeyPair(r.t)
		r.putSecret("system-ssh", map[string]string{"public": key.public, "private": key.private})
		return key, func(m *machineObject) { m.Spec.SSHSpec.SecretRef.Name = "system-ssh" }
	}
	runConcurrently(t, map[string]func(*testing.T, *rig, *server){
		"from the first boot on": func(t *testing.T, r *rig, s *server) {
			key, change := withOwnKey(r)
			r.addMachine("worker", change)
			s.reach(infrav1.HostBooting)
			assert.Contains(t, s.file(authorizedKeys), key.public)
		},
		"without SSH after the install": func(_ *testing.T, r *rig, s *server) {
			r.addMachine("worker", func(m *machineObject) { m.Spec.SSHSpec.NoSSHAfterInstallImage = true })
			s.reach(infrav1.HostBooting)
		},
		"on a running system that was left with it": func(t *testing.T, r *rig, s *server) {
			key, change := withOwnKey(r)
			admin := newKeyPair(t)
			r.addMachine("worker", change, r.byCommand(installCommand+`; echo '`+key.public+`' >>"$root`+authorizedKeys+`"`))
			s.reach(infrav1.HostBooting)
			require.Contains(t, s.file(authorizedKeys), r.key.public)
			require.NoError(t, s.WriteFile(authorizedKeys, s.file(authorizedKeys)+admin.public+" admin\n"))
			r.until("the current key", func() bool { return s.condition(infrav1.SSHKeyCurrentCondition).Status == metav1.ConditionTrue })
			assert.Contains(t, s.file(authorizedKeys), key.public)
			assert.Contains(t, s.file(authorizedKeys), admin.public)

			commands := len(s.Commands())
			r.reconcileTimes(3)
			assert.Len(t, s.Commands(), commands, "it is done once")
		},
	}, func(t *testing.T, check func(*testing.T, *rig, *server)) {
		r := newRig(t)
		s := r.addServer(sshhost.Hardware{})
		check(t, r, s)
		assert.NotContains(t, s.file(authorizedKeys), r.key.public)
	})
}
