package hollow

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/enforcer"
)

const (
	publicKeyAnnotation = infrav1.Prefix + "wireguard-public-key"
	// agentStart stands for pulling werft-node's image and starting it. Without it, a Node's changes would come so close
	// together that their readers saw them as one.
	agentStart = 5 * time.Second
)

// becomeReady makes the writes of the kubelet, werft-node and kube-controller-manager that werft-hetzner watches.
func (n node) becomeReady(ctx context.Context) error {
	core, err := coreclient.NewForConfig(n.credentials())
	if err != nil {
		return err
	}
	initialised, err := n.awaitInitialisation(ctx, core)
	if err != nil {
		return fmt.Errorf("waiting for the Node's initialisation: %w", err)
	}
	if err := persist(ctx, func() error { return n.requestCertificate(ctx, initialised.Status.Addresses) }); err != nil {
		return fmt.Errorf("requesting a serving certificate: %w", err)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(agentStart):
	}
	if err := persist(ctx, func() error { return n.agents.run(ctx, n.server.Name) }); err != nil {
		return fmt.Errorf("running werft-node's pod: %w", err)
	}
	if err := persist(ctx, func() error { return n.publish(ctx, core.Nodes()) }); err != nil {
		return fmt.Errorf("publishing as werft-node: %w", err)
	}
	if err := persist(ctx, func() error { return n.reportReady(ctx, core.Nodes()) }); err != nil {
		return fmt.Errorf("reporting Ready: %w", err)
	}
	return nil
}

func (n node) awaitInitialisation(ctx context.Context, core coreclient.CoreV1Interface) (initialised *corev1.Node, err error) {
	own := toolscache.NewListWatchFromClient(core.RESTClient(), "nodes", "", fields.OneTermEqualSelector(metav1.ObjectNameField, n.server.Name))
	_, err = watchtools.UntilWithSync(ctx, own, &corev1.Node{}, nil, func(event watch.Event) (bool, error) {
		initialised, _ = event.Object.(*corev1.Node)
		return initialised != nil && initialised.Spec.ProviderID != "" && len(initialised.Status.Addresses) > 0, nil
	})
	return initialised, err
}

func (n node) requestCertificate(ctx context.Context, addresses []corev1.NodeAddress) error {
	var names []string
	var ips []net.IP
	for _, address := range addresses {
		if ip := net.ParseIP(address.Address); ip != nil {
			ips = append(ips, ip)
		} else {
			names = append(names, address.Address)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: nodeUserPrefix + n.server.Name, Organization: []string{nodesGroup}}, names, ips)
	if err != nil {
		return err
	}
	certificates, err := certificatesclient.NewForConfig(n.credentials())
	if err != nil {
		return err
	}
	_, err = certificates.CertificateSigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: n.server.Name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeletServingSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}, metav1.CreateOptions{})
	return err
}

func (n node) publish(ctx context.Context, nodes coreclient.NodeInterface) error {
	var annotation string
	if n.podNetwork == WireGuard {
		key := sha256.Sum256([]byte(n.server.Name))
		annotation = fmt.Sprintf("%q:%q", publicKeyAnnotation, base64.StdEncoding.EncodeToString(key[:]))
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q},"annotations":{%s}}}`, enforcer.Label, enforcer.Enforced, annotation)
	_, err := nodes.Patch(ctx, n.server.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// reportReady also lifts the taint that the API server gives each new Node.
func (n node) reportReady(ctx context.Context, nodes coreclient.NodeInterface) error {
	if _, err := nodes.PatchStatus(ctx, n.server.Name, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)); err != nil {
		return err
	}
	return retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 100 * time.Millisecond}, func() error {
		object, err := nodes.Get(ctx, n.server.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		object.Spec.Taints = slices.DeleteFunc(object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
		_, err = nodes.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
}
