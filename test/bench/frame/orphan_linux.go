package frame

import "syscall"

// diesWithUs ends a child when the thread that started it ends, as after a panic or a timeout.
func diesWithUs() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
