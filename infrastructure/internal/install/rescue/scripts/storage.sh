# Arguments: BOOT_ID, then the names of disks. Lists what lies on each, and LVM's physical volumes. Nothing is written.
require_rescue "$1"
shift
for name; do
  volumes "$name" | sed "s/^/volume $name /"
done
pvs --readonly --noheadings -o pv_name,vg_uuid | sed 's/^ */pv /'
