package baremetal

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	cloud "github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/infrastructure/test/timing"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
	"github.com/werft-capi/werft/test/metricstest"
	"github.com/werft-capi/werft/test/testenv"
)

// startManager runs the whole provider on the rig's namespace, instead of reconciling by hand. It returns its metrics.
func (r *rig) startManager(adjust ...func(*provider.Options)) prometheus.Gatherer {
	r.t.Helper()
	options := env.ManagerOptions()
	settings := provider.Options{
		Cloud:     cloud.Options{Endpoint: r.sim.CloudEndpoint()},
		BareMetal: provider.BareMetalOptions{Install: r.options, RobotEndpoint: r.sim.RobotEndpoint(), HostConcurrency: 8, MachineConcurrency: 8},
	}
	timing.Scale{Poll: tick, HalfMinute: time.Second}.Apply(&settings)
	for _, change := range adjust {
		change(&settings)
	}
	settings.Configure(&options)
	options.Cache.DefaultNamespaces = map[string]cache.Config{r.ns: {}}
	mgr, err := ctrl.NewManager(managerConfig, options)
	require.NoError(r.t, err)
	metrics := prometheus.NewPedanticRegistry()
	require.NoError(r.t, settings.Setup(r.t.Context(), mgr, manager.Options{Metrics: metrics}))
	testenv.RunManager(r.t, mgr)
	r.managed = true
	return metrics
}

func TestRacingMachinesClaimEachHostOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.delete(&corev1.Secret{ObjectMeta: r.meta(keyRef.Name)}) // The hosts get no further than their claims.
	changes, err := env.Client.Watch(t.Context(), &infrav1.HetznerBareMetalHostList{}, client.InNamespace(r.ns))
	require.NoError(t, err)
	defer changes.Stop()
	for i := range 20 {
		r.create(&hostObject{ObjectMeta: r.meta(fmt.Sprint("host-", i)), Spec: infrav1.HetznerBareMetalHostSpec{ServerID: int(serverNumbers.Add(1))}})
	}
	var machines []*machineObject
	for i := range 30 {
		machines = append(machines, r.addMachine(fmt.Sprint("machine-", i)))
	}
	r.startManager()

	// Every version of every host is seen, so a claim that was overwritten or doubled would be too.
	hostOf := map[string]string{}
	awaitClaims := func(n int) {
		for len(hostOf) < n {
			select {
			case change := <-changes.ResultChan():
				host, _ := change.Object.(*hostObject)
				require.NotNil(t, host, "the watch ended")
				if ref := host.Spec.ConsumerRef; ref != nil {
					require.Contains(t, []string{"", host.Name}, hostOf[ref.Name], "%s has claimed two hosts", ref.Name)
					hostOf[ref.Name] = host.Name
				}
			case <-time.After(waitTimeout):
				require.FailNow(t, "too few claims", "%v", hostOf)
			}
		}
	}
	awaitClaims(20)
	assert.Len(t, slices.Compact(slices.Sorted(maps.Values(hostOf))), 20)
	var holders []*machineObject
	for _, machine := range machines {
		want := infrav1.NoHostAvailableReason
		if hostOf[machine.Name] != "" {
			want, holders = infrav1.SecretNotFoundReason, append(holders, machine)
		}
		r.until(machine.Name+" to say "+want, func() bool { return conditions.GetReason(fresh(t, machine), clusterv1.ReadyCondition) == want })
	}

	for _, machine := range holders[:3] {
		r.delete(machine)
	}
	awaitClaims(23)
}

