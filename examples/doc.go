// Package examples holds what users copy: fleet is a Git repository of clusters, for Flux or Argo CD.
package examples
