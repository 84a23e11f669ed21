# shellcheck shell=bash
# installimage's backend on a test host.
. /usr/local/lib/machine.sh
checkpoint installimage "$@" || exit 1

erase_drives() {
	local device
	for device; do
		find_device "$device" && drop_contents && head -c 512 /dev/zero | write_at "$device" 0 || return
	done
}

create_root() {
	lay_out "$@"
}

remove_volume_groups() {
	local group
	for group in "$MACHINE"/disks/*/vg; do
		[[ -f $group ]] || continue
		rm "$group"
		[[ -f ${group%/*}/array ]] || : >"${group%/*}/p1"
	done
}

extract_image() {
	local flag=$2
	checkpoint extract-image "$1" || return
	# The stock images are plain archives, so that zstd need not be installed.
	[[ $(readlink -f "$1") != /root/.oldroot/nfs/images/* ]] || flag=--no-auto-compress
	tar --extract "$flag" --no-same-owner --file "$1" --directory "$ROOT"
}

configure_network() {
	mkdir -p "$ROOT/etc/netplan" && cp $MACHINE/addresses "$ROOT/etc/netplan/addresses"
}

run_in_root() {
	# shellcheck disable=SC2016
	unshare --mount bash -c '/usr/local/lib/furnish "$1" /.machine /usr/local && exec chroot "$@"' - "$ROOT" "$@"
}

finish_root() {
	make_bootable "${MEMBERS[@]}"
}
