package baremetal

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

const day = 24 * time.Hour

var staticPods = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// controlPlaneHost is a provisioned host with kubeadm's files and running static pods.
type controlPlaneHost struct {
	*server
	owner *clusterv1.Machine
}

func (r *rig) addControlPlane(name string) controlPlaneHost {
	t, s := r.t, r.addServer(sshhost.Hardware{})
	h := controlPlaneHost{s, r.ownerOf(r.provision(s, r.addMachine(name)))}
	edit(t, h.owner, func(m *clusterv1.Machine) { m.Labels[clusterv1.MachineControlPlaneLabel] = "" })
	h.setNodeReady(metav1.ConditionTrue)

	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "kubernetes"}, NotAfter: time.Now().Add(80 * day), IsCA: true, BasicConstraintsValid: true}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	for file, block := range map[string]*pem.Block{
		"ca.key": {Type: "PRIVATE KEY", Bytes: key}, "ca.crt": {Type: "CERTIFICATE", Bytes: certificate}, "apiserver.crt": {Type: "CERTIFICATE", Bytes: certificate},
	} {
		require.NoError(t, s.WriteFile("/etc/kubernetes/pki/"+file, string(pem.EncodeToMemory(block))))
	}
	for _, pod := range staticPods {
		require.NoError(t, s.WriteFile("/etc/kubernetes/manifests/"+pod+".yaml", "    - --secure-port=7443\n"))
	}
	r.fleet.Serve("https://127.0.0.1:7443/readyz", sshhost.Download{})
	h.run("kubelet")
	r.until("the static pods", func() bool { return len(h.calls(staticPods...)) == len(staticPods) })
	return h
}

// run runs a command as an administrator would.
func (h controlPlaneHost) run(command string) {
	t := h.r.t
	key, err := ssh.ParsePrivateKey([]byte(h.r.key.private))
	require.NoError(t, err)
	client, err := ssh.Dial("tcp", h.Addr(), &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: func(string, net.Addr, ssh.PublicKey) error { return nil },
	})
	require.NoError(t, err)
	defer client.Close()
	session, err := client.NewSession()
	require.NoError(t, err)
	output, err := session.CombinedOutput(command)
	require.NoError(t, err, string(output))
}

func (h controlPlaneHost) calls(of ...string) []string {
	return slices.DeleteFunc(h.Calls(), func(call string) bool { return !slices.Contains(of, call) })
}

func (h controlPlaneHost) renewals() int { return len(h.calls("kubeadm certs renew all")) }

func (h controlPlaneHost) setNodeReady(status metav1.ConditionStatus) {
	patchStatus(h.r.t, h.owner, `{"status":{"nodeRef":{"name":"bm-`+h.owner.Name+`"},"conditions":[`+
		`{"type":"NodeReady","status":"`+string(status)+`","reason":"Test","message":"","lastTransitionTime":"2027-01-01T00:00:00Z"}]}}`)
}

func (h controlPlaneHost) expireIn(d time.Duration) {
	patchStatus(h.r.t, h.owner, `{"status":{"certificatesExpiryDate":"`+time.Now().Add(d).UTC().Format(time.RFC3339)+`"}}`)
}

// awaitCertificates reconciles until the condition has a reason and a message with that text.
func (h controlPlaneHost) awaitCertificates(reason, text string) {
	h.r.t.Helper()
	h.r.until(reason+": "+text, func() bool {
		condition := h.condition(infrav1.CertificatesCurrentCondition)
		return condition.Reason == reason && strings.Contains(condition.Message, text)
	})
	assert.Equal(h.r.t, metav1.ConditionTrue, h.condition(clusterv1.ReadyCondition).Status)
}

