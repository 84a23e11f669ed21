package sshhost

import (
	"os"
	"syscall"
)

func newNamespaces() *syscall.SysProcAttr {
	uid, gid := guestUser()
	privileged := os.Geteuid() == 0
	return &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings:                []syscall.SysProcIDMap{{HostID: uid, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{HostID: gid, Size: 1}},
		GidMappingsEnableSetgroups: privileged,
		Credential:                 &syscall.Credential{NoSetGroups: !privileged},
	}
}
