// Package e2e holds the scenarios that run in the lab. They have the build tag e2e; `make e2e` runs them.
package e2e
