# A job that erases disks, content and all. Spinning disks cannot discard, and take hours to overwrite.
begin_writing
[ -e thorough ] || exit 0
stage "overwriting disks"
writers=()
while IFS= read -r facts; do
  device=/dev/$(column NAME "$facts")
  { blkdiscard -f "$device" || shred -n 0 -z "$device"; } &
  writers+=($!)
done <erased
for writer in "${writers[@]}"; do
  wait "$writer" || die "a disk could not be overwritten"
done
