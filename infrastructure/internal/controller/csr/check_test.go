package csr

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
)

type draft struct {
	x509.CertificateRequest
	spec   certificatesv1.CertificateSigningRequestSpec
	forged bool
}

func TestOnlyAKubeletsRequestForItsOwnNamesIsValid(t *testing.T) {
	machine := machineindex.Machine{NodeName: "node", Addresses: []clusterv1.MachineAddress{{Address: "10.0.0.2"}, {Address: "2001:db8::1"}}}
	for name, test := range map[string]struct {
		change func(*draft)
		want   string
	}{
		"a kubelet's":          {func(*draft) {}, ""},
		"an RSA kubelet's":     {func(d *draft) { d.spec.Usages = append(d.spec.Usages, certificatesv1.UsageKeyEncipherment) }, ""},
		"name only":            {func(d *draft) { d.IPAddresses = nil }, ""},
		"from another node":    {func(d *draft) { d.spec.Username = "system:node:other" }, "node itself"},
		"from a non-node":      {func(d *draft) { d.spec.Groups = nil }, "node itself"},
		"for client auth too":  {func(d *draft) { d.spec.Usages = append(d.spec.Usages, certificatesv1.UsageClientAuth) }, "usages"},
		"without server auth":  {func(d *draft) { d.spec.Usages = d.spec.Usages[:1] }, "usages"},
		"with a bad signature": {func(d *draft) { d.forged = true }, "not valid"},
		"another common name":  {func(d *draft) { d.Subject.CommonName = "system:node:other" }, "subject"},
		"a further group":      {func(d *draft) { d.Subject.Organization = []string{nodesGroup, "system:masters"} }, "subject"},
		"a further attribute":  {func(d *draft) { d.Subject.OrganizationalUnit = []string{"x"} }, "subject"},
		"a foreign name":       {func(d *draft) { d.DNSNames = append(d.DNSNames, "kubernetes") }, `"kubernetes"`},
		"a foreign address":    {func(d *draft) { d.IPAddresses = append(d.IPAddresses, net.ParseIP("10.96.0.1")) }, "10.96.0.1"},
		"an e-mail address":    {func(d *draft) { d.EmailAddresses = []string{"a@example.com"} }, "e-mail"},
		"a URI":                {func(d *draft) { d.URIs = []*url.URL{{Scheme: "spiffe", Host: "example.com"}} }, "URIs"},
		"no name at all":       {func(d *draft) { d.DNSNames, d.IPAddresses = nil, nil }, "neither"},
	} {
		t.Run(name, func(t *testing.T) {
			d := draft{
				CertificateRequest: x509.CertificateRequest{
					Subject:  pkix.Name{CommonName: "system:node:node", Organization: []string{nodesGroup}},
					DNSNames: []string{"node"}, IPAddresses: []net.IP{net.ParseIP("10.0.0.2"), net.ParseIP("2001:db8:0::1")},
				},
				spec: certificatesv1.CertificateSigningRequestSpec{
					Username: "system:node:node", Groups: []string{nodesGroup, "system:authenticated"},
					Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
				},
			}
			test.change(&d)
			_, key, err := ed25519.GenerateKey(rand.Reader)
			require.NoError(t, err)
			der, err := x509.CreateCertificateRequest(rand.Reader, &d.CertificateRequest, key)
			require.NoError(t, err)
			if d.forged {
				der[len(der)-10]++
			}
			d.spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})

			if why := validate(d.spec, machine); test.want == "" {
				assert.NoError(t, why)
			} else {
				assert.ErrorContains(t, why, test.want)
			}
		})
	}
}

func TestOnlyUndecidedServingRequestsOfNodesAreConsidered(t *testing.T) {
	request := func(signer, user string, conditions ...certificatesv1.CertificateSigningRequestCondition) string {
		return waitingNode(&certificatesv1.CertificateSigningRequest{
			Spec:   certificatesv1.CertificateSigningRequestSpec{SignerName: signer, Username: user},
			Status: certificatesv1.CertificateSigningRequestStatus{Conditions: conditions},
		})
	}
	assert.Equal(t, "node", request(certificatesv1.KubeletServingSignerName, "system:node:node"))
	assert.Empty(t, request(certificatesv1.KubeAPIServerClientSignerName, "system:node:node"))
	assert.Empty(t, request(certificatesv1.KubeletServingSignerName, "system:bootstrap:abcdef"))
	assert.Empty(t, request(certificatesv1.KubeletServingSignerName, "system:node:node", certificatesv1.CertificateSigningRequestCondition{Type: certificatesv1.CertificateDenied}))
}