func (h controlPlaneHost) awaitRenewed() {
	t := h.r.t
	h.awaitCertificates(clusterv1.ReadyReason, "")
	block, _ := pem.Decode([]byte(h.file("/etc/kubernetes/pki/apiserver.crt")))
	certificate, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(365*day), certificate.NotAfter, time.Hour)
	assert.Equal(t, map[string]string{clusterv1.MachineCertificatesExpiryDateAnnotation: certificate.NotAfter.Format(time.RFC3339)}, fresh(t, h.owner).Annotations)
	assert.Equal(t, staticPods, h.calls(staticPods...)[len(staticPods):], "each pod is restarted once, in this order")
	assert.Equal(t, 1, h.Installs())
}

func TestControlPlaneHostsRenewTheirCertificatesInTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, second := r.addControlPlane("first"), r.addControlPlane("second")
	commands := len(first.Commands())
	first.expireIn(200 * day)
	first.awaitCertificates(clusterv1.ReadyReason, "")
	assert.Len(t, first.Commands(), commands, "a host is left alone until it is due")

	second.setNodeReady(metav1.ConditionFalse)
	first.expireIn(80 * day)
	first.awaitCertificates(infrav1.CertificatesExpiringReason, "once Machine second is healthy")
	assert.Zero(t, first.renewals())

	// The reply to the job's start is lost, and the manager dies.
	release := first.Hold("kubeadm")
	first.SetCommandHook(func(command string) sshhost.Drop {
		if strings.Contains(command, "Unpacks the tar") {
			return sshhost.DropAfter
		}
		return sshhost.Keep
	})
	second.setNodeReady(metav1.ConditionTrue)
	first.awaitCertificates(infrav1.RenewingCertificatesReason, "renewing")
	r.restart()
	second.expireIn(80 * day)
	second.awaitCertificates(infrav1.RenewingCertificatesReason, "waiting while Machine first")
	assert.Zero(t, second.renewals())

	release()
	first.awaitRenewed()
	second.awaitRenewed()
	r.reconcileTimes(2)
	assert.Equal(t, []int{1, 1}, []int{first.renewals(), second.renewals()})
}

func TestCertificatesThatCannotBeRenewedAreReportedMonthsAhead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h := r.addControlPlane("only")
	h.run("mv /etc/kubernetes/pki/ca.key /root/ca.key")
	plugIn := h.Unplug()
	h.expireIn(80 * day)
	h.awaitCertificates(infrav1.CertificatesExpiringReason, "SSH does not answer")
	assert.Contains(t, r.events.String(), "add a spare host")

	plugIn()
	h.awaitCertificates(infrav1.CertificatesExpiringReason, "lacks /etc/kubernetes/pki/ca.key")
	h.run("mv /root/ca.key /etc/kubernetes/pki/ca.key; cd /etc/kubernetes/pki; mkdir -p etcd; cp ca.crt etcd/; rm -f etcd/ca.key")
	h.awaitCertificates(infrav1.CertificatesExpiringReason, "running kubeadm failed: Detected external etcd/ca")
	assert.Len(t, h.calls(staticPods...), len(staticPods), "nothing is restarted after a failure")

	h.run("cd /etc/kubernetes/pki; cp ca.key etcd/")
	versions := r.versions()
	r.reconcileTimes(2)
	assert.Equal(t, versions, r.versions())
	assert.Equal(t, 1, h.renewals(), "a failure is not repeated at once")
	r.clock.skip(day)
	h.awaitRenewed()
}

func TestHostThatCannotStartItsRenewalGivesUpItsTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, second := r.addControlPlane("first"), r.addControlPlane("second")
	first.run("touch /run/werft") // The job's folder cannot be made.
	first.expireIn(80 * day)
	first.awaitCertificates(infrav1.CertificatesExpiringReason, "/run/werft")
	turn := fresh(t, first.owner).Annotations
	r.clock.skip(time.Minute)
	r.reconcileTimes(2)
	assert.Equal(t, turn, fresh(t, first.owner).Annotations)

	r.clock.skip(time.Hour)
	first.awaitCertificates(infrav1.CertificatesExpiringReason, "could not be started")
	second.expireIn(80 * day)
	second.awaitRenewed()

	first.run("rm /run/werft")
	r.clock.skip(day)
	first.awaitRenewed()
}
