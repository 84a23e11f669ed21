// Package hetznersim simulates Hetzner's Cloud and Robot APIs on the wire, so
// that the real clients run against it. It shares no code with those clients or
// with the providers.
//
// One listener serves the Cloud API under /v1, Robot under /robot and the
// control API under /control. See docs/simulator.md.
package hetznersim
