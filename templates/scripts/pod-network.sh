#!/bin/bash
# Connects pods without an add-on: each node serves its own pod CIDR, and the Hetzner network routes between nodes.
set -euo pipefail
root=$* # empty on a node; tests pass a scratch directory
# shellcheck source=/dev/null
. "$root/etc/werft/settings.env"
config=$root/etc/containerd/config.toml

# containerd fills in the node's pod CIDR. The braces are joined here, where cloud-init's jinja cannot see them.
# 1450 is the MTU of a Hetzner network. Leases are kept in /run, because no pod outlives a reboot.
brace='{'
cat >"$root/etc/werft/cni.template" <<EOF
{
  "cniVersion": "1.0.0",
  "name": "werft",
  "plugins": [
    {
      "type": "ptp",
      "mtu": 1450,
      "ipam": {
        "type": "host-local",
        "dataDir": "/run/cni/networks",
        "ranges": [[{"subnet": "$brace{.PodCIDR}}"}]],
        "routes": [{"dst": "0.0.0.0/0"}]
      }
    },
    {"type": "portmap", "capabilities": {"portMappings": true} }
  ]
}
EOF

# An imported file would replace all of the image's CRI settings in containerd 1.x, so this one is edited in.
cni_table='^\s*\[plugins\..*\.cni\]'
if ! grep -q "$cni_table" "$config"; then
  plugin=io.containerd.grpc.v1.cri
  if grep -q '^version\s*=\s*[3-9]' "$config"; then plugin=io.containerd.cri.v1.runtime; fi
  printf '\n[plugins."%s".cni]\n' "$plugin" >>"$config"
fi
sed -i -e '/^\s*conf_template\s*=/d' -e "/$cni_table/a conf_template = \"/etc/werft/cni.template\"" "$config"

# Inside the network a pod keeps its address. The first two lines make loading the file twice harmless.
cat >"$root/etc/werft/masquerade.nft" <<EOF
add table ip werft
delete table ip werft
table ip werft {
  chain masquerade-pods {
    type nat hook postrouting priority srcnat + 10
    ip saddr $POD_CIDR ip daddr != $NETWORK_CIDR masquerade
  }
}
EOF
install -D -m 0644 /dev/stdin "$root/etc/systemd/system/werft-masquerade.service" <<'EOF'
[Unit]
Description=Masquerade pod traffic that leaves the Hetzner network
After=nftables.service
PartOf=nftables.service
Before=kubelet.service

[Service]
Type=oneshot
RemainAfterExit=true
ExecStart=nft --file /etc/werft/masquerade.nft

[Install]
WantedBy=multi-user.target
EOF

systemctl daemon-reload
systemctl enable --quiet --now werft-masquerade.service
systemctl restart containerd.service
