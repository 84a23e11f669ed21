//go:build !linux

package frame

import "syscall"

func diesWithUs() *syscall.SysProcAttr { return nil }