func TestSilentHostHoldsUpNoOtherAndIsRemediated(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	metrics, catalogue := r.startManager(), metricstest.Documented(t)
	s, machine := r.provisioned()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		scrape := metricstest.Gather(c, metrics)
		catalogue.AssertServes(c, scrape, metricstest.BareMetal)
		assert.Equal(c, []float64{1}, scrape.Values("werft_baremetalhost_state", "name="+s.object.Name, "cluster=demo", "state=Provisioned"))
		assert.Equal(c, []float64{1}, scrape.Values("werft_machine_provisioning_duration_seconds", "kind=HetznerBareMetalMachine"))
		assert.Equal(c, []float64{49}, scrape.Values("werft_robot_requests_remaining", "account="+r.ns+"/hetzner", "endpoint=POST /reset"))
	}, waitTimeout, tick)
	resets := len(s.inRobot().Resets)

	// The host's worker stays in its first login for as long as the test wants.
	entered, proceed := make(chan struct{}, 1), make(chan struct{})
	s.SetCommandHook(func(string) sshhost.Drop {
		select {
		case entered <- struct{}{}:
		default:
		}
		select {
		case <-proceed:
		case <-t.Context().Done():
		}
		return sshhost.DropBefore
	})
	require.NoError(t, r.sim.SetHung(s.Ref, true))
	owner := r.ownerOf(machine)
	request := &infrav1.HetznerBareMetalRemediation{ObjectMeta: r.meta(owner.Name), Spec: infrav1.HetznerBareMetalRemediationSpec{
		Strategy: &infrav1.BareMetalRemediationStrategy{
			RemediationStrategy: infrav1.RemediationStrategy{RetryLimit: 2, Timeout: metav1.Duration{Duration: time.Hour}},
			OnExhaustion:        infrav1.RetireHost,
		},
	}}
	request.OwnerReferences = machine.OwnerReferences
	r.setNodeReady(machine, metav1.ConditionFalse)
	r.create(request)
	<-entered
	other := r.addServer(sshhost.Hardware{})
	r.provision(other, r.addMachine("other"))
	close(proceed)

	timeIsUp := func(reboots int) {
		edit(t, request, func(request *infrav1.HetznerBareMetalRemediation) {
			request.Annotations[infrav1.RebootsAnnotation] = fmt.Sprintf(`{"count":%d,"last":"2001-01-01T00:00:00Z"}`, reboots)
		})
	}
	r.until("a software reset", func() bool {
		claim := s.record().Claim
		return claim.Reboot != nil && claim.Reboot.SentAt != nil
	})
	timeIsUp(1)
	r.until("a hardware reset", func() bool { return len(s.inRobot().Resets) == resets+2 })
	assert.Equal(t, []string{"sw", "hw"}, s.inRobot().Resets[resets:])
	s.SetCommandHook(func(string) sshhost.Drop { return sshhost.Keep })
	s.reach(infrav1.HostProvisioned)
	assert.NotContains(t, s.get().Annotations, infrav1.PermanentErrorAnnotation)

	timeIsUp(2)
	r.until("the hand-over", func() bool { return conditions.IsFalse(r.ownerOf(machine), clusterv1.MachineOwnerRemediatedCondition) })
	assert.NotNil(t, fresh(t, machine).Status.LastRemediatedAt)
	r.remove(machine)
	s.await(infrav1.PermanentErrorReason)
	assert.Equal(t, 1, s.Installs())
}

func TestCloudServerIsInstalledFromImageURL(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.byCommand(`[ "$3" != broken ] || { cat "$2"; echo "no image at $1"; exit 1; }; ` + installCommand)
	_, err := r.sim.AddSSHKey(hetznersim.DefaultProject, "any name", r.key.public)
	require.NoError(t, err)
	r.startManager()
	add := func(name string) *infrav1.HCloudMachine {
		machine := &infrav1.HCloudMachine{ObjectMeta: r.meta(name), Spec: infrav1.HCloudMachineSpec{Type: "cpx22", ImageURL: imageURL, ImageURLCommand: "install"}}
		machine.OwnerReferences = r.addOwner("HCloudMachine", name)
		r.create(machine)
		return machine
	}
	good, broken := add("good"), add("broken")

	r.until("the install", func() bool { return fresh(t, good).Spec.ProviderID != "" })
	id, _ := infrav1.ParseCloudProviderID(fresh(t, good).Spec.ProviderID)
	server := r.fleet.CloudHost(id)
	data, err := server.ReadFile("/bootstrap")
	require.NoError(t, err)
	assert.Equal(t, bootstrapData, data)
	assert.Equal(t, 1, server.Installs())
	for _, ordered := range r.sim.State().Project(hetznersim.DefaultProject).Servers {
		assert.Empty(t, ordered.UserData)
		assert.False(t, ordered.ID == id && ordered.Rescue, "the server is still in rescue")
	}

	r.until("the failure", func() bool {
		return conditions.GetReason(fresh(t, broken), clusterv1.ReadyCondition) == infrav1.InstallFailedReason
	})
	message := conditions.GetMessage(fresh(t, broken), clusterv1.ReadyCondition)
	assert.Contains(t, message, "no image at")
	for _, secret := range []string{secretLine, joinToken, "hunter2", "very-private"} {
		assert.NotContains(t, message, secret)
	}
	r.until("the request to replace it", func() bool {
		return metav1.HasAnnotation(fresh(t, &clusterv1.Machine{ObjectMeta: r.meta("broken")}).ObjectMeta, clusterv1.RemediateMachineAnnotation)
	})
}
