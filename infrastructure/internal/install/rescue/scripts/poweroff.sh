# Arguments: BOOT_ID. Switches that boot of the rescue system off, and no later one. The delay lets the answer get out first.
require_rescue "$1"
sync
setsid bash -c 'sleep 1; poweroff' </dev/null >/dev/null 2>&1 &
