// Package templates holds the cluster templates and the ClusterClass that clusterctl serves.
//
// The YAML files here are generated. Their sources are base/ (the objects) and generator/flavors.go (the flavors
// and the variables).
package templates

//go:generate go run ./generator
//go:generate cp clusterclass-werft.yaml ../examples/fleet/base/
