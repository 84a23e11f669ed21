// Package vm runs a machine in QEMU, with software emulation, from a stock Debian 13 image.
package vm
