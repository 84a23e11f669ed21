package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	oldconditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestInitThenJoins(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.addControlPlane("first")
	f.addControlPlane("second")
	f.addWorker("worker")
	for _, name := range []string{"worker", "first", "second"} {
		d.reconcile(name)
	}

	data := get[corev1.Secret](f, "first")
	assert.Equal(t, clusterv1.ClusterSecretType, data.Type)
	assert.Equal(t, clusterName, data.Labels[clusterv1.ClusterNameLabel])
	assert.True(t, metav1.IsControlledBy(data, f.config("first")))
	assert.Equal(t, "cloud-config", string(data.Data[formatKey]))
	for _, want := range []string{"kubeadm init", "controlPlaneEndpoint: api.invalid:6443", "/etc/kubernetes/pki/etcd/ca.key"} {
		assert.Contains(t, f.data("first"), want)
	}
	first := f.config("first")
	assert.Equal(t, "first", first.Status.DataSecretName)
	assert.Equal(t, new(true), first.Status.Initialization.DataSecretCreated)
	assert.Equal(t, first.Generation, first.Status.ObservedGeneration)
	for _, conditionType := range []string{"Ready", dataCondition, certificatesCondition} {
		assert.True(t, conditions.IsTrue(first, conditionType), conditionType)
	}
	assert.True(t, conditions.IsFalse(first, clusterv1.PausedCondition))
	assert.Len(t, first.GetV1Beta1Conditions(), 3)
	assert.Contains(t, f.condition("second", "Ready").Message, "Waiting for Machine first")
	assert.Equal(t, reasonWaitingForControlPlane, f.condition("worker", dataCondition).Reason)
	for _, name := range []string{"worker", "first", "second"} {
		d.requireSettled(name)
	}

	f.initialise()
	d.reconcile("second")
	assert.True(t, exists[corev1.ConfigMap](f, "demo-lock"), "only the holder frees the lock")
	d.reconcile("first")
	assert.False(t, exists[corev1.ConfigMap](f, "demo-lock"))
	d.reconcile("worker")

	for _, want := range []string{"kubeadm join", "controlPlane:", "/etc/kubernetes/pki/ca.key", f.token("second").Reveal()} {
		assert.Contains(t, f.data("second"), want)
	}
	assert.NotContains(t, f.data("second"), clusterv1.NodeUninitializedTaint.Key)
	assert.NotContains(t, f.data("worker"), "PRIVATE KEY")
	assert.Contains(t, f.data("worker"), clusterv1.NodeUninitializedTaint.Key)

	spec := f.config("worker").Spec
	assert.Equal(t, "api.invalid:6443", spec.JoinConfiguration.Discovery.BootstrapToken.APIServerEndpoint)
	assert.Len(t, spec.JoinConfiguration.Discovery.BootstrapToken.CACertHashes, 1)
	spec.JoinConfiguration.Discovery = bootstrapv1.Discovery{}
	assert.Zero(t, spec, "anything else would be drift")
	for _, name := range []string{"worker", "first", "second"} {
		d.requireSettled(name)
	}
}

