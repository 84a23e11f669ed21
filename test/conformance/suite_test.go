//go:build e2e

package conformance

import (
	"testing"

	"sigs.k8s.io/mcs-api/conformance"
)

// TestSuite has a package to itself, because the suite defines flags, and controller-runtime one of the same name.
func TestSuite(t *testing.T) {
	conformance.TestConformance(t)
}
