package server

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

// refusal returns the condition of a create that has to fail.
func (f *fixture) refusal() (reason, message string) {
	err := f.Create(f.t.Context(), f.Scope)
	require.Error(f.t, err)
	condition, _ := reconcile.ConditionFor(reconcile.Result{}, err)
	return condition.Reason, condition.Message
}

func (f *fixture) orders() int {
	return f.sim.Counts(hetznersim.Filter{Route: "POST /servers"}).Total()
}

func TestEachCauseIsNamedOnceAndCostsOneRequest(t *testing.T) {
	f := newFixture(t)
	_, err := f.sim.AddImage(hetznersim.DefaultProject, hetznersim.Image{Meta: hetznersim.Meta{Labels: map[string]string{infrav1.ImageNameLabel: "big"}}, DiskGB: 80})
	require.NoError(t, err)
	require.NoError(t, f.sim.SetQuota(hetznersim.DefaultProject, hetznersim.Quota{DedicatedCores: 1}))
	require.NoError(t, f.sim.SetLocationClosed("fsn1", true))
	require.NoError(t, f.sim.SetOffer("cpx22", "hel1", hetznersim.Offer{SoldOut: true}))
	f.HCloudMachine.Annotations = map[string]string{clusterv1.TemplateClonedFromNameAnnotation: "workers"}
	f.HCloudMachine.Spec = infrav1.HCloudMachineSpec{Type: "ccx13", FallbackTypes: []string{"ccx23", "cx23", "cpx22"}, FallbackLocations: []infrav1.Region{"hel1"}, ImageName: "big"}
	require.NoError(t, f.client.Update(t.Context(), f.HCloudMachine))

	reason, message := f.refusal()
	assert.Equal(t, infrav1.SoldOutReason, reason)
	for _, words := range []string{
		"cpx22 server in hel1: error during placement", "server in fsn1: server location disabled", "dedicated core limit exceeded", "higher limit",
		"needs a disk of 80 GB, and server type cx23 has 40", "put nbg1 or hel1 in its place", "add to fallbackTypes", "HCloudMachineTemplate workers",
	} {
		assert.Equal(t, 1, strings.Count(message, words), "%s in: %s", words, message)
	}
	_, again := f.refusal()
	assert.Equal(t, message, again)
	assert.Equal(t, 3, f.orders())
}

func TestServerLimitEndsTheSearch(t *testing.T) {
	f := newFixture(t)
	f.addServer("other", nil)
	require.NoError(t, f.sim.SetQuota(hetznersim.DefaultProject, hetznersim.Quota{Servers: 1}))
	f.HCloudMachine.Spec.FallbackTypes, f.HCloudMachine.Spec.FallbackLocations = []string{"ccx13"}, []infrav1.Region{"hel1"}
	require.NoError(t, f.client.Update(t.Context(), f.HCloudMachine))
	reason, message := f.refusal()
	assert.Equal(t, infrav1.QuotaExceededReason, reason)
	assert.NotContains(t, message, "fallback")
	assert.Equal(t, 1, f.orders())
}

func TestEachOfferingGetsItsTurnBeforeAFailedOrderIsRepeated(t *testing.T) {
	f := newFixture(t)
	f.HCloudMachine.Spec.FallbackLocations = []infrav1.Region{"hel1", "nbg1"}
	require.NoError(t, f.client.Update(t.Context(), f.HCloudMachine))
	f.sim.SetTiming(hetznersim.Timing{CreateServer: time.Hour})
	// The refusal of this code is remembered only for a moment.
	_, err := f.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: "POST /servers"}, Times: hetznersim.Always, Effect: hetznersim.Effect{FailAction: "server_error"}})
	require.NoError(t, err)
	for _, want := range []string{"fsn1", "hel1", "nbg1", "fsn1"} {
		f.eventually(func(c *assert.CollectT) { assert.NoError(c, f.Create(t.Context(), f.Scope)) })
		assert.Equal(t, want, f.servers()[0].Location)
		f.sim.Advance(2 * time.Hour)
		f.eventually(func(c *assert.CollectT) { assert.Nil(c, FindByLabels(f.Scope)) })
	}
}

