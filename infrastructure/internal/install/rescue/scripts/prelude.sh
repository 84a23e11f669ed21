# Comes before every script. It sets the shell up and declares what several of them need.
set -euo pipefail
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

die() {
  echo "$*" >&2
  exit 1
}

boot_id() { cat /proc/sys/kernel/random/boot_id; }

# The hostname is no proof: installimage changes it, and an installed system may have any.
in_rescue() { [ -e /root/.oldroot/nfs ]; }

# require_rescue BOOT_ID
require_rescue() {
  in_rescue || die "this is not the rescue system"
  [ "$(boot_id)" = "$1" ] || die "the host has rebooted since it was inspected"
}

# disk_facts NAME prints what tells one disk from another.
disk_facts() { lsblk -b -P -d -o NAME,TYPE,SIZE,VENDOR,MODEL,SERIAL,WWN,ROTA "/dev/$1"; }

# volumes NAME prints a disk and everything on it.
volumes() { lsblk -b -P -p -o NAME,TYPE,FSTYPE,PARTTYPE,UUID "/dev/$1"; }

# column KEY LINE prints one value of a line of lsblk -P.
column() { sed -n "s/.* $1=\"\([^\"]*\)\".*/\1/p" <<<" $2"; }

# with_files VOLUME COMMAND mounts a line of volumes, and runs COMMAND with the folder as its argument. It
# fails if either does. Journals are not replayed, which a plain read-only mount would do.
with_files() {
  local type options dir status=1
  type=$(column FSTYPE "$1")
  case $type in
  ext2) options=ro ;;
  ext3 | ext4) options=ro,noload ;;
  xfs) options=ro,norecovery ;;
  btrfs) options=ro,rescue=nologreplay ;;
  *) return 1 ;;
  esac
  dir=$(mktemp -d)
  if mount -t "$type" -o "$options" "$(column NAME "$1")" "$dir" 2>/dev/null; then
    if "$2" "$dir"; then status=0; fi
    umount "$dir"
  fi
  rmdir "$dir" || true
  return "$status"
}

# is_node ROOT says whether the system there has a kubelet's credentials.
is_node() {
  [ -e "$1/etc/kubernetes/kubelet.conf" ] || compgen -G "$1/var/lib/kubelet/pki/*" >/dev/null ||
    compgen -G "$1/var/lib/rancher/*/agent" >/dev/null
}

# stage TEXT reports a job's progress.
stage() { echo "$*" >stage; }

# require_disks FILE checks that each name in FILE still means the disk that it did at the inspection.
require_disks() {
  local facts
  while IFS= read -r facts; do
    [ "$(disk_facts "$(column NAME "$facts")")" = "$facts" ] || die "a disk has changed since it was inspected: $facts"
  done <"$1"
}

# erase NAME makes a disk look empty. It goes from the innermost volume outwards, since each holds the one around it busy.
erase() {
  local volume device
  while IFS= read -r volume; do
    device=$(column NAME "$volume")
    case $(column TYPE "$volume") in
    raid* | linear | md) mdadm --stop "$device" || true ;;
    lvm | crypt) dmsetup remove "$device" || true ;;
    # A partition of a RAID lies on other disks too.
    part) if [[ $device == "/dev/$1"* ]]; then wipefs -a -f "$device" || true; fi ;;
    esac
  done < <(volumes "$1" | tac)
  wipefs -a -f "/dev/$1"
  dd if=/dev/zero of="/dev/$1" bs=512 count=1 conv=notrunc status=none
}
