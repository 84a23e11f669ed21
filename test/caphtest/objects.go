package caphtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

const (
	group    = "infrastructure.cluster.x-k8s.io"
	longAgo  = "2026-01-01T00:00:00Z"
	patience = 3 * time.Minute
)

// tree is JSON of CAPH's types, which this module does not have.
type tree = map[string]any

// Store rewrites objects to be as CAPH stores them. CAPH's CRDs must be installed.
type Store struct {
	TB        testing.TB
	Client    client.Client
	Namespace string
	// OldFinalizers are those that objects from CAPH's older releases still have.
	OldFinalizers bool
	// AfterWerft keeps Werft's annotations, as CAPH does when it takes a cluster back. Otherwise no trace is left.
	AfterWerft bool
}

// Resources are what CAPH made for a cluster. One whose ID is zero is left out.
type Resources struct {
	Network         hetznersim.Network
	LoadBalancer    hetznersim.LoadBalancer
	PlacementGroups []hetznersim.PlacementGroup
}

// ResourcesOf finds a cluster's resources as CAPH does, by its label.
func ResourcesOf(cluster string, p hetznersim.ProjectState) (found Resources) {
	marked := func(meta hetznersim.Meta) bool { return meta.Labels["caph-cluster-"+cluster] == "owned" }
	for _, network := range p.Networks {
		if marked(network.Meta) {
			found.Network = network
		}
	}
	for _, lb := range p.LoadBalancers {
		if marked(lb.Meta) {
			found.LoadBalancer = lb
		}
	}
	for _, g := range p.PlacementGroups {
		if marked(g.Meta) {
			found.PlacementGroups = append(found.PlacementGroups, g)
		}
	}
	return found
}

// Cluster stores a HetznerCluster that is ready.
func (s Store) Cluster(name string, made Resources) {
	s.TB.Helper()
	status := withConditions(tree{"ready": true, "failureDomains": tree{"fsn1": tree{"controlPlane": true}}},
		"HCloudTokenAvailable", "HetznerAPIReachable", "NetworkReady", "LoadBalancerReady", "PlacementGroupsSynced", "TargetClusterReady")
	if network := made.Network; network.ID != 0 {
		status["networkStatus"] = tree{"id": network.ID, "attachedServers": append([]int64{}, network.Servers...)}
	}
	if lb := made.LoadBalancer; lb.ID != 0 {
		targets := []tree{}
		for _, target := range lb.Targets {
			if target.Server != 0 {
				targets = append(targets, tree{"type": "server", "serverID": target.Server})
			} else {
				targets = append(targets, tree{"type": "ip", "ip": target.IP})
			}
		}
		status["controlPlaneLoadBalancer"] = tree{"id": lb.ID, "ipv4": lb.IPv4, "ipv6": lb.IPv6, "targets": targets}
	}
	groups := []tree{}
	for _, g := range made.PlacementGroups {
		groups = append(groups, tree{"id": g.ID, "name": strings.TrimPrefix(g.Name, name+"-"), "type": "spread", "servers": append([]int64{}, g.Servers...)})
	}
	status["hcloudPlacementGroups"] = groups
	s.put("HetznerCluster", name, status, s.finalize)
}

// CloudMachine stores an HCloudMachine whose server runs, or if its ID is zero, one that has none yet.
func (s Store) CloudMachine(name string, server hetznersim.Server) {
	s.TB.Helper()
	if server.ID == 0 {
		s.put("HCloudMachine", name, withConditions(tree{"ready": false}, "HCloudTokenAvailable", "BootstrapReady"), s.finalize)
		return
	}
	addresses := []tree{{"type": "ExternalIP", "address": server.IPv4}, {"type": "ExternalIP", "address": server.IPv6.Addr().Next()}}
	for _, private := range server.PrivateNets {
		addresses = append(addresses, tree{"type": "InternalIP", "address": private.IP})
	}
	status := withConditions(tree{
		"ready": true, "addresses": addresses, "region": server.Location, "instanceState": "running",
		"bootState": "OperatingSystemRunning", "bootStateSince": longAgo, "externalIDs": tree{"actionIdCreateServer": 1},
	}, "HCloudTokenAvailable", "BootstrapReady", "ServerCreateSucceeded", "ServerProvisioned", "ServerAvailable")
	s.put("HCloudMachine", name, status, func(obj *unstructured.Unstructured) {
		s.finalize(obj)
		specOf(obj)["providerID"] = fmt.Sprintf("hcloud://%d", server.ID)
	})
}

