// Package version tells which release of a provider is running.
package version

// version is set by the linker when a release is built.
var version = "dev"

// Get returns the provider's version, such as v0.1.0, or "dev" for a build that is no release.
func Get() string { return version }
