package cloud_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/test/hetznersim"
)

const (
	joinToken      = "abcdef.0123456789abcdef"
	mirrorPassword = "hunter2"
	powerOnRoute   = "POST /servers/{id}/actions/poweron"
)

// withNodeSetup turns the set-up on, with a mirror that needs a password. It returns that mirror's Secret.
func (w *world) withNodeSetup() (*fleet, *corev1.Secret) {
	secret := func(name string, data map[string]string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespaces[0], Name: name}, StringData: data}
	}
	mirror := secret("mirror", map[string]string{"username": "nodes", "password": mirrorPassword})
	w.create(mirror, secret("bootstrap", map[string]string{"value": "#cloud-config\nruncmd: [kubeadm join --token " + joinToken + "]\n"}))
	return w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) {
		s.NodeSetup = infrav1.NodeSetupSpec{Enabled: true, RegistryMirrors: []infrav1.RegistryMirror{{Registry: "*", URL: "https://mirror.example.com", SecretName: "mirror"}}}
	})), mirror
}

// controlled gives a Machine an owner that would replace it. The test plays that owner.
func controlled(m *machine) {
	m.owner.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Owner", Name: "owner", UID: "owner", Controller: new(true)}}
	m.owner.Spec.Version = "v1.34.3"
}

func (f *fleet) powerOff(m *machine) {
	f.t.Helper()
	f.ready(m.hcloud)
	f.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return f.console.Server.Poweroff(f.t.Context(), &hcloud.Server{ID: f.serverOf(f.t, m).ID})
	})
}

// report does what a node does under a bootstrap token, and waits until the report has been dealt with.
func (f *fleet) report(m *machine, tokenID, message string, blocked bool) {
	f.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(f.t, err)
	pem, err := cert.MakeCSR(key, &pkix.Name{CommonName: "report"}, nil, nil)
	require.NoError(f.t, err)
	config := rest.CopyConfig(env.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:bootstrap:" + tokenID, Groups: []string{"system:masters"}}
	node, err := client.New(config, client.Options{Mapper: env.Client.RESTMapper()})
	require.NoError(f.t, err)
	request := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "boot-failure-", Annotations: map[string]string{
			nodesetup.ReportNodeAnnotation: m.hcloud.Name, nodesetup.ReportStepAnnotation: "Kubernetes download",
			nodesetup.ReportMessageAnnotation: message, nodesetup.ReportBlockedAnnotation: strconv.FormatBool(blocked),
		}},
		Spec: certificatesv1.CertificateSigningRequestSpec{Request: pem, SignerName: nodesetup.ReportSigner, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature}},
	}
	require.NoError(f.t, node.Create(f.t.Context(), request))
	f.gone(request)
}

func (f *fleet) verdict(m *machine, want string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		assert.Equal(c, want, read(f.world, c, m.owner).Annotations[infrav1.FailedBootAnnotation])
	})
}

// No resync shows that the servers are off.
func TestFirstControlPlaneThatPowersOffIsReplacedOnceAndThenStays(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f, mirror := w.withNodeSetup()
	first := f.add("first", controlPlane, controlled)
	f.powerOff(first)
	w.gone(first.owner)
	assert.Contains(t, one(t, w.events.with(infrav1.BootFailedReason)), "Kubernetes version")

	w.restart()
	second := f.add("second", controlPlane, controlled)
	f.powerOff(second)
	w.blocked(second.hcloud, infrav1.BootFailedReason, "switched itself off", "cloud-init-output.log", "stays for inspection")
	f.skipped(true, second)
	w.condition(f.remediate(second, 1, time.Hour), infrav1.RemediatedCondition, infrav1.BootFailedReason)
	assert.Zero(t, w.writes(powerOnRoute)+w.writes(rebootRoute))

	// A person starts it to read the log, and a move drops its status.
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return w.console.Server.Poweron(t.Context(), &hcloud.Server{ID: w.serverOf(t, second).ID})
	})
	w.process.Load().stop()
	editStatus(w, second.hcloud, func(m *infrav1.HCloudMachine) { m.Status = infrav1.HCloudMachineStatus{} })
	w.start()
	w.blocked(second.hcloud, infrav1.BootFailedReason, "stays for inspection")
	f.assertNotHandedOver(second)

	edit(w, mirror, func(s *corev1.Secret) { s.Data["password"] = []byte("corrected") })
	w.gone(second.owner)
	assert.NotContains(t, read(w, t, f.cluster).Annotations, infrav1.FailedBootsAnnotation)
}

func TestOnlyAServerInItsFirstBootIsReadEarlyAndFailsByBeingOff(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f, _ := w.withNodeSetup()
	skipped := f.add("skipped", func(m *machine) { m.hcloud.Annotations = map[string]string{infrav1.SkipNodeSetupAnnotation: "true"} })
	joined := f.add("joined", controlled)
	f.up()
	f.setNodeReady(metav1.ConditionTrue, joined)
	w.eventually(func(c *assert.CollectT) { assert.Nil(c, read(w, c, joined.hcloud).Status.Record.FirstBoot) })
	f.powerOff(skipped)
	f.powerOff(joined)
	reads := func() int { return w.sim.Counts(hetznersim.Filter{Route: "GET /servers*"}).Total() }
	before := reads()
	require.Positive(t, before)
	assert.Never(t, func() bool { return reads() > before+1 }, 10*eventDriven.HalfMinute, eventDriven.HalfMinute, "one read may have been under way")

	editStatus(w, joined.owner, func(m *clusterv1.Machine) { m.Status = clusterv1.MachineStatus{} })
	w.restart()
	w.blocked(skipped.hcloud, infrav1.ServerNotRunningReason)
	w.blocked(joined.hcloud, infrav1.ServerNotRunningReason)
}

