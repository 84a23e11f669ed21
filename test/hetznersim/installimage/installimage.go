// Package installimage is a stand-in for Hetzner's installer. It checks a config
// as the real one does and has its traps, but leaves disks and the root file
// system to a backend, so that it runs on a test host and on a lab node alike.
//
// The backend is a bash file named backend.sh in the script's folder. It defines:
//
//	erase_drives DEVICE...   wipe drives
//	create_root DEVICE...    lay out drives, and set ROOT to the new, empty root
//	remove_volume_groups     destroy LVM on every drive, named in the config or not
//	extract_image FILE FLAG  unpack into $ROOT; FLAG is tar's for the compression
//	configure_network        write static networking into $ROOT
//	run_in_root COMMAND...   run a command inside $ROOT
//	finish_root              make the system bootable
//
// A function that fails is a failed step. create_root finds the layout in the
// array PARTITIONS, as "mount fs size". The script also needs lsblk, hostname,
// uname and curl, and ssh-keygen inside the new root.
package installimage

import "embed"

// Paths on a rescue system.
const (
	// Dir holds Files and the backend. It is not on the PATH.
	Dir = "/root/.oldroot/nfs/install"
	// ImageDir holds the stock images.
	ImageDir = "/root/.oldroot/nfs/images"
)

// Files are installimage, which must be made executable, and what it sources.
//
//go:embed installimage config.sh
var Files embed.FS
