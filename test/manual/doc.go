// Package manual holds the tests that keep the documentation in step with the code.
package manual