// CloudMachineTemplate stores an HCloudMachineTemplate whose capacity is known.
func (s Store) CloudMachineTemplate(name string) {
	s.TB.Helper()
	status := withConditions(tree{"capacity": tree{"cpu": "2", "memory": "4G"}, "ownerType": "Cluster"}, "HCloudTokenAvailable")
	s.put("HCloudMachineTemplate", name, status, func(*unstructured.Unstructured) {})
}

// Host is a dedicated server and what CAPH was doing with it.
type Host struct {
	// Name is that of the HetznerBareMetalHost.
	Name   string
	Server hetznersim.RobotServer
	Disks  []sshhost.Disk
	// Cluster, Machine and State are empty for an idle host. State is also empty just after a claim, and just before a release.
	Cluster, Machine, State string
	// ProviderID is the machine's. Empty means CAPH's default if the host is provisioned, and otherwise none.
	ProviderID string
	// Rebooting says that CAPH has acted on the reboot annotation, and not yet removed it.
	Rebooting bool
}

// Host stores a HetznerBareMetalHost and its HetznerBareMetalMachine.
func (s Store) Host(h Host) {
	s.TB.Helper()
	state := h.state()
	var machine *unstructured.Unstructured
	if h.Machine != "" {
		machine = s.bareMetalMachine(h)
		state["installImage"], state["sshSpec"] = specOf(machine)["installImage"], specOf(machine)["sshSpec"]
		state["userData"] = tree{"namespace": s.Namespace, "name": h.Machine}
	}
	s.put("HetznerBareMetalHost", h.Name, tree{}, func(obj *unstructured.Unstructured) {
		s.finalize(obj)
		specOf(obj)["status"] = state
		if machine == nil {
			delete(specOf(obj), "consumerRef")
			unstructured.RemoveNestedField(obj.Object, "metadata", "labels", "cluster.x-k8s.io/cluster-name")
			return
		}
		specOf(obj)["consumerRef"] = tree{"apiVersion": machine.GetAPIVersion(), "kind": machine.GetKind(), "namespace": s.Namespace, "name": h.Machine}
		obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(machine, machine.GroupVersionKind())})
		obj.SetLabels(with(obj.GetLabels(), "cluster.x-k8s.io/cluster-name", h.Cluster))
		if h.Rebooting {
			obj.SetAnnotations(with(obj.GetAnnotations(), "capi.syself.com/reboot", ""))
		}
	})
}

func (h Host) state() tree {
	var storage []tree
	for _, disk := range h.Disks {
		storage = append(storage, tree{
			"name": disk.Name, "wwn": disk.WWN, "serialNumber": disk.Serial, "vendor": disk.Vendor, "model": disk.Model,
			"sizeBytes": disk.Size, "sizeGB": disk.Size / 1e9, "rota": disk.Rotational,
		})
	}
	nic := func(ip string) tree {
		return tree{"name": "eth0", "mac": "02:00:00:00:00:01", "speedMbps": 1000, "ip": ip}
	}
	// CAPH takes ::1 for the host's address. The rescue system has ::2.
	ipv6 := h.Server.IPv6.Addr().Next()
	return withConditions(tree{
		"provisioningState": h.State, "hetznerClusterRef": h.Cluster, "ipv4": h.Server.IPv4.String(), "ipv6": ipv6.String(),
		"errorCount": 0, "rebootTypes": []string{"sw", "hw"}, "rebooted": h.Rebooting, "lastUpdated": longAgo,
		"hardwareDetails": tree{
			"ramGB": 64, "cpu": tree{"arch": "x86_64", "model": "AMD Ryzen", "threads": 16, "cores": 8, "clockGigahertz": "3.6"},
			"nics": []tree{nic(h.Server.IPv4.String() + "/26"), nic(ipv6.Next().String() + "/64")}, "storage": storage,
		},
	}, "CredentialsAvailable", "RobotCredentialsAvailable", "RootDeviceHintsValidated")
}

func (s Store) bareMetalMachine(h Host) *unstructured.Unstructured {
	s.TB.Helper()
	provisioned := h.State == "provisioned"
	status := withConditions(tree{"ready": provisioned, "phase": "Provisioning", "lastUpdated": longAgo}, "BootstrapReady", "HostAssociateSucceeded")
	if provisioned {
		status["phase"], status["addresses"] = "Running", []tree{
			{"type": "InternalIP", "address": h.Server.IPv4.String()},
			{"type": "InternalIP", "address": h.Server.IPv6.Addr().Next().Next().String() + "/64"},
			{"type": "Hostname", "address": "bm-" + h.Machine},
			{"type": "InternalDNS", "address": "bm-" + h.Machine},
		}
	}
	return s.put("HetznerBareMetalMachine", h.Machine, status, func(obj *unstructured.Unstructured) {
		s.finalize(obj)
		obj.SetAnnotations(with(obj.GetAnnotations(), group+"/HetznerBareMetalHost", s.Namespace+"/"+h.Name))
		if provisioned || h.ProviderID != "" {
			specOf(obj)["providerID"] = cmp.Or(h.ProviderID, fmt.Sprintf("hcloud://bm-%d", h.Server.Number))
		}
	})
}

