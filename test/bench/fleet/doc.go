// Package fleet holds the benchmarks of cloud fleets. Cluster API, werft-kubeadm and werft-hetzner run as
// processes, against real API servers and the simulator. docs/performance.md describes the method.
package fleet