func TestEachCauseIsNamedAndEndsWithItsFix(t *testing.T) {
	t.Parallel()
	type spec = bootstrapv1.KubeadmConfig
	const private = "hunter2"
	for name, tc := range map[string]struct {
		option       option
		cause, fix   func(*fixture)
		reason, says string
	}{
		"no Cluster": {
			cause:  func(f *fixture) { f.delete(get[clusterv1.Cluster](f, clusterName)) },
			fix:    func(f *fixture) { f.addCluster(); f.initialise() },
			reason: reasonWaitingForCluster, says: "Cluster demo",
		},
		"no infrastructure": {
			cause: func(f *fixture) {
				editStatus(f, clusterName, func(c *clusterv1.Cluster) { c.Status.Initialization.InfrastructureProvisioned = new(false) })
			},
			fix: func(f *fixture) {
				editStatus(f, clusterName, func(c *clusterv1.Cluster) { c.Status.Initialization.InfrastructureProvisioned = new(true) })
			},
			reason: "WaitingForClusterInfrastructure", says: "infrastructure",
		},
		"no endpoint": {
			cause: func(f *fixture) {
				edit(f, clusterName, func(c *clusterv1.Cluster) { c.Spec.ControlPlaneEndpoint.Host = "" })
			},
			fix: func(f *fixture) {
				edit(f, clusterName, func(c *clusterv1.Cluster) { c.Spec.ControlPlaneEndpoint.Host = "api.invalid" })
			},
			reason: reasonWaitingForEndpoint, says: "spec.controlPlaneEndpoint",
		},
		"no Secret for a file": {
			option: withFileFrom("extra", "conf"),
			fix:    func(f *fixture) { f.addSecret("extra", "conf", private) },
			reason: reasonSecretNotFound, says: "spec.files[0].contentFrom: Secret extra does not exist",
		},
		"no key for a password": {
			option: func(c *spec) {
				c.Spec.Users = []bootstrapv1.User{{Name: "ada", PasswdFrom: bootstrapv1.PasswdSource{Secret: bootstrapv1.SecretPasswdSource{Name: "extra", Key: "hash"}}}}
			},
			cause:  func(f *fixture) { f.addSecret("extra", "other", private) },
			fix:    func(f *fixture) { edit(f, "extra", func(s *corev1.Secret) { s.Data["hash"] = []byte("x") }) },
			reason: reasonSecretKeyNotFound, says: `spec.users[0].passwdFrom: Secret extra has no value under "hash" (it has "other")`,
		},
		"a bad template in a Secret": {
			option: func(c *spec) {
				withFileFrom("extra", "conf")(c)
				c.Spec.Files[0].ContentFormat = bootstrapv1.FileContentFormatTemplate
			},
			cause: func(f *fixture) {
				edit(f, clusterName, func(c *clusterv1.Cluster) { c.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{} })
				f.addSecret("extra", "conf", "{{ "+private+" }}")
			},
			fix:    func(f *fixture) { edit(f, "extra", func(s *corev1.Secret) { s.Data["conf"] = []byte("x") }) },
			reason: reasonInvalidConfig, says: "key conf of Secret extra is not a valid Go template",
		},
		"a template in a Secret that would run for long": {
			option: func(c *spec) {
				withFileFrom("extra", "conf")(c)
				c.Spec.Files[0].ContentFormat = bootstrapv1.FileContentFormatTemplate
			},
			cause: func(f *fixture) {
				f.addControlPlaneObject("v1.34.3")
				f.addSecret("extra", "conf", `{{ range 100000000 }}{{ $a := print "`+private+`" }}{{ end }}`)
			},
			fix:    func(f *fixture) { edit(f, "extra", func(s *corev1.Secret) { s.Data["conf"] = []byte("x") }) },
			reason: reasonInvalidConfig, says: "spec.files[0] has contentFormat Template: the template takes too many steps",
		},
		"ambiguous jinja in a Secret": {
			option: withFileFrom("extra", "conf"),
			cause:  func(f *fixture) { f.addSecret("extra", "conf", "a\n{% if "+private+" %}b{% endif %}") },
			fix: func(f *fixture) {
				edit(f, "extra", func(s *corev1.Secret) {
					s.Data["conf"] = fmt.Appendf(nil, "{%% raw %%}%s{%% endraw %%}", s.Data["conf"])
				})
			},
			reason: reasonInvalidConfig, says: "spec.files[0].contentFrom, line 2: the jinja tag uses a variable that cloud-init does not define",
		},
		"a Cluster's annotation that is not a boolean": {
			cause:  func(f *fixture) { f.annotateCluster("") },
			fix:    func(f *fixture) { f.annotateCluster(" FALSE\r\n") },
			reason: reasonInvalidConfig, says: StopOnPreCommandFailureAnnotation + " of Cluster demo",
		},
		"a CA that is not PEM": {
			cause: func(f *fixture) { edit(f, "demo-ca", func(s *corev1.Secret) { s.Data["tls.crt"] = []byte(private) }) },
			fix: func(f *fixture) {
				edit(f, "demo-ca", func(s *corev1.Secret) { s.Data = get[corev1.Secret](f, "demo-etcd").Data })
			},
			reason: reasonCertificateMissing, says: "Secret demo-ca holds no PEM certificate",
		},
		"no version": {
			cause:  func(f *fixture) { edit(f, "node", func(m *clusterv1.Machine) { m.Spec.Version = "" }) },
			fix:    func(f *fixture) { edit(f, "node", func(m *clusterv1.Machine) { m.Spec.Version = "v1.30.1" }) },
			reason: reasonInvalidConfig, says: "spec.version",
		},
		"a worker with a control plane's settings": {
			option: func(c *spec) { c.Spec.JoinConfiguration.ControlPlane = &bootstrapv1.JoinControlPlane{} },
			fix: func(f *fixture) {
				edit(f, "node", func(c *spec) { c.Spec.JoinConfiguration.ControlPlane, c.Spec.Verbosity = nil, new(int32(1)) })
			},
			reason: reasonInvalidConfig, says: "spec.joinConfiguration.controlPlane",
		},
		"an annotation that is not a boolean": {
			option: func(c *spec) { c.Annotations = map[string]string{StopOnPreCommandFailureAnnotation: "sure"} },
			fix: func(f *fixture) {
				edit(f, "node", func(c *spec) { c.Annotations[StopOnPreCommandFailureAnnotation] = "True\n" })
			},
			reason: reasonInvalidConfig, says: StopOnPreCommandFailureAnnotation,
		},
		"somebody's Secret under the config's name": {
			cause: func(f *fixture) { f.addSecret("node", valueKey, private) },
			fix: func(f *fixture) {
				require.Equal(f, private, f.data("node"))
				f.delete(get[corev1.Secret](f, "node"))
			},
			reason: reasonSecretNameTaken, says: "Secret node exists",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			d := f.drive()
			f.initialise()
			f.addWorker("node", func(c *spec) {
				if tc.option != nil {
					tc.option(c)
				}
			})
			if tc.cause != nil {
				tc.cause(f)
			}
			d.reconcile("node")
			waiting := f.condition("node", dataCondition)
			assert.Equal(t, tc.reason, waiting.Reason)
			assert.Contains(t, waiting.Message, tc.says)
			assert.NotContains(t, waiting.Message, private)
			assert.Equal(t, waiting.Message, f.condition("node", "Ready").Message)
			severity := clusterv1.ConditionSeverityWarning
			if slices.Contains([]string{"no Cluster", "no infrastructure", "no endpoint"}, name) {
				severity = clusterv1.ConditionSeverityInfo
			}
			assert.Equal(t, &severity, oldconditions.GetSeverity(f.config("node"), dataCondition))
			assert.Empty(t, f.tokensMadeFor("node"), "no token before there can be data")
			d.requireSettled("node")

			tc.fix(f)
			d.reconcile("node")
			assert.True(t, conditions.IsTrue(f.config("node"), "Ready"), f.condition("node", "Ready").Message)
			assert.Contains(t, f.data("node"), "kubeadm join")
		})
	}
}

