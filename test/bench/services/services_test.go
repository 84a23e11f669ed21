//go:build bench

package services

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
)

const (
	memberCount = 5
	namespaces  = 10
	// Every fifth export has a second slice, and it is that one which changes.
	changeEvery       = 5
	endpointsPerSlice = 10
	changePause       = 50 * time.Millisecond
	patience          = 5 * time.Minute
)

func TestServices(t *testing.T) {
	exports := frame.Size(t, 1000)
	members, manager := startMesh(t)
	seen := observe(t, members)

	defer manager.Profile(t, "all")()
	start := time.Now()
	var changing []change
	var creating errgroup.Group
	creating.SetLimit(2 * memberCount)
	for i := range exports {
		// Each member has its share of the exports, and of those that change.
		source := i / changeEvery % memberCount
		objects, second := exportedService(i, source)
		if second != nil {
			changing = append(changing, change{members[source], second, fmt.Sprintf("10.%d.%d.%d", source+1, 200+i/250, i%250)})
		}
		creating.Go(func() error {
			for _, obj := range objects {
				if err := members[source].Client.Create(t.Context(), obj); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, creating.Wait())
	frame.Await(t, patience, "imported slices", (exports+len(changing))*memberCount, seen.slices)
	frame.Await(t, patience, "ready imports", exports*memberCount, seen.readyImports)
	frame.Report(t, figure.Duration(fmt.Sprintf("Creating %s exports and importing them into %d members", figure.Format(float64(exports)), memberCount), time.Since(start)))

	// The changes keep their pace whatever the manager does, so that a stall shows in all that it delays.
	before, sent := seen.writes(), map[string]time.Time{}
	var sending errgroup.Group
	for _, c := range changing {
		time.Sleep(changePause)
		c.slice.Endpoints[0].Addresses[0], sent[c.address] = c.address, time.Now()
		sending.Go(func() error { return c.source.Client.Update(t.Context(), c.slice) })
	}
	require.NoError(t, sending.Wait())
	frame.Await(t, patience, "changes in every member", len(changing), func() int { return len(seen.delays(sent)) })
	time.Sleep(time.Second) // For a needless write that trails the last change.

	delays, after := seen.delays(sent), seen.writes()
	slices.Sort(delays)
	frame.Report(t,
		figure.Latency("An endpoint change reaches every member, median", delays[len(delays)/2]),
		figure.Latency("The same, 99th percentile", delays[(len(delays)*99+99)/100-1]).Aim(figure.AtMost(1000)),
		figure.Number("Objects rewritten per change and member", float64(after-before)/float64(len(changing)*memberCount)).Require(figure.AtMost(1)),
		figure.Memory("Peak memory of werft-mesh", manager.Usage(t).PeakMemory),
	)
}

// change gives an endpoint an address that no other has had.
type change struct {
	source  *frame.APIServer
	slice   *discoveryv1.EndpointSlice
	address string
}

// startMesh runs no Headscale: Services need only the members' API servers.
func startMesh(t *testing.T) ([]*frame.APIServer, *frame.Manager) {
	management := frame.StartAPIServer(t, "management", frame.ClusterAPI, frame.Mesh)
	require.NoError(t, meshv1.AddToScheme(management.Scheme))
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"mesh": "yes"}}
	}
	require.NoError(t, management.Client.Create(t.Context(), &meshv1.ClusterMesh{ObjectMeta: meta("mesh"), Spec: meshv1.ClusterMeshSpec{
		HeadscaleRef: meshv1.LocalReference{Name: "none"}, ClusterSelector: metav1.LabelSelector{MatchLabels: meta("").Labels},
	}}))
	var members []*frame.APIServer
	for i := range memberCount {
		cluster := &clusterv1.Cluster{ObjectMeta: meta(fmt.Sprint("member-", i))}
		member := frame.StartAPIServer(t, cluster.Name)
		require.NoError(t, mcsv1.Install(member.Scheme))
		for n := range namespaces {
			require.NoError(t, member.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", n)}}))
		}
		cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = []string{fmt.Sprintf("10.%d.0.0/16", i+1)}
		require.NoError(t, management.Client.Create(t.Context(), cluster))
		management.WriteKubeconfig(t, cluster, member.Env)
		cluster.Status.Initialization.InfrastructureProvisioned = new(true)
		require.NoError(t, management.Client.Status().Update(t.Context(), cluster))
		members = append(members, member)
	}

	manager := management.StartManager(t, frame.Mesh, frame.Launch{Args: []string{"--agent-image=werft.invalid/agent"}})
	frame.Await(t, patience, "members that share Services", memberCount, func() (sharing int) {
		var list meshv1.ClusterMeshMemberList
		require.NoError(t, management.Client.List(t.Context(), &list))
		for i := range list.Items {
			if conditions.IsTrue(&list.Items[i], meshv1.ServicesSharedCondition) {
				sharing++
			}
		}
		return sharing
	})
	return members, manager
}

// exportedService returns the objects of the i-th export, and among them its second slice, if it has one.
func exportedService(i, source int) (objects []client.Object, second *discoveryv1.EndpointSlice) {
	meta := metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i/(changeEvery*memberCount)%namespaces), Name: fmt.Sprint("app-", i)}
	slice := func(number int) *discoveryv1.EndpointSlice {
		s := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: meta.Namespace, Name: fmt.Sprint(meta.Name, "-", number), Labels: map[string]string{discoveryv1.LabelServiceName: meta.Name}},
			AddressType: discoveryv1.AddressTypeIPv4,
			Ports:       []discoveryv1.EndpointPort{{Name: new("web"), Port: new(int32(8080))}},
		}
		for e := range endpointsPerSlice {
			pod := (2*i+number)*endpointsPerSlice + e
			s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{
				Addresses:  []string{fmt.Sprintf("10.%d.%d.%d", source+1, pod/250%200, pod%250)},
				Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
				NodeName:   new(fmt.Sprint("node-", e)), Zone: new("fsn1"),
				TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: meta.Namespace, Name: fmt.Sprint("pod-", pod)},
			})
		}
		return s
	}
	objects = []client.Object{&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "web", Port: 80}}}}, slice(0)}
	if i%changeEvery == 0 {
		second = slice(1)
		objects = append(objects, second)
	}
	return append(objects, &mcsv1.ServiceExport{ObjectMeta: meta}), second
}