// The API server is this test's workload cluster too.
func TestReportOfAFailedBoot(t *testing.T) {
	w := newWorld(t, watchful, func(w *world) { w.disableCSRApproval = true })
	f, _ := w.withNodeSetup()
	add := func(name string) *machine {
		return f.add(f.cluster.Namespace+"-"+name, controlled, func(m *machine) { m.owner.Labels[clusterv1.MachineDeploymentNameLabel] = name })
	}
	worker, blocked, joined := add("worker"), add("blocked"), add("joined")
	f.connect()
	f.up()

	f.report(worker, "zzzzzz", "forged", true)
	assert.Nil(t, record.Of(read(w, t, worker.hcloud)).FirstBoot.Failure)

	f.register(joined.hcloud.Name, "")
	w.eventually(func(c *assert.CollectT) { assert.Nil(c, record.Of(read(w, c, joined.hcloud)).FirstBoot) })
	f.report(joined, "abcdef", "too late", true)
	assert.Contains(t, strings.Join(w.events.with("BootFailedAfterJoin"), "\n"), "too late")

	f.report(worker, "abcdef", "404 with "+joinToken+" and "+mirrorPassword+"\nNot \"Found\"", false)
	w.blocked(worker.hcloud, infrav1.BootFailedReason, `at step "Kubernetes download": "404 with [redacted] and [redacted] Not \"Found\""`)
	assert.Contains(t, one(t, w.events.with(infrav1.BootFailedReason)), "404 with [redacted] and [redacted]")
	f.verdict(worker, "Replace")

	f.report(blocked, "abcdef", "403", true)
	w.gone(blocked.owner)
	w.ready(joined.hcloud)

	f.handedOver(worker, f.remediate(worker, 1, time.Hour), "its boot failed")
	assert.Zero(t, w.writes(rebootRoute))

	f.setNodeReady(metav1.ConditionTrue, worker)
	w.ready(worker.hcloud)
	f.verdict(worker, "")
}

func (f *fleet) outdate(machines ...*machine) {
	for _, m := range machines {
		editStatus(f.world, m.owner, func(m *clusterv1.Machine) {
			conditions.Set(m, metav1.Condition{Type: clusterv1.MachineUpToDateCondition, Status: metav1.ConditionFalse, Reason: clusterv1.MachineNotUpToDateReason})
		})
	}
}

func mistyped(m *machine) { m.hcloud.Spec.Type = "cpx2" }

func TestMachineWithoutAServerIsReplacedOnceItsManifestIsCorrected(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	inDomain := func(m *machine) { m.owner.Spec.FailureDomain = "fsn1" }
	running := f.add("running", controlPlane, controlled, inDomain)
	f.up()
	uncorrected, standalone := f.add("uncorrected", controlled, mistyped, inDomain), f.add("standalone", mistyped)
	paused := f.add("paused", controlled, mistyped, func(m *machine) { m.owner.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} })
	stranded := f.add("stranded", controlPlane, controlled, mistyped, inDomain)
	corrected := f.add("corrected", controlPlane, controlled, mistyped)
	for _, m := range []*machine{corrected, uncorrected, standalone, paused, stranded} {
		w.blocked(m.hcloud, infrav1.ServerTypeNotFoundReason)
	}

	f.outdate(running, standalone, paused, corrected)
	w.gone(corrected.owner)
	editStatus(w, f.cluster, func(c *clusterv1.Cluster) {
		c.Status.FailureDomains = []clusterv1.FailureDomain{{Name: "nbg1", ControlPlane: new(true)}}
	})
	w.gone(stranded.owner)
	for _, m := range []*machine{running, uncorrected, standalone, paused} {
		assert.NotNil(t, w.latest(t, m.owner), m.owner.Name)
	}
}

func TestOutdatedMachineSetIsScaledDownByItsMachinesWithoutAServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	meta := metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "md"}
	selector := metav1.LabelSelector{MatchLabels: f.cluster.Labels}
	template := clusterv1.MachineTemplateSpec{Spec: clusterv1.MachineSpec{
		ClusterName: f.cluster.Name, Bootstrap: clusterv1.Bootstrap{DataSecretName: new("bootstrap")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "HCloudMachineTemplate", Name: "md"},
	}}
	deployment := &clusterv1.MachineDeployment{ObjectMeta: meta, Spec: clusterv1.MachineDeploymentSpec{ClusterName: f.cluster.Name, Selector: selector, Template: template, Paused: new(true)}}
	w.create(deployment)
	meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, clusterv1.GroupVersion.WithKind("MachineDeployment"))}
	set := &clusterv1.MachineSet{ObjectMeta: meta, Spec: clusterv1.MachineSetSpec{ClusterName: f.cluster.Name, Selector: selector, Template: template, Replicas: new(int32(4))}}
	w.create(set)
	inSet := func(m *machine) {
		m.owner.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet"))}
	}
	running, a, b := f.add("running", inSet), f.add("a", inSet, mistyped), f.add("b", inSet, mistyped)
	f.add("not-adopted-yet") // A restore may drop owner references.
	w.ready(running.hcloud)
	w.blocked(a.hcloud, infrav1.ServerTypeNotFoundReason)
	f.outdate(running, a, b)
	assert.Never(t, func() bool { return len(w.events.with("Replacing")) > 0 }, 5*eventDriven.HalfMinute, eventDriven.HalfMinute, "the rollout is paused")

	edit(w, deployment, func(d *clusterv1.MachineDeployment) { d.Spec.Paused = nil })
	w.gone(a.owner, b.owner)
	w.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 2, *read(w, c, set).Spec.Replicas) })
	assert.NotNil(t, w.latest(t, running.owner))
}
