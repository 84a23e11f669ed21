# Comes before every job that writes to disks.

# begin_writing is the last check that this is the boot and these are the disks that were inspected.
begin_writing() {
  local facts
  require_rescue "$(cat boot)"
  require_disks targets
  require_disks erased
  while IFS= read -r facts; do
    stage "erasing disks"
    erase "$(column NAME "$facts")"
  done <erased
  echo "writing true" >>report
}
