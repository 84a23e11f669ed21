# Arguments: BOOT_ID. Ends that boot and no later one. The delay lets the answer get out first.
[ "$(boot_id)" = "$1" ] || exit 0
setsid bash -c 'sleep 1; reboot' </dev/null >/dev/null 2>&1 &
