//go:build !linux

package sshhost

import "syscall"

// newNamespaces makes every start fail, so that nothing runs unconfined.
func newNamespaces() *syscall.SysProcAttr { return &syscall.SysProcAttr{Chroot: "/dev/null"} }
