# Says which system answers.
echo "hostname $(hostname 2>/dev/null || cat /proc/sys/kernel/hostname)"
echo "boot $(boot_id)"
if in_rescue; then echo "rescue true"; fi
if [ -e /root/werft ]; then echo "used true"; fi
if [ -f /etc/werft-claim ]; then echo "claim $(cat /etc/werft-claim)"; fi
{ ip -o addr show || true; } | while read -r _ _ _ address _; do echo "address ${address%/*}"; done
