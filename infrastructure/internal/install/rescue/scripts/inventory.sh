# Describes the hardware. It reads no disk.
echo "architecture $(uname -m)"
echo "threads $(nproc)"
{ lscpu || true; } | sed -n 's/^Model name: */cpu /p'
sed -n 's/^MemTotal: *\([0-9]*\).*/memory \1/p' /proc/meminfo
if [ -d /sys/firmware/efi ]; then echo "uefi true"; fi
ip -o addr show | while read -r _ name _ address _; do
  [ "$name" != lo ] || continue
  mac=$(cat "/sys/class/net/$name/address" 2>/dev/null) || mac=-
  speed=$(cat "/sys/class/net/$name/speed" 2>/dev/null) || speed=0
  echo "nic $name $mac $speed $address"
done
lsblk -b -P -d -o NAME,TYPE,SIZE,VENDOR,MODEL,SERIAL,WWN,ROTA | sed 's/^/disk /'
