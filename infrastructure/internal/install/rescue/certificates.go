package rescue

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"strconv"
	"strings"
	"time"
)

// Certificates describes the certificates that kubeadm has made for a control plane.
type Certificates struct {
	// Expiry is that of the API server's, by which Cluster API goes. It is zero if that cannot be read.
	Expiry time.Time
	// Missing are the programs and files without which they cannot be renewed.
	Missing []string
}

// Certificates reads the certificates of an installed system.
func (s *Session) Certificates(ctx context.Context) (Certificates, error) {
	reply, err := s.run(ctx, "certificates", nil)
	found := Certificates{Missing: reply["missing"]}
	if block, _ := pem.Decode([]byte(strings.Join(reply["certificate"], "\n"))); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			found.Expiry = certificate.NotAfter
		}
	}
	return found, err
}

// RenewalJob returns the folder of the renewal that began at a time. One boot may see many.
func RenewalJob(began time.Time) JobDir {
	return JobDir("/run/werft/renew-certificates-" + strconv.FormatInt(began.Unix(), 10))
}

// RenewCertificates returns the job that renews a control plane's certificates and restarts its static pods. It ends
// within an hour.
func RenewCertificates(bootID string, began time.Time) Job {
	return newJob(RenewalJob(began), bootID, "renew-certificates")
}
