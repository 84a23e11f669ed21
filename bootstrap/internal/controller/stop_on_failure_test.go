package controller

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
)

func withCommands(c *bootstrapv1.KubeadmConfig) {
	c.Spec.PreKubeadmCommands, c.Spec.PostKubeadmCommands = []string{"prepare"}, []string{"finish"}
}

func withStop(value string) option {
	return func(c *bootstrapv1.KubeadmConfig) {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, StopOnPreCommandFailureAnnotation, value)
	}
}

func (f *fixture) annotateCluster(stop string) {
	edit(f, clusterName, func(c *clusterv1.Cluster) {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, StopOnPreCommandFailureAnnotation, stop)
	})
}

// stopsOn tells from the data of a config with withCommands which commands are checked.
func (f *fixture) stopsOn(name string) userdata.StopOn {
	switch data := f.data(name); {
	case strings.Contains(data, "postKubeadmCommands[0]"):
		return userdata.StopOnAnyCommand
	case strings.Contains(data, "preKubeadmCommands[0]"):
		return userdata.StopOnPreCommand
	}
	return userdata.StopOnNothing
}

// workerStopsOn joins a new worker.
func (d *driver) workerStopsOn(name string, options ...option) userdata.StopOn {
	d.addWorker(name, append(options, withCommands)...)
	d.reconcile(name)
	return d.stopsOn(name)
}

func (d *driver) setWorkloadAge(age time.Duration) {
	system := get[corev1.Namespace](&fixture{T: d.T, api: d.api}, metav1.NamespaceSystem)
	d.clock.SetTime(system.CreationTimestamp.Add(age))
}

// moved returns the cluster as a move or a restore leaves it, before its status is rebuilt.
func (f *fixture) moved(names ...string) *driver {
	target := newFixture(f.T)
	f.restoreInto(target, names...)
	return target.drive()
}

func TestANewClusterStopsAtAFailedCommand(t *testing.T) {
	t.Parallel()
	d := newFixture(t).drive()
	d.ClusterCache = clustercache.NewFakeEmptyClusterCache() // no API server runs yet
	d.addControlPlane("first", withCommands)
	d.reconcile("first")
	assert.Equal(t, userdata.StopOnAnyCommand, d.stopsOn("first"))
	d.handOver("first")
	d.requireSettled("first")

	d.initialise()
	assert.Equal(t, userdata.StopOnAnyCommand, d.workerStopsOn("worker"))
	assert.Equal(t, userdata.StopOnAnyCommand, d.workerStopsOn("explicit", withStop("true")))
	assert.Equal(t, userdata.StopOnNothing, d.workerStopsOn("opted-out", withStop("False\n")))

	moved := d.moved("first")
	moved.initialise()
	assert.Equal(t, userdata.StopOnAnyCommand, moved.workerStopsOn("worker"))
}

func TestANewClusterCanOptOut(t *testing.T) {
	t.Parallel()
	d := newFixture(t).drive()
	d.addControlPlane("first", withCommands)
	// The user's value arrives after the reconcile has read the Cluster from its cache.
	d.hook = func(c call, do func() error) error {
		if c.verb == "create" && strings.Contains(c.object, "ConfigMap") {
			d.annotateCluster("false")
		}
		return do()
	}
	d.reconcile("first")
	assert.Equal(t, userdata.StopOnNothing, d.stopsOn("first"))
	assert.Equal(t, "false", get[clusterv1.Cluster](d.fixture, clusterName).Annotations[StopOnPreCommandFailureAnnotation])
}

func TestNoInitDataIsWrittenUntilTheClusterIsAnnotated(t *testing.T) {
	t.Parallel()
	d := newFixture(t).drive()
	d.addControlPlane("first", withCommands)
	d.hook = func(c call, do func() error) error {
		if c.verb == "patch" && strings.HasSuffix(c.object, "Cluster "+clusterName) {
			return errInjected
		}
		return do()
	}
	_, err := d.try("first")
	require.ErrorIs(t, err, errInjected)
	require.False(t, exists[corev1.Secret](d.fixture, "first"))

	d.hook = nil
	d.restart()
	d.reconcile("first")
	assert.Equal(t, userdata.StopOnAnyCommand, d.stopsOn("first"))
}