func TestValuesFromSecretsAndTemplates(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.initialise()
	f.addControlPlaneObject("1.35")
	f.addSecret("hash", "hash", "\uFEFF$6$salt$hash\r\n")
	f.addSecret("conf", "conf", "plane {{ .controlPlane.version }}, machine {{ .machine.version }}")
	f.addWorker("node", withFileFrom("conf", "conf"), func(c *bootstrapv1.KubeadmConfig) {
		c.Annotations = map[string]string{StopOnPreCommandFailureAnnotation: "true"}
		c.Spec.PreKubeadmCommands = []string{"prepare"}
		c.Spec.Files[0].ContentFormat = bootstrapv1.FileContentFormatTemplate
		c.Spec.Users = []bootstrapv1.User{{Name: "ada", PasswdFrom: bootstrapv1.PasswdSource{Secret: bootstrapv1.SecretPasswdSource{Name: "hash", Key: "hash"}}}}
	})
	f.drive().reconcile("node")

	assert.Contains(t, f.data("node"), `"plane v1.35.0, machine v1.34.3"`)
	assert.Contains(t, f.data("node"), `passwd: "$6$salt$hash"`)
	assert.Contains(t, f.data("node"), "preKubeadmCommands[0]")
	assert.Empty(t, f.config("node").Spec.Files[0].Content, "a Secret's value must not reach the spec")
	assert.Empty(t, f.config("node").Spec.Users[0].Passwd)
}

