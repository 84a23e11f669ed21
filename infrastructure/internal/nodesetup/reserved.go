package nodesetup

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const mebibyte = 1 << 20

// reservation is Base, and PerUnit for each unit of the node's size, but at most Max.
type reservation struct {
	Base    int64 `json:"base"`
	PerUnit int64 `json:"perUnit"`
	Max     int64 `json:"max"`
}

// The kubelet, containerd and their shims grow with the number of pods, which stops at 110.
var (
	reservedMillicores = reservation{Base: 60, PerUnit: 10, Max: 400}    // per CPU
	reservedMebibytes  = reservation{Base: 384, PerUnit: 40, Max: 3_072} // per GiB
)

func (r reservation) of(size, unit int64) int64 { return min(r.Base+r.PerUnit*size/unit, r.Max) }

// Reserved returns the CPU and memory that a node of this size keeps from its pods, as kubeReserved. The node does
// the same sum with what it finds, since a fallback decides its size only after the user data is made.
func Reserved(cpus, memoryBytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(reservedMillicores.of(cpus, 1), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(reservedMebibytes.of(memoryBytes, 1<<30)*mebibyte, resource.BinarySI),
	}
}
