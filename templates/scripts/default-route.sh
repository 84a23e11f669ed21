#!/bin/bash
# Hetzner gives a server without a public address no default route. This one leads to the network's gateway, which
# follows the network's own route for 0.0.0.0/0 to the NAT gateway.
set -euo pipefail
root=$* # empty on a node; tests pass a scratch directory
# shellcheck source=/dev/null
. "$root/etc/werft/settings.env"

for _ in $(seq 300); do
  read -r _ _ gateway _ device _ <<<"$(ip -4 route show exact "$NETWORK_CIDR")"
  if [ -n "$device" ]; then
    exec ip -4 route replace default via "$gateway" dev "$device"
  fi
  sleep 1
done
echo "werft: no route to $NETWORK_CIDR appeared; is the server attached to a network with that range?" >&2
exit 1
