// Package conformance is the conformance suite of the Multi-Cluster Services API, as upstream publishes it.
// `make conformance` builds it and runs it against two clusters in the lab.
package conformance
