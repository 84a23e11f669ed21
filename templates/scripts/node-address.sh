#!/bin/bash
# Puts this node's address in NETWORK_CIDR into kubeadm's configuration, for etcd, the API server and the kubelet.
set -euo pipefail
root=$* # empty on a node; tests pass a scratch directory
# shellcheck source=/dev/null
. "$root/etc/werft/settings.env"

# Hetzner may attach the private interface after boot, and its name depends on the server type.
for _ in $(seq 300); do
  address=$(ip -4 -oneline address show scope global to "$NETWORK_CIDR" | awk -F '[ /]+' 'NR == 1 { print $4 }')
  if [ -n "$address" ]; then
    sed -i "s/WERFT_NODE_ADDRESS/$address/g" "$root"/run/kubeadm/*.yaml
    exit 0
  fi
  sleep 1
done
echo "werft: no interface got an address in $NETWORK_CIDR; is the server attached to a network with that range?" >&2
exit 1
