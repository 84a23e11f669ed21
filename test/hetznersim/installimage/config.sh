# shellcheck shell=bash
# Reads and checks an installimage config. A check that fails sets PROBLEM.

refuse() {
	PROBLEM=$*
	return 1
}

# As in the real installer, values pass through eval.
expand() {
	eval "REPLY=\"$1\"" 2>/dev/null || REPLY=
}

# setting KEY puts the second word of the first line that STARTS WITH the key in
# REPLY. A SWRAIDLEVEL line above SWRAID is therefore taken for it.
setting() {
	local key value
	REPLY=
	while read -r key value _ || [[ $key ]]; do
		if [[ $key == "$1"* ]]; then
			expand "$value"
			return
		fi
	done <"$CONFIG"
}

read_config() {
	local key rest n
	DRIVES=() FORMATTED=() PARTITIONS=() VOLUMES=() SUBVOLUMES=()
	for n in {1..9}; do
		setting "DRIVE$n" && [[ $REPLY ]] || break
		DRIVES+=("$REPLY")
		setting "FORMATDRIVE$n"
		[[ $REPLY != 1 ]] || FORMATTED+=("${DRIVES[-1]}")
	done
	setting SWRAID && SWRAID=${REPLY:-0}
	setting SWRAIDLEVEL && SWRAIDLEVEL=$REPLY
	setting HOSTNAME && NEW_HOSTNAME=$REPLY
	setting BOOTLOADER && BOOTLOADER=${REPLY:-grub}
	setting IMAGE && IMAGE=$REPLY
	while read -r key rest || [[ $key ]]; do
		case $key in
		PART) expand "$rest" && PARTITIONS+=("$REPLY") ;;
		LV) expand "$rest" && VOLUMES+=("$REPLY") ;;
		SUBVOL) expand "$rest" && SUBVOLUMES+=("$REPLY") ;;
		esac
	done <"$CONFIG"
	MEMBERS=("${DRIVES[@]:0:1}")
	[[ $SWRAID != 1 ]] || MEMBERS=("${DRIVES[@]}")
}

