# Arguments: BOOT_ID, then for each disk health:NAME, system:NAME or volumes:NAME. Nothing is written.
require_rescue "$1"
shift

check_health() {
  local status=0
  command -v smartctl >/dev/null || return 0
  timeout 30 smartctl -H "/dev/$1" >/dev/null 2>&1 || status=$?
  # Bit 3 is the disk's own verdict. The other bits, and 124 and above, say that it gave none.
  if ((status < 124 && status & 8)); then echo "failing $1"; fi
}

holds_system() {
  local sign
  for sign in etc/os-release boot/grub boot/grub2 grub grub2 @/etc/os-release; do
    if [ -e "$1/$sign" ] || [ -L "$1/$sign" ]; then return 0; fi
  done
  return 1
}

find_system() {
  local volume
  if [ "$(head -c 512 "/dev/$1" | grep -a -c GRUB)" != 0 ]; then echo "system $1 a boot loader"; fi
  while IFS= read -r volume; do
    if [ "$(column PARTTYPE "$volume")" = c12a7328-f81f-11d2-ba4b-00a0c93ec93b ]; then
      echo "system $1 an EFI system partition"
    elif with_files "$volume" holds_system; then
      echo "system $1 an operating system"
    fi
  done < <(volumes "$1")
}

for request; do
  name=${request#*:}
  case $request in
  health:*) check_health "$name" ;;
  system:*) find_system "$name" ;;
  volumes:*) volumes "$name" | sed "s/^/volume $name /" ;;
  esac
done
