# shellcheck shell=bash
# installimage's backend in the lab: the simulator's disks, with a whole system unpacked on them.
. /usr/local/lib/backend.sh

extract_image() {
	tar --extract "$2" --preserve-permissions --numeric-owner --file "$1" --directory "$ROOT"
}

# The lab's daemon sets a node's addresses.
configure_network() { :; }

run_in_root() {
	# shellcheck disable=SC2016
	unshare --mount bash -ec 'for dir in dev proc sys; do /usr/bin/mount --rbind "/$dir" "$1/$dir"; done; exec chroot "$@"' - "$ROOT" "$@"
}
