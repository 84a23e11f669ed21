# shellcheck shell=bash
# What the stand-in tools share. The machine's hardware is described in /.machine:
#
#   disks/N/data       the disk's bytes: boot code at 0, a partition table's
#                      signature at 512, and other data at 4096
#   disks/N/pM         partition M: "FSTYPE PARTTYPE UUID MOUNT", or empty once wiped
#   disks/N/fs/        the files of the partition whose MOUNT is /
#   disks/N/array      the name of the running RAID that partition 1 is a member of
#   disks/N/vg         the volume group on that RAID, or else on partition 1
#   disks/N/{wwn,...}  what lsblk and smartctl report
#   by-name/NAME       a link to disks/N, for this boot
#   dev/               what /dev shows: hard links to data and pM

MACHINE=/.machine
LINUX_PARTITION=0fc63daf-8483-4772-8e79-3d69d8477de4
EFI_PARTITION=c12a7328-f81f-11d2-ba4b-00a0c93ec93b

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# checkpoint NAME ARGUMENT... records a call, and holds or fails it if the test says so.
checkpoint() {
	local line="$*"
	echo "${line//$'\n'/ }" >>$MACHINE/calls
	while [[ -e $MACHINE/held/$1 ]]; do sleep 0.05; done
	[[ ! -e $MACHINE/broken/$1 ]] || { echo "$1: simulated failure" >&2 && return 1; }
}

# partition_name DISK NUMBER puts the kernel's name in REPLY.
partition_name() {
	REPLY=$1$2
	[[ $1 != *[0-9] ]] || REPLY=$1p$2
}

# has_table DIR says whether a disk has a partition table.
has_table() {
	grep -qaF 'EFI PART' "$1/data"
}

# find_device PATH sets NAME and DISK to those of the disk, and PARTITION to the
# partition's file if the path names one.
find_device() {
	local link file
	PARTITION=
	for link in "$MACHINE"/by-name/*; do
		NAME=${link##*/} DISK=$link
		[[ $1 -ef $DISK/data ]] && return
		for file in "$DISK"/p[0-9]; do
			[[ $1 -ef $file ]] && PARTITION=$file && return
		done
	done
	return 1
}

write_at() {
	dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# drop_table removes the table of the disk that find_device found.
drop_table() {
	local file
	head -c 8 /dev/zero | write_at "$DISK/data" 512
	for file in "$DISK"/p[0-9]; do
		partition_name "$NAME" "${file##*/p}"
		rm -f "$MACHINE/dev/$REPLY"
	done
}

drop_contents() {
	drop_table
	rm -rf "$DISK"/{p[0-9],fs,array,vg}
}

# add_partition NUMBER FSTYPE PARTTYPE MOUNT
add_partition() {
	local uuid
	read -r uuid </proc/sys/kernel/random/uuid
	echo "$2 $3 $uuid $4" >"$DISK/p$1"
	partition_name "$NAME" "$1"
	ln -f "$DISK/p$1" "$MACHINE/dev/$REPLY"
}

# lay_out DEVICE... gives each drive a table, an ESP if the machine needs one, and
# a root partition. All hold the same files, as RAID members do. It sets ROOT.
lay_out() {
	local device
	ROOT=
	for device; do
		find_device "$device" && [[ ! $PARTITION ]] || { echo "$device is not a drive" >&2 && return 1; }
		drop_contents
		printf 'EFI PART' | write_at "$DISK/data" 512
		printf 'installed %s' "$EPOCHREALTIME" | write_at "$DISK/data" 4096
		add_partition 1 ext4 $LINUX_PARTITION /
		[[ ! -d /sys/firmware/efi ]] || add_partition 2 vfat $EFI_PARTITION /boot/efi
		if [[ $ROOT ]]; then
			ln -s "..${ROOT#"$MACHINE"/disks}" "$DISK/fs"
		else
			mkdir "$DISK/fs" && ROOT=$(readlink -f "$DISK/fs")
		fi
	done
	echo "$*" >>$MACHINE/installs
}

make_bootable() {
	local device
	mkdir -p "$ROOT/boot/grub"
	for device; do printf GRUB | write_at "$device" 384; done
}