check_drives() {
	local drive facts seen=' ' bytes
	((${#DRIVES[@]})) || refuse "No drive is set as DRIVE1" || return
	CAPACITY=
	for drive in "${DRIVES[@]}"; do
		facts=$(lsblk -b -P -d -o TYPE,SIZE "$drive" 2>/dev/null)
		[[ $drive == /dev/* && $facts =~ ^TYPE=\"disk\"\ SIZE=\"([0-9]+)\" ]] || refuse "$drive is not a drive" || return
		bytes=${BASH_REMATCH[1]}
		[[ $seen != *" $drive "* ]] || refuse "$drive is listed twice" || return
		seen+="$drive "
		if [[ " ${MEMBERS[*]} " == *" $drive "* ]] && ((${CAPACITY:-bytes} >= bytes >> 20)); then
			CAPACITY=$((bytes >> 20))
		fi
	done
}

check_raid() {
	local -A fewest=([0]=2 [1]=2 [5]=3 [6]=4 [10]=2)
	local n=${#MEMBERS[@]}
	[[ $SWRAID == [01] ]] || refuse "SWRAID must be 0 or 1" || return
	[[ $SWRAID == 1 ]] || return 0
	[[ $SWRAIDLEVEL =~ ^(0|1|5|6|10)$ ]] || refuse "SWRAIDLEVEL must be 0, 1, 5, 6 or 10" || return
	((n >= fewest[$SWRAIDLEVEL])) || refuse "RAID level $SWRAIDLEVEL needs ${fewest[$SWRAIDLEVEL]} drives" || return
	case $SWRAIDLEVEL in
	0) CAPACITY=$((CAPACITY * n)) ;;
	5) CAPACITY=$((CAPACITY * (n - 1))) ;;
	6) CAPACITY=$((CAPACITY * (n - 2))) ;;
	10) CAPACITY=$((CAPACITY * n / 2)) ;;
	esac
}

# mebibytes SIZE puts a size in REPLY, with 0 for "all".
mebibytes() {
	local -A unit=([M]=1 [G]=1024 [T]=1048576)
	REPLY=0
	[[ $1 != all ]] || return 0
	[[ ${1^^} =~ ^([1-9][0-9]*)([MGT]?)(I?B)?$ ]] || refuse "$1 is not a size" || return
	REPLY=$((BASH_REMATCH[1] * unit[${BASH_REMATCH[2]:-M}]))
}

# add_mount MOUNT FS checks one file system and records where it goes.
add_mount() {
	[[ $2 =~ ^(ext[234]|xfs|btrfs|swap|esp)$ ]] || refuse "$2 is not a supported file system" || return
	if [[ $1 == swap || $2 == swap ]]; then
		[[ $1 == "$2" ]] || refuse "Swap needs swap as its mount point and its file system"
		return
	fi
	[[ $1 == /* ]] || refuse "$1 is not a mount point" || return
	[[ ! ${MOUNTS[$1]} ]] || refuse "The mount point $1 is used twice" || return
	MOUNTS[$1]=$2
}

check_partitions() {
	local line mount fs size extra used=0 rest_taken=
	((${#PARTITIONS[@]})) || refuse "There is no PART line" || return
	for line in "${PARTITIONS[@]}"; do
		read -r mount fs size extra <<<"$line"
		[[ $size && ($extra == crypt || ! $extra) ]] || refuse "Cannot read PART $line" || return
		[[ ! $rest_taken ]] || refuse "Only the last partition can have the size all" || return
		mebibytes "$size" || return
		used=$((used + REPLY))
		[[ $size != all ]] || rest_taken=yes
		case $mount in
		lvm) GROUP_SIZES[$fs]=$((REPLY ? REPLY : CAPACITY - used)) ;;
		btrfs.*)
			[[ $fs == btrfs ]] || refuse "$mount must have the file system btrfs" || return
			BTRFS[$mount]=yes
			;;
		*) add_mount "$mount" "$fs" || return ;;
		esac
		if [[ $fs == esp ]]; then
			[[ $mount == /boot/efi ]] && ((REPLY >= 256)) || refuse "The ESP must be at /boot/efi and have at least 256M" || return
		fi
	done
	((used <= CAPACITY)) || refuse "The partitions need $used MiB, but there are $CAPACITY"
}

check_boot() {
	[[ $BOOTLOADER == grub ]] || refuse "BOOTLOADER must be grub" || return
	if [[ $SWRAID == 1 && $SWRAIDLEVEL != 1 && ! ${MOUNTS[/boot]} ]]; then
		refuse "RAID level $SWRAIDLEVEL needs a /boot partition" || return
	fi
	if [[ -d /sys/firmware/efi ]]; then
		[[ ${MOUNTS[/boot/efi]} == esp ]] || refuse "ESP missing or multiple ESP found"
	elif [[ ${MOUNTS[/boot/efi]} == esp ]]; then
		say "WARNING: an ESP is of no use on a machine that boots by BIOS"
	fi
}

check_volumes() {
	local line group name mount fs size
	local -A full=()
	for line in "${VOLUMES[@]}"; do
		read -r group name mount fs size <<<"$line"
		[[ $size && ${GROUP_SIZES[$group]} ]] || refuse "LV $line is incomplete, or has no PART lvm line" || return
		[[ ! ${full[$group]} ]] || refuse "Only the last volume of $group can have the size all" || return
		add_mount "$mount" "$fs" && mebibytes "$size" || return
		[[ $size != all ]] || full[$group]=yes
		GROUP_SIZES[$group]=$((${GROUP_SIZES[$group]} - REPLY))
		((${GROUP_SIZES[$group]} >= 0)) || refuse "The volume $name does not fit into $group" || return
	done
	for line in "${SUBVOLUMES[@]}"; do
		read -r group name mount <<<"$line"
		[[ $mount && ${BTRFS[$group]} ]] || refuse "SUBVOL $line is incomplete, or has no PART line" || return
		add_mount "$mount" btrfs || return
	done
	[[ ${MOUNTS[/]} ]] || refuse "Nothing is mounted at /"
}

check_image() {
	local name=${IMAGE##*/} architecture=amd64 candidate
	case $name in
	*.tar) COMPRESSION=--no-auto-compress ;;
	*.tar.gz | *.tgz) COMPRESSION=--gzip ;;
	*.tar.bz2 | *.tar.bz | *.tbz) COMPRESSION=--bzip2 ;;
	*.tar.xz | *.txz) COMPRESSION=--xz ;;
	*.tar.zst) COMPRESSION=--zstd ;;
	*) refuse "IMAGE must name a tar archive" || return ;;
	esac
	[[ $IMAGE =~ ^(https?|ftp):// || -f $IMAGE ]] || refuse "The image $IMAGE does not exist" || return
	[[ $(uname -m) != aarch64 ]] || architecture=arm64
	[[ $name == *-$architecture-* ]] || refuse "The name of the image does not have -$architecture-" || return
	DISTRIBUTION=debian
	for candidate in suse centos ubuntu arch rocky alma rhel; do
		if [[ ${name,,} == *$candidate* ]]; then
			DISTRIBUTION=$candidate
			break
		fi
	done
}

check_config() {
	declare -gA MOUNTS=() GROUP_SIZES=() BTRFS=()
	[[ $NEW_HOSTNAME ]] || refuse "HOSTNAME is not set" || return
	check_image && check_drives && check_raid && check_partitions && check_boot && check_volumes
}
