package csr

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
)

const nodesGroup = "system:nodes"

// validate returns an error that says why a request must not be approved for a machine, or nil.
func validate(spec certificatesv1.CertificateSigningRequestSpec, machine machineindex.Machine) error {
	if spec.Username != nodeUserPrefix+machine.NodeName || !slices.Contains(spec.Groups, nodesGroup) {
		return errors.New("the request does not come from the node itself")
	}
	// A kubelet asks for key encipherment only with an RSA key.
	usages := sets.New(spec.Usages...).Delete(certificatesv1.UsageKeyEncipherment)
	if !usages.Equal(sets.New(certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth)) {
		return fmt.Errorf("the usages %q are not those of a serving certificate", spec.Usages)
	}
	block, _ := pem.Decode(spec.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return errors.New("the request is no PEM-encoded certificate request")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return fmt.Errorf("the request is not valid: %w", err)
	}
	subject := request.Subject
	if len(subject.Names) != 2 || subject.CommonName != spec.Username || !slices.Equal(subject.Organization, []string{nodesGroup}) {
		return fmt.Errorf("the subject is not CN=%s,O=%s", spec.Username, nodesGroup)
	}
	return validateNames(request, machine)
}

func validateNames(request *x509.CertificateRequest, machine machineindex.Machine) error {
	switch {
	case len(request.EmailAddresses)+len(request.URIs) > 0:
		return errors.New("the request has e-mail addresses or URIs")
	case len(request.DNSNames)+len(request.IPAddresses) == 0:
		return errors.New("the request has neither names nor addresses")
	}
	for _, name := range request.DNSNames {
		if name != machine.NodeName {
			return fmt.Errorf("%q is not the machine's name", name)
		}
	}
	for _, ip := range request.IPAddresses {
		if !slices.ContainsFunc(machine.Addresses, func(a clusterv1.MachineAddress) bool { return ip.Equal(net.ParseIP(a.Address)) }) {
			return fmt.Errorf("%s is not an address of the machine", ip)
		}
	}
	return nil
}
