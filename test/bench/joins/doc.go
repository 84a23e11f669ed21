// Package joins is the benchmark of werft-kubeadm beside Cluster API's own bootstrap provider.
package joins
