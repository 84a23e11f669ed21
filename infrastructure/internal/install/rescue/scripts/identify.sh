# Says which system answers.
echo "hostname $(hostname 2>/dev/null || cat /proc/sys/kernel/hostname)"
echo "boot $(boot_id)"
if in_rescue; then echo "rescue true"; fi
if [ -e /root/werft ]; then echo "used true"; fi
if [ -f /etc/werft-claim ]; then echo "claim $(cat /etc/werft-claim)"; fi
if is_node ""; then echo "node true"; fi
# State 0A is LISTEN. Port 53 is the local resolver's.
{ cat /proc/net/tcp /proc/net/tcp6 2>/dev/null || true; } | while read -r _ address _ state _; do
  if [ "$state" = 0A ] && [[ $address != *:0016 && $address != *:0035 ]]; then echo "serving true" && break; fi
done || true
{ ip -o addr show || true; } | while read -r _ _ _ address _; do echo "address ${address%/*}"; done
