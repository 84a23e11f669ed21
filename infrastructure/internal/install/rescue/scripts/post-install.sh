# Runs inside the new system before its first boot. The variables above it are base64.
trap 'rm -f -- "$0"' EXIT
decode() { base64 -d <<<"$1"; }

# installimage copies the rescue system's keys.
if [ -n "$rescue_key" ] && [ -f /root/.ssh/authorized_keys ]; then
  others=$(grep -v -F -- "$(decode "$rescue_key")" /root/.ssh/authorized_keys || true)
  echo "$others" >/root/.ssh/authorized_keys
fi

if [ -n "$user_script" ]; then
  decode "$user_script" >/root/post-install-script
  bash /root/post-install-script </dev/null || die "werft: postInstallScript ended with status $?"
  rm -f /root/post-install-script
fi

if ! command -v cloud-init >/dev/null; then
  if command -v apt-get >/dev/null; then
    apt-get update -q </dev/null
    DEBIAN_FRONTEND=noninteractive apt-get install -q -y cloud-init </dev/null
  else
    dnf install -q -y cloud-init </dev/null
  fi
fi
rm -f /etc/cloud/cloud-init.disabled
cloud-init clean --logs

# installimage has set the network up. The host keys must stay, since they are pinned.
mkdir -p /etc/cloud/cloud.cfg.d
cat >/etc/cloud/cloud.cfg.d/zz-werft.cfg <<'CONFIG'
datasource_list: [NoCloud, None]
network: {config: disabled}
ssh_deletekeys: false
disable_root: false
CONFIG

compgen -G '/etc/ssh/ssh_host_*_key.pub' >/dev/null || ssh-keygen -A
for key in /etc/ssh/ssh_host_*_key.pub; do
  echo "werft: host key $(cut -d' ' -f1,2 "$key")"
done

mkdir -p /var/lib/cloud/seed
umask 077
if [ -n "$authorized_key" ]; then
  mkdir -p /root/.ssh
  printf '\n%s\n' "$(decode "$authorized_key")" >>/root/.ssh/authorized_keys
fi
rm -rf /var/lib/cloud/seed/nocloud /var/lib/cloud/seed/nocloud-net
mkdir /var/lib/cloud/seed/nocloud-net
decode "$user_data" >/var/lib/cloud/seed/nocloud-net/user-data
decode "$meta_data" >/var/lib/cloud/seed/nocloud-net/meta-data
decode "$claim" >/etc/werft-claim
echo "werft: finished $(decode "$claim")"
