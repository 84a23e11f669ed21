package node

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
)

func nodeIn(name, providerID, zone string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}}, Spec: corev1.NodeSpec{ProviderID: providerID}}
}

func TestZoneOfANewNode(t *testing.T) {
	type zones = []string
	server, host := cloudMachine("fsn1"), hostMachine("fsn1", "fsn1-dc10")
	for name, test := range map[string]struct {
		servers, hosts zones
		machine        machineindex.Machine
		want           string
	}{
		"is its location in a new cluster":              {machine: server, want: "fsn1"},
		"is a host's location too":                      {servers: zones{"fsn1"}, hosts: zones{"fsn1"}, machine: host, want: "fsn1"},
		"is that of the location's other servers":       {servers: zones{"nbg1-dc3", "fsn1-dc8"}, machine: server, want: "fsn1-dc8"},
		"is the datacenter where a location has both":   {servers: zones{"fsn1", "fsn1", "fsn1-dc14"}, machine: server, want: "fsn1-dc14"},
		"is the former datacenter of a new location":    {servers: zones{"nbg1-dc3"}, machine: server, want: "fsn1-dc14"},
		"is the location if the servers there have it":  {servers: zones{"nbg1-dc3", "fsn1"}, machine: server, want: "fsn1"},
		"is that also beside hosts with datacenters":    {servers: zones{"fsn1"}, hosts: zones{"fsn1-dc10"}, machine: server, want: "fsn1"},
		"is not the location of a host":                 {servers: zones{"nbg1-dc3"}, hosts: zones{"fsn1"}, machine: server, want: "fsn1-dc14"},
		"is a location that never had a datacenter":     {servers: zones{"nbg1-dc3"}, machine: cloudMachine("xyz1"), want: "xyz1"},
		"is not the datacenter of a host":               {hosts: zones{"fsn1-dc10"}, machine: server, want: "fsn1-dc14"},
		"is a host's own datacenter beside hosts":       {hosts: zones{"fsn1", "fsn1-dc7"}, machine: host, want: "fsn1-dc10"},
		"is a host's own datacenter beside servers":     {servers: zones{"fsn1-dc14"}, machine: host, want: "fsn1-dc10"},
		"is a host's location if the other hosts' is":   {servers: zones{"fsn1-dc14"}, hosts: zones{"fsn1"}, machine: host, want: "fsn1"},
		"is not one that a person gave to another Node": {servers: zones{"rack-1", "fsn1-a"}, machine: server, want: "fsn1"},
	} {
		nodes := []client.Object{newNode()}
		for scheme, zones := range map[string]zones{"hcloud": test.servers, "hrobot": test.hosts} {
			for i, zone := range zones {
				nodes = append(nodes, nodeIn(fmt.Sprint(scheme, i), scheme+"://7", zone))
			}
		}
		assert.Equal(t, test.want, reconciled(t, newReconciler(), test.machine, nodes...).Labels[corev1.LabelTopologyZone], name)
	}
}

func TestZoneOutlastsTheLastNodeThatHadIt(t *testing.T) {
	r := newReconciler()
	reconciled(t, r, cloudMachine("fsn1"), nodeIn("node", "hcloud://1", "fsn1-dc8"))
	assert.Equal(t, "fsn1-dc9", reconciled(t, r, cloudMachine("fsn1"), nodeIn("node", "hcloud://1", "fsn1-dc9")).Labels[corev1.LabelTopologyZone])
	for location, want := range map[string]string{"fsn1": "fsn1-dc8", "hel1": "hel1-dc2"} {
		assert.Equal(t, want, reconciled(t, r, cloudMachine(location), newNode()).Labels[corev1.LabelTopologyZone])
	}
}
