// Package hostrecord keeps the record of a HetznerBareMetalHost: its state, its claim and what is known of its server.
package hostrecord

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

// MachineKind is the kind that claims hosts.
const MachineKind = "HetznerBareMetalMachine"

// Store is the working copy of a host's record during one reconcile. It is saved after the state's handler has
// returned, so a handler notes an intent in one reconcile and carries it out in the next.
type Store struct {
	infrav1.HostRecord

	runner reconcile.Runner
	host   *infrav1.HetznerBareMetalHost
	// edits are changes to the host's metadata and spec that are saved along with the record.
	edits []func(*infrav1.HetznerBareMetalHost)
}

// NewStore returns the store of a host. A damaged record reads as empty.
func NewStore(runner reconcile.Runner, host *infrav1.HetznerBareMetalHost) *Store {
	record, _ := host.Record()
	return &Store{HostRecord: record, runner: runner, host: host}
}

// Edit has the next Save change the host's metadata or spec. edit may be called more than once.
func (s *Store) Edit(edit func(*infrav1.HetznerBareMetalHost)) { s.edits = append(s.edits, edit) }

// ConsumeAnnotation has the next Save remove a request that was served, unless it has another value by then.
func (s *Store) ConsumeAnnotation(key, served string) {
	s.Edit(func(host *infrav1.HetznerBareMetalHost) {
		if host.Annotations[key] == served {
			delete(host.Annotations, key)
		}
	})
}

// Enter changes the state, and drops what belongs to the old one.
func (s *Store) Enter(state infrav1.HostState) {
	s.State, s.Since, s.Misses = state, nil, nil
	if state == infrav1.HostAvailable {
		s.Claim = nil
	} else {
		s.Claim.Reboot = nil
	}
}

// Moved reports whether another object wrote the record, and the server has not been checked since.
func (s *Store) Moved() bool { return s.UID != "" && s.UID != s.host.UID }

// Save writes the record and all that follows from it, and copies it to the host's status. It thereby puts back
// what a re-apply has stripped, and writes nothing if all is in place.
func (s *Store) Save(ctx context.Context) error {
	before, _ := s.host.Record()
	s.Revision = before.Revision
	if !equality.Semantic.DeepEqual(before, s.HostRecord) {
		s.Revision, s.UID = s.Revision+1, cmp.Or(s.UID, s.host.UID)
	}
	encoded, err := json.Marshal(s.HostRecord)
	if err != nil {
		return fmt.Errorf("encoding the record: %w", err)
	}
	// A person's edit must not cost the note that a reset was sent, so the patch is retried on the latest
	// version for as long as that has the record which this reconcile started from. s.host then keeps its old
	// version and generation, since nothing has acted on that edit.
	const attempts = 3
	target := s.host
	for range attempts {
		err = reconcile.Patch(ctx, s.runner.Client, target, func(host *infrav1.HetznerBareMetalHost) { s.applyTo(host, string(encoded)) })
		if err == nil {
			s.edits, s.host.Status.Record = nil, *s.DeepCopy()
			return nil
		}
		target, _ = reconcile.Get(ctx, s.runner.APIReader, s.host.Namespace, s.host.Name, &infrav1.HetznerBareMetalHost{})
		if target == nil || target.UID != s.host.UID || target.Consumer() != s.host.Consumer() {
			return err
		}
		if record, _ := target.Record(); record.Revision != before.Revision {
			return err
		}
	}
	return err
}

func (s *Store) applyTo(host *infrav1.HetznerBareMetalHost, record string) {
	metav1.SetMetaDataAnnotation(&host.ObjectMeta, infrav1.RecordAnnotation, record)
	for _, edit := range s.edits {
		edit(host)
	}
	// With a machine as its owner, as CAPH left it, a cascading deletion would take the host along.
	host.OwnerReferences = slices.DeleteFunc(host.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == MachineKind })
	switch {
	case s.Claim == nil && host.Spec.ConsumerRef == nil:
		RemoveFinalizers(host)
	case s.Claim != nil && host.DeletionTimestamp.IsZero():
		controllerutil.AddFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
		controllerutil.RemoveFinalizer(host, infrav1.OldHetznerBareMetalHostFinalizer)
	}
	if s.Claim == nil || s.Wiping() {
		return
	}
	if ref := host.Spec.ConsumerRef; ref == nil || ref.Name != s.Claim.Machine || (ref.UID != "" && !s.Claim.Untouched) {
		host.Spec.ConsumerRef = ConsumerRef(host, s.Claim.Machine)
	}
	if s.Claim.Cluster != "" {
		metav1.SetMetaDataLabel(&host.ObjectMeta, clusterv1.ClusterNameLabel, s.Claim.Cluster)
	}
}

// ConsumerRef returns the reference to a machine in the host's namespace.
func ConsumerRef(host *infrav1.HetznerBareMetalHost, machine string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: infrav1.GroupVersion.String(), Kind: MachineKind, Namespace: host.Namespace, Name: machine}
}

// RemoveFinalizers takes the provider's finalizers off a host.
func RemoveFinalizers(host *infrav1.HetznerBareMetalHost) {
	controllerutil.RemoveFinalizer(host, infrav1.HetznerBareMetalHostFinalizer)
	controllerutil.RemoveFinalizer(host, infrav1.OldHetznerBareMetalHostFinalizer)
}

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
	if s.Claim.Credentials != nil && s.Claim.Hostname != "" && (len(s.Claim.Hostname) <= infrav1.MaxHostname || s.Claim.System != nil) {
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
	if s.Claim.System != nil && len(name) <= infrav1.MaxHostname {
		return name, nil // CAPH leaves dots in. For any other system, Robot corrects this.
	}
	return infrav1.Hostname(name), nil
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