func (f *fixture) addControlPlaneObject(version string) {
	f.create(&controlplanev1.KubeadmControlPlane{ObjectMeta: f.meta(clusterName), Spec: controlplanev1.KubeadmControlPlaneSpec{
		Version: version,
		MachineTemplate: controlplanev1.KubeadmControlPlaneMachineTemplate{
			Spec: controlplanev1.KubeadmControlPlaneMachineTemplateSpec{InfrastructureRef: machineSpec("template").InfrastructureRef},
		},
	}})
}

func TestFileDiscoveryMakesNoToken(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.initialise()
	f.addWorker("node", func(c *bootstrapv1.KubeadmConfig) {
		c.Spec.Format = bootstrapv1.Ignition
		c.Spec.JoinConfiguration.Discovery.File = bootstrapv1.FileDiscovery{
			KubeConfigPath: "/etc/discovery.conf",
			KubeConfig:     bootstrapv1.FileDiscoveryKubeConfig{User: bootstrapv1.KubeConfigUser{Exec: bootstrapv1.KubeConfigAuthExec{Command: "login"}}},
		}
	})
	d := f.drive()
	d.reconcile("node")

	discovery := f.config("node").Spec.JoinConfiguration.Discovery
	assert.Zero(t, discovery.BootstrapToken)
	assert.Equal(t, "https://api.invalid:6443", discovery.File.KubeConfig.Cluster.Server)
	assert.Equal(t, get[corev1.Secret](f, "demo-ca").Data["tls.crt"], discovery.File.KubeConfig.Cluster.CertificateAuthorityData)
	assert.Equal(t, "ignition", string(get[corev1.Secret](f, "node").Data[formatKey]))
	assert.Contains(t, f.data("node"), `"path":"/etc/discovery.conf"`)
	assert.Empty(t, f.tokensMadeFor("node"))
	d.requireSettled("node")
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	bare := func(t *testing.T) *fixture {
		f := &fixture{T: t, api: env.Client, namespace: env.Namespace(t)}
		f.addCluster()
		return f
	}
	t.Run("are awaited from a control plane provider", func(t *testing.T) {
		f := bare(t)
		f.addControlPlane("first")
		f.drive().reconcile("first")
		assert.Contains(t, f.condition("first", certificatesCondition).Message, "Secret demo-ca does not exist")
		assert.False(t, exists[corev1.Secret](f, "demo-ca"))
		assert.False(t, exists[corev1.ConfigMap](f, "demo-lock"), "a config that cannot be rendered must not block the others")
	})
	t.Run("are generated without one, except for external etcd", func(t *testing.T) {
		f := bare(t)
		d := f.drive()
		edit(f, clusterName, func(c *clusterv1.Cluster) { c.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{} })
		f.addControlPlane("first", func(c *bootstrapv1.KubeadmConfig) {
			c.Spec.ClusterConfiguration.EncryptionAlgorithm = bootstrapv1.EncryptionAlgorithmECDSAP256
			c.Spec.ClusterConfiguration.Etcd.External = bootstrapv1.ExternalEtcd{
				Endpoints: []string{"https://etcd.invalid"}, CAFile: "/etcd/ca", CertFile: "/etcd/crt", KeyFile: "/etcd/key",
			}
		})
		d.reconcile("first")
		assert.Contains(t, f.condition("first", certificatesCondition).Message, "Secret demo-apiserver-etcd-client does not exist")

		for _, name := range []string{"demo-etcd", "demo-apiserver-etcd-client"} {
			f.create(&corev1.Secret{ObjectMeta: f.meta(name), StringData: map[string]string{"tls.crt": name + " crt", "tls.key": name + " key"}})
		}
		d.reconcile("first")
		for _, name := range []string{"demo-ca", "demo-sa", "demo-proxy"} {
			generated := get[corev1.Secret](f, name)
			assert.True(t, metav1.IsControlledBy(generated, f.config("first")), name)
			assert.Contains(t, f.data("first"), strings.Split(string(generated.Data["tls.key"]), "\n")[1], name)
		}
		assert.Contains(t, f.data("first"), "demo-etcd crt")
		assert.Contains(t, f.data("first"), "demo-apiserver-etcd-client key")
		assert.NotContains(t, f.data("first"), "demo-etcd key")
	})
}

func TestAMachinesDataIsWrittenOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.initialise()
	f.addControlPlane("node")
	d.reconcile("node")
	f.handOver("node")
	before, used := f.data("node"), f.token("node")

	// An in-place update rewrites the spec and drops the discovery.
	edit(f, "node", func(c *bootstrapv1.KubeadmConfig) {
		c.Spec = bootstrapv1.KubeadmConfigSpec{PreKubeadmCommands: []string{"new"}}
	})
	d.reconcile("node")
	assert.Equal(t, before, f.data("node"))
	assert.Zero(t, f.config("node").Spec.JoinConfiguration)
	assert.Equal(t, f.config("node").Generation, f.config("node").Status.ObservedGeneration)

	f.join("node")
	d.reconcile("node")
	assert.Nil(t, f.tokenSecret(used), "the token is revoked although the spec has lost it")
}

func TestDeletedDataComesBackUntilItHasBeenUsed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.initialise()
	f.addWorker("node")
	d.reconcile("node")
	f.handOver("node")
	before := f.data("node")

	f.delete(get[corev1.Secret](f, "node"))
	d.advance(d.reconcile("node"))
	d.reconcile("node")
	assert.Equal(t, before, f.data("node"))

	edit(f, "node", func(m *clusterv1.Machine) { m.Spec.ProviderID = "any://1" })
	f.delete(get[corev1.Secret](f, "node"))
	d.advance(time.Minute)
	d.requireSettled("node")
}

func TestALeftoverOfAnEarlierConfigIsReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.initialise()
	f.addWorker("node")
	d.reconcile("node")
	old := f.token("node")
	f.delete(f.config("node"))
	f.delete(get[clusterv1.Machine](f, "node"))

	f.addWorker("node")
	d.reconcile("node")
	assert.NotContains(t, f.data("node"), old.Reveal())
	assert.Contains(t, f.data("node"), f.token("node").Reveal())
	assert.True(t, metav1.IsControlledBy(get[corev1.Secret](f, "node"), f.config("node")))
}

