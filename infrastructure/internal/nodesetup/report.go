package nodesetup

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"sync"
	"unicode"

	certificatesv1 "k8s.io/api/certificates/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// ReportSigner is the signerName of a CertificateSigningRequest in which a node reports its failed boot. That is
// the one kind that a bootstrap token may create. Nothing signs such a request.
const ReportSigner = infrav1.Prefix + "boot-failure"

// The annotations of a report. program/report.py writes them.
const (
	ReportNodeAnnotation    = infrav1.Prefix + "node-name"
	ReportStepAnnotation    = infrav1.Prefix + "boot-step"
	ReportMessageAnnotation = infrav1.Prefix + "boot-message"
	ReportBlockedAnnotation = infrav1.Prefix + "address-blocked"
)

// The most bytes that are read of a report's texts.
const (
	maxStep    = 64
	maxMessage = 512
)

// reportRequest returns a certificate request for nobody, from a key that is no secret. It spares nodes making one.
var reportRequest = sync.OnceValue(func() []byte {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	request, _ := x509.CreateCertificateRequest(nil, &x509.CertificateRequest{}, key) // Its input is constant.
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})
})

// Report is what a node says about its failed boot. Anyone who may create a CertificateSigningRequest can write one,
// and its message can quote a secret.
type Report struct {
	NodeName, Step, Message string
	// AddressBlocked says that a download host or a registry refused the server's address.
	AddressBlocked bool
}

// ParseReport returns the report in a request, with its texts capped and on one line. The report is empty if the
// request is for another signer.
func ParseReport(csr *certificatesv1.CertificateSigningRequest) Report {
	if csr.Spec.SignerName != ReportSigner {
		return Report{}
	}
	return Report{
		NodeName:       csr.Annotations[ReportNodeAnnotation],
		Step:           oneLine(csr.Annotations[ReportStepAnnotation], maxStep),
		Message:        oneLine(csr.Annotations[ReportMessageAnnotation], maxMessage),
		AddressBlocked: csr.Annotations[ReportBlockedAnnotation] == "true",
	}
}

// oneLine keeps whole words only, since a secret that is cut in two would escape redaction.
func oneLine(text string, limit int) string {
	var words []string
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		if limit -= len(word) + 1; limit < -1 {
			break
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