// Secret stores a Secret as one that CAPH has claimed for a HetznerCluster.
func (s Store) Secret(name string, owner client.Object) {
	s.TB.Helper()
	finalizer := group + "/caph-secret"
	if s.OldFinalizers {
		finalizer = "hetznercluster." + group + "/secret"
	}
	s.eventually(func(ctx context.Context) error {
		var secret corev1.Secret
		if err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, &secret); err != nil {
			return err
		}
		secret.Labels, secret.Finalizers = map[string]string{"caph.environment": "owned"}, []string{finalizer}
		secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: group + "/v1beta1", Kind: "HetznerCluster", Name: owner.GetName(), UID: owner.GetUID()}}
		return s.Client.Update(ctx, &secret)
	})
}

// BootstrapSecret stores a Secret as one from which CAPH has installed a host.
func (s Store) BootstrapSecret(name string, host client.Object) {
	s.TB.Helper()
	s.eventually(func(ctx context.Context) error {
		var secret corev1.Secret
		if err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, &secret); err != nil {
			return err
		}
		secret.Labels = with(secret.Labels, "caph.environment", "owned")
		secret.OwnerReferences = append(secret.OwnerReferences,
			metav1.OwnerReference{APIVersion: group + "/v1beta1", Kind: "HetznerBareMetalHost", Name: host.GetName(), UID: host.GetUID()})
		return s.Client.Update(ctx, &secret, client.FieldOwner("manager"))
	})
}

// put validates strictly, so that with CAPH's schema at hand, no field here can be one that CAPH lacks.
func (s Store) put(kind, name string, status tree, change func(*unstructured.Unstructured)) (obj *unstructured.Unstructured) {
	s.TB.Helper()
	s.eventually(func(ctx context.Context) error {
		obj = &unstructured.Unstructured{}
		obj.SetGroupVersionKind(infrav1.GroupVersion.WithKind(kind))
		if err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, obj); err != nil {
			return err
		}
		if !s.AfterWerft {
			obj.SetAnnotations(WithoutWerft(obj.GetAnnotations()))
		}
		delete(specOf(obj), "initializeNodes")
		change(obj)
		if err := s.Client.Update(ctx, obj, client.FieldValidation("Strict")); err != nil {
			return err
		}
		obj.Object["status"] = status
		return s.Client.Status().Update(ctx, obj, client.FieldValidation("Strict"))
	})
	return obj
}

// eventually outlasts conflicts, and the moment that the API server takes to follow a changed CRD.
func (s Store) eventually(attempt func(context.Context) error) {
	s.TB.Helper()
	if attempt(s.TB.Context()) != nil {
		require.EventuallyWithT(s.TB, func(c *assert.CollectT) { assert.NoError(c, attempt(s.TB.Context())) }, patience, 100*time.Millisecond)
	}
}

func (s Store) finalize(obj *unstructured.Unstructured) {
	kind := strings.ToLower(obj.GetKind())
	obj.SetFinalizers([]string{group + "/" + kind})
	if s.OldFinalizers {
		obj.SetFinalizers([]string{kind + "." + group})
	}
}

// withConditions adds Ready and the other true conditions, in the old style, which has no reason, and in the new.
func withConditions(status tree, types ...string) tree {
	var oldStyle, newStyle []tree
	for _, name := range append(types, "Ready") {
		oldStyle = append(oldStyle, tree{"type": name, "status": "True", "lastTransitionTime": longAgo})
		newStyle = append(newStyle, tree{"type": name, "status": "True", "lastTransitionTime": longAgo, "reason": name, "message": "", "observedGeneration": 1})
	}
	status["conditions"], status["v1beta2"] = oldStyle, tree{"conditions": newStyle}
	return status
}

// WithoutWerft returns the labels or annotations that are not Werft's own.
func WithoutWerft(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool { return strings.HasPrefix(key, infrav1.Prefix) })
	return kept
}

func with(all map[string]string, key, value string) map[string]string {
	added := map[string]string{}
	maps.Copy(added, all)
	added[key] = value
	return added
}

func specOf(obj *unstructured.Unstructured) tree {
	spec, _ := obj.Object["spec"].(tree)
	return spec
}