// restoreInto copies a cluster as a restore from backup does: new UIDs, no
// status, and no owner references on Secrets.
func (f *fixture) restoreInto(target *fixture, names ...string) {
	edit(target, clusterName, func(c *clusterv1.Cluster) { c.Annotations = get[clusterv1.Cluster](f, clusterName).Annotations })
	fresh := func(o client.Object) client.Object {
		o.SetNamespace(target.namespace)
		o.SetUID("")
		o.SetResourceVersion("")
		o.SetOwnerReferences(nil)
		return o
	}
	for _, name := range names {
		config := f.config(name)
		kind := config.OwnerReferences[0].Kind
		var owner client.Object
		if kind == poolKind {
			owner = get[clusterv1.MachinePool](f, name)
		} else {
			owner = get[clusterv1.Machine](f, name)
		}
		target.addOwned(fresh(owner), kind, []option{func(c *bootstrapv1.KubeadmConfig) { c.Spec, c.Annotations = config.Spec, config.Annotations }})
		target.create(fresh(get[corev1.Secret](f, name)))
	}
}

func TestAMoveChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.addControlPlane("first")
	d.reconcile("first")
	f.initialise()
	f.addWorker("joined")
	f.addWorker("booting")
	f.addPool("pool")
	names := []string{"first", "joined", "booting", "pool"}
	for _, name := range names {
		d.reconcile(name)
	}
	for _, name := range names[:3] {
		f.handOver(name)
	}
	edit(f, "pool", func(p *clusterv1.MachinePool) { p.Spec.Template.Spec.Bootstrap.DataSecretName = new("pool") })
	f.join("joined")
	d.reconcile("joined")

	// The target's Cluster does not yet know that it is initialised, nor its Machines their Nodes.
	target := newFixture(t)
	f.restoreInto(target, names...)
	moved := target.drive()
	for _, name := range names {
		moved.reconcile(name)
		assert.Equal(t, f.data(name), target.data(name), name)
		assert.Equal(t, f.config(name).Spec, target.config(name).Spec, name)
		assert.True(t, conditions.IsTrue(target.config(name), "Ready"), name)
		assert.True(t, metav1.IsControlledBy(get[corev1.Secret](target, name), target.config(name)), name)
		moved.requireSettled(name)
	}
	assert.Nil(t, f.tokenSecret(f.token("joined")), "a revoked token stays revoked")

	target.addControlPlane("late")
	moved.reconcile("late")
	assert.False(t, exists[corev1.Secret](target, "late"), "a running cluster must not be initialised again")

	target.join("booting")
	moved.reconcile("booting")
	assert.Nil(t, f.tokenSecret(f.token("booting")))
}

func TestALateNodeIsReportedOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.addControlPlane("first")
	d.reconcile("first")
	d.advance(time.Hour)
	d.reconcile("first")
	assert.Empty(t, d.drainEvents(), "the server has not started")

	editStatus(f, "first", func(m *clusterv1.Machine) {
		conditions.Set(m, metav1.Condition{
			Type: clusterv1.MachineInfrastructureReadyCondition, Status: metav1.ConditionTrue, Reason: "Ready", LastTransitionTime: metav1.NewTime(d.clock.Now()),
		})
	})
	wait := d.reconcile("first")
	assert.Equal(t, d.JoinWarningAfter, wait)
	assert.Empty(t, d.drainEvents())

	d.advance(wait)
	d.reconcile("first")
	d.reconcile("first")
	note := d.drainEvents()
	assert.Equal(t, 1, strings.Count(note, eventNodeNotJoined.Reason))
	assert.Contains(t, note, "/run/cluster-api/bootstrap-failure")
	assert.Contains(t, note, "/var/log/cloud-init-output.log")
}

func TestAStaleReconcileLeavesANewConfigOfItsNameAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.addControlPlane("first")
	d.hook = func(c call, do func() error) error {
		if c.verb == "patch status" {
			f.delete(f.config("first"))
			f.delete(get[clusterv1.Machine](f, "first"))
			f.addControlPlane("first")
		}
		return do()
	}
	_, _ = d.try("first")
	require.True(t, exists[corev1.Secret](f, "first"))
	assert.Zero(t, f.config("first").Status, "Cluster API would hand the old config's data to the new Machine")
}