func TestAdviceNamesAFieldThatTheMachineObeys(t *testing.T) {
	controlPlane := func(s *Scope) { s.Machine.Labels = map[string]string{clusterv1.MachineControlPlaneLabel: ""} }
	pinned := func(s *Scope) { s.Machine.Spec.FailureDomain = "fsn1" }
	topology := func(s *Scope) { s.Hetzner.Labels = map[string]string{clusterv1.ClusterTopologyOwnedLabel: ""} }
	network := func(s *Scope) { s.Hetzner.Spec.HCloudNetwork.Enabled = true }
	regions := func(all ...infrav1.Region) func(*Scope) {
		return func(s *Scope) { s.Hetzner.Spec.ControlPlaneRegions = all }
	}
	for _, test := range []struct {
		closed         string
		state          []func(*Scope)
		location, rest string
	}{
		{"fsn1", nil, "put nbg1 or hel1 in its place, in controlPlaneRegions", "fallbackLocations"},
		{"fsn1", []func(*Scope){controlPlane, pinned}, "in controlPlaneRegions", "another type"},
		{"fsn1", []func(*Scope){controlPlane, pinned, topology}, "the Cluster's variable", "another type"},
		{"fsn1", []func(*Scope){pinned, topology}, "the failureDomain of the Machine's pool", "another type"},
		{"fsn1", []func(*Scope){topology}, "the Cluster's variable", "fallbackTypes, or to the Cluster's variable"},
		{"fsn1", []func(*Scope){regions("fsn1", "nbg1")}, "put hel1 in its place", "fallbackLocations"},
		{"fsn1", []func(*Scope){regions("fsn1", "nbg1"), controlPlane, pinned}, "remove it from controlPlaneRegions", "another type"},
		{"fsn1", []func(*Scope){regions("fsn1", "nbg1", "hel1")}, "", "fallbackLocations"},
		{"fsn1", []func(*Scope){regions("nbg1")}, "", "fallbackLocations"},
		{"ash", nil, "put another location", "fallbackLocations"},
		{"ash", []func(*Scope){network}, "create a new cluster in another network zone", "fallbackLocations"},
	} {
		s := &Scope{HCloudMachine: &infrav1.HCloudMachine{}, Machine: &clusterv1.Machine{}, Hetzner: &infrav1.HetznerCluster{}}
		regions(infrav1.Region(test.closed))(s)
		for _, change := range test.state {
			change(s)
		}
		advice := locationAdvice(s, []string{test.closed})
		assert.Contains(t, advice, test.location)
		assert.Equal(t, test.location == "", advice == "", advice)
		assert.Contains(t, fallbackAdvice(s), test.rest)
	}
}

func TestOnlyAMistakeInTheSpecPointsAtItsTemplate(t *testing.T) {
	f := newFixture(t)
	f.HCloudMachine.Annotations = map[string]string{clusterv1.TemplateClonedFromNameAnnotation: "workers"}
	f.Hetzner.Spec.SSHKeys.HCloud = []infrav1.SSHKey{{Name: "missing"}}
	_, message := f.refusal()
	assert.NotContains(t, message, "HCloudMachineTemplate")
	f.HCloudMachine.Spec.Type = "cpx99"
	_, message = f.refusal()
	assert.Contains(t, message, "HCloudMachineTemplate workers, which is immutable")
	f.Hetzner.Labels = map[string]string{clusterv1.ClusterTopologyOwnedLabel: ""}
	_, message = f.refusal()
	assert.Contains(t, message, "spec.topology")
}

func TestAMistakeElsewhereDoesNotPointAtTheTemplate(t *testing.T) {
	f := newFixture(t)
	f.HCloudMachine.Annotations = map[string]string{clusterv1.TemplateClonedFromNameAnnotation: "workers"}
	secret := &corev1.Secret{}
	require.NoError(t, f.client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "secret"}, secret))
	secret.Data["value"] = []byte(`{"ignition":{}}`)
	require.NoError(t, f.client.Update(t.Context(), secret))
	f.Hetzner.Spec.NodeSetup.Enabled = true
	_, message := f.refusal()
	assert.Contains(t, message, "not for cloud-init")
	assert.NotContains(t, message, "HCloudMachineTemplate")

	f.HCloudMachine.Annotations[infrav1.HCloudLabelsAnnotation] = "not a label!"
	_, message = f.refusal()
	assert.Contains(t, message, infrav1.HCloudLabelsAnnotation)
	assert.NotContains(t, message, "HCloudMachineTemplate")
}

func TestSecretsShowTheirKeysAndNoValue(t *testing.T) {
	f := newFixture(t)
	secret := &corev1.Secret{}
	require.NoError(t, f.client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "secret"}, secret))
	secret.Data["userdata"], secret.Data["value"], secret.Data["ssh"] = []byte("s3cret"), nil, []byte("s3cret")
	require.NoError(t, f.client.Update(t.Context(), secret))
	_, message := f.refusal()
	assert.Contains(t, message, `it has "ssh", "token", "userdata", an empty "value"`)

	f.Hetzner.Spec.HetznerSecretRef.Key.SSHKey = "ssh"
	reason, message := f.refusal()
	assert.Equal(t, infrav1.SSHKeyNotFoundReason, reason)
	assert.NotContains(t, message, "s3cret")
}
