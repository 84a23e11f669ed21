package clusterservers

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
)

func TestServersAreMatchedWithMachines(t *testing.T) {
	server := func(id int64, machine string) *hcloud.Server {
		return &hcloud.Server{Meta: hcloud.Meta{ID: id, Labels: hcloud.Labels{infrav1.MachineNameLabel: machine}}}
	}
	machine := func(name string, serverID int64) machineindex.Machine {
		return machineindex.Machine{Object: &infrav1.HCloudMachine{ObjectMeta: metav1.ObjectMeta{Name: name}}, ServerID: serverID}
	}
	own := []*hcloud.Server{server(1, "provisioned"), server(2, "provisioned"), server(3, "new"), server(4, "new"), server(5, "gone")}
	byID := map[int64]*hcloud.Server{2: own[1], 6: server(6, "")}
	byMachine, orphans := match(slices.Clone(own), []machineindex.Machine{machine("provisioned", 2), machine("new", 0), machine("unlabelled", 6), machine("waiting", 0)},
		func(m machineindex.Machine) *hcloud.Server { return byID[m.ServerID] })
	assert.Equal(t, map[string]*hcloud.Server{"provisioned": own[1], "new": own[2], "unlabelled": byID[6]}, byMachine)
	assert.Equal(t, []*hcloud.Server{own[0], own[3], own[4]}, orphans)
}
