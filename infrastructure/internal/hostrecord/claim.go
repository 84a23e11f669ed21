package hostrecord

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Consumer is the machine that has claimed a host, and the objects that it belongs to. Any of them may be nil.
type Consumer struct {
	Machine        *infrav1.HetznerBareMetalMachine
	Owner          *clusterv1.Machine
	Cluster        *clusterv1.Cluster
	HetznerCluster *infrav1.HetznerCluster
}

// ReadConsumer reads the host's consumer. Without a machine, the claim still leads to its cluster.
func (s *Store) ReadConsumer(ctx context.Context) (consumer Consumer, err error) {
	if name := s.host.Consumer(); name != "" {
		if consumer.Machine, err = reconcile.Get(ctx, s.runner.APIReader, s.host.Namespace, name, &infrav1.HetznerBareMetalMachine{}); err != nil {
			return consumer, err
		}
	}
	clusterName := cmp.Or(s.Claim, &infrav1.HostClaim{}).Cluster
	if consumer.Machine != nil {
		clusterName = lookup.ClusterName(consumer.Machine)
		if consumer.Owner, err = lookup.Machine(ctx, s.runner.Client, consumer.Machine); err != nil {
			return consumer, err
		}
	}
	if clusterName != "" {
		if consumer.Cluster, err = reconcile.Get(ctx, s.runner.Client, s.host.Namespace, clusterName, &clusterv1.Cluster{}); err != nil {
			return consumer, err
		}
	}
	consumer.HetznerCluster, err = lookup.HetznerCluster(ctx, s.runner.Client, consumer.Cluster)
	return consumer, err
}

// BeginClaim puts a new claim for spec.consumerRef on record.
func (s *Store) BeginClaim(consumer Consumer) {
	s.Claim = &infrav1.HostClaim{ID: strings.ToLower(rand.Text()), Machine: s.host.Spec.ConsumerRef.Name}
	if consumer.Machine != nil {
		s.Claim.Cluster = lookup.ClusterName(consumer.Machine)
	}
}

// AssumeInstalled gives the claim a system whose install is not on record. Its host key is pinned at first contact.
func (s *Store) AssumeInstalled() {
	s.Claim.System, s.Claim.Rescue, s.Claim.Untouched = &infrav1.HostIdentity{}, nil, false
	if len(s.Claim.Disks) == 0 {
		s.Claim.Disks = disks.NamedIDs(s.host.Spec.RootDeviceHints)
	}
}

// CompleteClaim fills in the hostname and the credentials, which come from the machine and its cluster. Its
// WaitError has the delay retry, since no event announces a change to a Cluster's annotations.
func (s *Store) CompleteClaim(consumer Consumer, retry time.Duration) error {
	if s.Claim.Credentials != nil && s.Claim.Hostname != "" {
		return nil
	}
	if consumer.HetznerCluster == nil || consumer.Machine == nil {
		return reconcile.Waitf(infrav1.WaitingForClusterReason, "the Cluster or HetznerCluster of machine %s does not exist", s.Claim.Machine).RetryAfter(retry)
	}
	hostname, err := s.hostname(consumer)
	if err != nil {
		return reconcile.Waitf(infrav1.InvalidAnnotationReason, "%v", err).RetryAfter(retry)
	}
	s.Claim.Cluster, s.Claim.Hostname = consumer.Cluster.Name, hostname
	s.Claim.Credentials = cmp.Or(s.Claim.Credentials, &infrav1.HostCredentials{})
	s.RefreshCredentials(consumer)
	return nil
}

// hostname chooses the name of the claim's system. It fails for an invalid annotation, unless the system exists.
func (s *Store) hostname(consumer Consumer) (string, error) {
	if consumer.Owner != nil && consumer.Owner.Status.NodeRef.IsDefined() {
		return consumer.Owner.Status.NodeRef.Name, nil
	}
	name := infrav1.HostnamePrefix + consumer.Machine.Name
	for _, obj := range []client.Object{consumer.Cluster, consumer.Machine} {
		constant, err := annotation.Bool(obj, infrav1.ConstantHostnameAnnotation)
		if err != nil && s.Claim.System == nil {
			return "", err
		}
		if constant && !caph.IgnoredConstantHostname(s.host, &s.HostRecord, obj) {
			name = infrav1.ConstantHostname(consumer.Cluster.Name, s.host.Spec.ServerID)
		}
	}
	return name, nil
}

// RefreshCredentials makes a complete claim follow the specs for as long as they exist. It fills in defaults as
// the API server would, so that the record's two copies agree.
func (s *Store) RefreshCredentials(consumer Consumer) {
	if s.Claim == nil || s.Claim.Credentials == nil || consumer.HetznerCluster == nil {
		return
	}
	refs := s.Claim.Credentials
	refs.Robot, refs.Rescue = consumer.HetznerCluster.Spec.HetznerSecretRef, consumer.HetznerCluster.Spec.SSHKeys.RobotRescueSecretRef
	refs.Robot.Key.HetznerRobotUser = cmp.Or(refs.Robot.Key.HetznerRobotUser, "hetzner-robot-user")
	refs.Robot.Key.HetznerRobotPassword = cmp.Or(refs.Robot.Key.HetznerRobotPassword, "hetzner-robot-password")
	refs.Robot.Key.SSHKey = cmp.Or(refs.Robot.Key.SSHKey, "hcloud-ssh-key-name")
	if consumer.Machine != nil {
		refs.System = consumer.Machine.Spec.SSHSpec
		refs.System.PortAfterInstallImage = cmp.Or(refs.System.PortAfterInstallImage, rescue.Port)
	}
}

// DropConsumer has the next Save remove all that ties the host to its machine, whose deletion then ends.
func (s *Store) DropConsumer() {
	s.Edit(func(host *infrav1.HetznerBareMetalHost) {
		host.Spec.ConsumerRef, host.Spec.CAPHStatus = nil, nil
		delete(host.Labels, clusterv1.ClusterNameLabel)
		delete(host.Annotations, infrav1.RebootAnnotation)
		delete(host.Annotations, infrav1.ReleaseAnnotation)
	})
}
