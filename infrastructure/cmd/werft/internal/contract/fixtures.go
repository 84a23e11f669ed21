package contract

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/crypto/ssh"

	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
)

// image is the templates' default.
const image = "ubuntu-24.04"

// firstRoutes is as many as the provider creates a network with.
const firstRoutes = 95

// fixtures create each resource when a check first needs it, and then return it as it was created.
type fixtures struct {
	plan         Plan
	network      func() (*hcloudgo.Network, error)
	server       func() (*server, error)
	volume       func() (*hcloudgo.Volume, error)
	loadBalancer func() (*hcloudgo.LoadBalancer, error)
	certificate  func() (*hcloudgo.Certificate, error)
	robotServers func() ([]int, error)
}

// server is a server with what it was ordered with.
type server struct {
	*hcloudgo.Server
	order        hcloudgo.ServerCreateOpts
	rootPassword bool
}

func (s *Suite) newFixtures(ctx context.Context, plan Plan) fixtures {
	return fixtures{
		plan:         plan,
		network:      fixture(ctx, "network", s.createNetwork),
		server:       fixture(ctx, "server", s.createServer),
		volume:       fixture(ctx, "volume", s.createVolume),
		loadBalancer: fixture(ctx, "load balancer", s.createLoadBalancer),
		certificate:  fixture(ctx, "certificate", s.createCertificate),
		robotServers: sync.OnceValues(func() ([]int, error) { return s.listRobotServers(ctx) }),
	}
}

// fixture gives the cause of a failure to the first check that needs the resource.
func fixture[T any](ctx context.Context, kind string, create func(context.Context) (*T, error)) func() (*T, error) {
	var item *T
	var tried bool
	return func() (*T, error) {
		if !tried {
			tried = true
			created, err := create(ctx)
			if err != nil {
				return nil, &verdictError{outcomeOf(err), fmt.Sprintf("creating the %s: %s", kind, describe(err))}
			}
			item = created
		}
		if item == nil {
			return nil, &verdictError{NotRun, "there is no " + kind}
		}
		return item, nil
	}
}

func (s *Suite) name() string { return "werft-verify-" + s.id }

func (s *Suite) labels() map[string]string { return map[string]string{Label: s.id} }

func cidr(text string) *net.IPNet {
	_, network, _ := net.ParseCIDR(text) // The callers give valid ranges.
	return network
}

func (s *Suite) subnet() hcloudgo.NetworkSubnet {
	return hcloudgo.NetworkSubnet{Type: hcloudgo.NetworkSubnetTypeCloud, IPRange: cidr("10.0.0.0/24"), NetworkZone: s.plan.zone}
}

func (s *Suite) createNetwork(ctx context.Context) (*hcloudgo.Network, error) {
	options := hcloudgo.NetworkCreateOpts{
		Name: s.name(), Labels: s.labels(), IPRange: cidr("10.0.0.0/16"), Subnets: []hcloudgo.NetworkSubnet{s.subnet()},
	}
	for i := range byte(firstRoutes) {
		options.Routes = append(options.Routes, hcloudgo.NetworkRoute{Destination: cidr(fmt.Sprintf("10.0.%d.0/24", 140+i)), Gateway: net.IPv4(10, 0, 0, 2+i)})
	}
	network, _, err := s.api.Network.Create(ctx, options)
	if hcloudgo.IsError(err, hcloudgo.ErrorCodeInvalidInput, hcloudgo.ErrorCodeResourceLimitExceeded) {
		options.Routes = nil // One check reports that, and the others can run.
		network, _, err = s.api.Network.Create(ctx, options)
	}
	return network, err
}

// createKey makes a key that lets nobody in. Without one, Hetzner would mail a root password.
func (s *Suite) createKey(ctx context.Context) (*hcloudgo.SSHKey, error) {
	public, _, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	encoded, err := ssh.NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	key, _, err := s.api.SSHKey.Create(ctx, hcloudgo.SSHKeyCreateOpts{Name: s.name(), Labels: s.labels(), PublicKey: string(ssh.MarshalAuthorizedKey(encoded))})
	return key, err
}

