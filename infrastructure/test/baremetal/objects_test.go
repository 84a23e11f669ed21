package baremetal

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

type (
	hostObject    = infrav1.HetznerBareMetalHost
	machineObject = infrav1.HetznerBareMetalMachine
)

// server is a simulated server and its HetznerBareMetalHost.
type server struct {
	*sshhost.Host
	r      *rig
	object *hostObject
	// digests are those of the disks before anything was done.
	digests []string
}

// addServer adds a server whose hints name its first disk, unless changes say otherwise.
func (r *rig) addServer(hardware sshhost.Hardware, changes ...func(*server)) *server {
	r.t.Helper()
	return r.addServerAs(hetznersim.RobotServer{}, hardware, changes...)
}

func (r *rig) addServerAs(wish hetznersim.RobotServer, hardware sshhost.Hardware, changes ...func(*server)) *server {
	r.t.Helper()
	number := serverNumbers.Add(1)
	wish.Number = number
	s := &server{r: r, Host: r.fleet.Add(wish, hardware)}
	for i := range s.Disks {
		s.digests = append(s.digests, s.DiskDigest(i))
	}
	s.object = &hostObject{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: fmt.Sprintf("host-%d", number)},
		Spec:       infrav1.HetznerBareMetalHostSpec{ServerID: int(number), RootDeviceHints: &infrav1.RootDeviceHints{WWN: s.Disks[0].WWN}},
	}
	for _, change := range changes {
		change(s)
	}
	r.create(s.object)
	return s
}

func wipedOnRelease(s *server) { s.object.Spec.WipeOnRelease = true }

func (s *server) get() *hostObject { return fresh(s.r.t, s.object) }

func (s *server) edit(change func(*hostObject)) { edit(s.r.t, s.object, change) }

func (s *server) annotate(key, value string) {
	s.edit(func(h *hostObject) { metav1.SetMetaDataAnnotation(&h.ObjectMeta, key, value) })
}

func (s *server) record() infrav1.HostRecord {
	record, err := s.get().Record()
	require.NoError(s.r.t, err)
	return record
}

func (s *server) condition(conditionType string) metav1.Condition {
	if condition := conditions.Get(s.get(), conditionType); condition != nil {
		return *condition
	}
	return metav1.Condition{}
}

func (s *server) inRobot() hetznersim.RobotServer {
	all := s.r.sim.State().RobotServers
	return all[slices.IndexFunc(all, func(found hetznersim.RobotServer) bool { return found.Ref() == s.Ref })]
}

// reach reconciles until the host is in a state. A failure that was not asked for ends the test.
func (s *server) reach(state infrav1.HostState) {
	s.r.t.Helper()
	s.r.drive(s.r.reconcileHostsFirst, "state "+string(state), func() bool {
		now := s.record().State
		if now == infrav1.HostFailed && state != now {
			require.FailNow(s.r.t, "the host failed", "%+v", s.get().Status.LastFailure)
		}
		return now == state
	})
}

// await reconciles until Ready has a reason, and returns its message.
func (s *server) await(reason string) string {
	s.r.t.Helper()
	s.r.drive(s.r.reconcileHostsFirst, "reason "+reason, func() bool {
		if failure := s.get().Status.LastFailure; failure != nil && s.record().State == infrav1.HostFailed {
			require.Equal(s.r.t, reason, failure.Reason, "%+v", failure)
		}
		return s.condition(clusterv1.ReadyCondition).Reason == reason
	})
	return s.condition(clusterv1.ReadyCondition).Message
}

func (s *server) assertUntouched(disks ...int) {
	s.r.t.Helper()
	for _, disk := range disks {
		assert.Equal(s.r.t, s.digests[disk], s.DiskDigest(disk), "disk %d has changed", disk)
	}
}

func (s *server) file(path string) string {
	s.r.t.Helper()
	content, err := s.ReadFile(path)
	require.NoError(s.r.t, err)
	return content
}

func machineSpec() infrav1.HetznerBareMetalMachineSpec {
	return infrav1.HetznerBareMetalMachineSpec{
		SSHSpec: infrav1.SSHSpec{SecretRef: keyRef},
		InstallImage: infrav1.InstallImage{
			Image: infrav1.Image{Path: stockImage}, SwraidLevel: 1,
			Partitions: []infrav1.Partition{{Mount: "/boot", FileSystem: "ext4", Size: "1G"}, {Mount: "/", FileSystem: "ext4", Size: "all"}},
		},
	}
}

// addOwner adds a Machine that has its bootstrap data, and returns the reference to it.
func (r *rig) addOwner(kind, name string) []metav1.OwnerReference {
	r.t.Helper()
	owner := &clusterv1.Machine{ObjectMeta: r.meta(name), Spec: clusterv1.MachineSpec{
		ClusterName: "demo", Bootstrap: clusterv1.Bootstrap{DataSecretName: new("bootstrap")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: kind, Name: name},
	}}
	r.create(owner)
	return []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: name, UID: owner.UID}}
}

func (r *rig) addMachine(name string, changes ...func(*machineObject)) *machineObject {
	r.t.Helper()
	machine := &machineObject{ObjectMeta: r.meta(name), Spec: machineSpec()}
	machine.OwnerReferences = r.addOwner("HetznerBareMetalMachine", name)
	for _, change := range changes {
		change(machine)
	}
	r.create(machine)
	return machine
}

func (r *rig) ownerOf(machine *machineObject) *clusterv1.Machine {
	return fresh(r.t, &clusterv1.Machine{ObjectMeta: r.meta(machine.Name)})
}

// provision reconciles until the machine is ready on the server.
func (r *rig) provision(s *server, machine *machineObject) *machineObject {
	r.t.Helper()
	s.reach(infrav1.HostProvisioned)
	r.until("a ready machine", func() bool {
		return conditions.IsTrue(fresh(r.t, machine), clusterv1.ReadyCondition) && fresh(r.t, machine).Status.Initialization.Done()
	})
	return fresh(r.t, machine)
}

func (r *rig) remove(machine *machineObject) {
	r.t.Helper()
	r.delete(machine)
	r.until("the machine's deletion", func() bool { return fresh(r.t, machine) == nil })
}

// provisioned returns a rig with one machine that is ready.
func (r *rig) provisioned(changes ...func(*server)) (*server, *machineObject) {
	r.t.Helper()
	s := r.addServer(sshhost.Hardware{}, changes...)
	return s, r.provision(s, r.addMachine("worker"))
}
