# Arguments: BOOT_ID NAME. Says what is on a disk, and whose system that is. Nothing is written.
require_rescue "$1"

# show KEYWORD FILE prints a file's first line. A link could lead to the rescue system's own file.
show() {
  if [ -f "$2" ] && [ ! -L "$2" ]; then echo "$1 $(head -c 4096 "$2" | head -n 1)"; fi
}

describe_system() {
  local root key
  for root in "$1" "$1/@"; do
    show hostname "$root/etc/hostname"
    show claim "$root/etc/werft-claim"
    for key in "$root"/etc/ssh/ssh_host_*_key.pub; do show hostkey "$key"; done
    if is_node "$root"; then echo "node true"; fi
  done
}

if [ "$(head -c 512 "/dev/$2" | grep -a -c GRUB)" != 0 ]; then echo "grub true"; fi
# A failure of lsblk must not pass for an empty disk.
found=$(volumes "$2")
while IFS= read -r volume; do
  echo "volume $volume"
  with_files "$volume" describe_system || true
done <<<"$found"