func (s *Suite) createServer(ctx context.Context) (*server, error) {
	network, err := s.network()
	if err != nil {
		return nil, err
	}
	key, err := s.createKey(ctx)
	if err != nil {
		return nil, err
	}
	firewall, _, err := s.api.Firewall.Create(ctx, hcloudgo.FirewallCreateOpts{Name: s.name(), Labels: s.labels()})
	if err != nil {
		return nil, err
	}
	if err := s.await(ctx, firewall.Actions...); err != nil {
		return nil, err
	}
	group, _, err := s.api.PlacementGroup.Create(ctx, hcloudgo.PlacementGroupCreateOpts{Name: s.name(), Labels: s.labels(), Type: hcloudgo.PlacementGroupTypeSpread})
	if err != nil {
		return nil, err
	}
	order := hcloudgo.ServerCreateOpts{
		Name: s.name(), Labels: s.labels(), Location: &hcloudgo.Location{Name: s.plan.Location}, Image: &hcloudgo.Image{Name: image},
		SSHKeys: []*hcloudgo.SSHKey{key}, Networks: []*hcloudgo.Network{network}, PlacementGroup: group.PlacementGroup,
		Firewalls: []*hcloudgo.ServerCreateFirewall{{Firewall: *firewall.Firewall}},
	}
	var created hcloudgo.ServerCreateResult
	for _, candidate := range s.plan.servers {
		order.ServerType = &hcloudgo.ServerType{Name: candidate.name}
		if created, _, err = s.api.Server.Create(ctx, order); !hcloudgo.IsError(err, hcloudgo.ErrorCodeResourceUnavailable, hcloudgo.ErrorCodePlacementError) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return &server{Server: created.Server, order: order, rootPassword: created.RootPassword != ""}, s.await(ctx, append(created.NextActions, created.Action)...)
}

func (s *Suite) volumeOrder() hcloudgo.VolumeCreateOpts {
	return hcloudgo.VolumeCreateOpts{
		Name: s.name(), Labels: s.labels(), Size: hcloud.MinVolumeGigabytes, Location: &hcloudgo.Location{Name: s.plan.Location}, Format: new(hcloudgo.VolumeFormatExt4),
	}
}

func (s *Suite) createVolume(ctx context.Context) (*hcloudgo.Volume, error) {
	created, _, err := s.api.Volume.Create(ctx, s.volumeOrder())
	if err != nil {
		return nil, err
	}
	return created.Volume, s.await(ctx, created.Action)
}

func (s *Suite) loadBalancerOrder() hcloudgo.LoadBalancerCreateOpts {
	return hcloudgo.LoadBalancerCreateOpts{
		Name: s.name(), Labels: s.labels(), Location: &hcloudgo.Location{Name: s.plan.Location}, LoadBalancerType: &hcloudgo.LoadBalancerType{Name: s.plan.loadBalancer.name},
	}
}

func (s *Suite) createLoadBalancer(ctx context.Context) (*hcloudgo.LoadBalancer, error) {
	created, _, err := s.api.LoadBalancer.Create(ctx, s.loadBalancerOrder())
	if err != nil {
		return nil, err
	}
	return created.LoadBalancer, s.await(ctx, created.Action)
}

// createCertificate uploads a self-signed one. A managed one would need a domain of the user's.
func (s *Suite) createCertificate(ctx context.Context) (*hcloudgo.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	domain := s.name() + ".example.com"
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: domain}, DNSNames: []string{domain}, NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	certificate, _, err := s.api.Certificate.Create(ctx, hcloudgo.CertificateCreateOpts{
		Name: s.name(), Labels: s.labels(), Type: hcloudgo.CertificateTypeUploaded,
		Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		PrivateKey:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	})
	return certificate, err
}

// both returns two fixtures. The second is not created without the first.
func both[A, B any](first func() (A, error), second func() (B, error)) (a A, b B, err error) {
	if a, err = first(); err == nil {
		b, err = second()
	}
	return a, b, err
}