func TestARunningClusterKeepsGoingAfterAFailedCommand(t *testing.T) {
	t.Parallel()
	d := newFixture(t).drive()
	d.addControlPlaneObject("v1.34.3")
	d.addControlPlane("first", withCommands)
	d.reconcileUpstream("first")
	d.handOver("first")
	d.reconcile("first")
	d.initialise()

	d.addControlPlane("second", withCommands)
	d.reconcile("second")
	assert.Equal(t, userdata.StopOnNothing, d.stopsOn("second"))
	assert.Equal(t, userdata.StopOnNothing, d.workerStopsOn("worker"))
	assert.Equal(t, userdata.StopOnPreCommand, d.workerStopsOn("annotated", withStop("true")))
	d.handOver("worker")

	// After a move the cluster looks uninitialised, and a restore may bring its control plane last.
	for _, arrived := range []string{"first", "worker"} {
		moved := d.moved(arrived)
		moved.addControlPlane("early", withCommands)
		moved.reconcile("early")
		moved.initialise()
		assert.Equal(t, userdata.StopOnNothing, moved.workerStopsOn("next"), arrived)
		assert.Empty(t, get[clusterv1.Cluster](moved.fixture, clusterName).Annotations, arrived)
	}
	assert.Empty(t, get[clusterv1.Cluster](d.fixture, clusterName).Annotations)

	d.annotateCluster("true")
	assert.Equal(t, userdata.StopOnAnyCommand, d.workerStopsOn("opted-in"))
}

func TestARunningClusterThatIsRestoredBeforeItsMachinesIsNotNew(t *testing.T) {
	t.Parallel()
	d := newFixture(t).drive()
	d.setWorkloadAge(newClusterAge)
	d.addControlPlane("early", withCommands)
	d.reconcile("early")
	assert.Empty(t, get[clusterv1.Cluster](d.fixture, clusterName).Annotations)
}

func TestAPoolGetsNewDataOnlyIfItsClusterIsAnnotated(t *testing.T) {
	t.Parallel()
	d := newFixture(t).drive()
	d.initialise()
	d.addPool("pool", withCommands)
	d.reconcile("pool")
	// This is the hash that existing pools have stored.
	spec, err := json.Marshal(d.config("pool").Spec)
	require.NoError(t, err)
	stored := sha256.Sum256(fmt.Appendf(nil, `{"Spec":%s,"Version":"v1.34.3","Stop":""}`+"\n", spec))
	assert.Equal(t, fmt.Sprintf("%x", stored), get[corev1.Secret](d.fixture, "pool").Annotations[inputsAnnotation])

	d.annotateCluster("true")
	d.reconcile("pool")
	assert.Equal(t, userdata.StopOnAnyCommand, d.stopsOn("pool"))
	d.requireSettled("pool")
}

func TestAClusterWithAHostedControlPlane(t *testing.T) {
	t.Parallel()
	hosted := func(t *testing.T, age time.Duration) *driver {
		d := newFixture(t).drive()
		edit(d.fixture, clusterName, func(c *clusterv1.Cluster) { c.Spec.ControlPlaneRef.Kind = "HostedControlPlane" })
		d.initialise()
		d.setWorkloadAge(age)
		return d
	}
	t.Run("is new at its first worker", func(t *testing.T) {
		d := hosted(t, time.Minute)
		assert.Equal(t, userdata.StopOnAnyCommand, d.workerStopsOn("first"))
		d.handOver("first")
		d.advance(newClusterAge)
		assert.Equal(t, userdata.StopOnAnyCommand, d.workerStopsOn("second"))
	})
	t.Run("is not new if it has workers", func(t *testing.T) {
		d := hosted(t, time.Minute)
		d.addWorker("running")
		d.handOver("running")
		assert.Equal(t, userdata.StopOnNothing, d.workerStopsOn("next"))
	})
	t.Run("is not new if it was scaled to zero", func(t *testing.T) {
		assert.Equal(t, userdata.StopOnNothing, hosted(t, newClusterAge).workerStopsOn("next"))
	})
}
