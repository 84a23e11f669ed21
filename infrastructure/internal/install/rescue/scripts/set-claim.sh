# Arguments: CLAIM. Writes the claim's ID into a system that lacks one. Some images have a read-only /etc.
if in_rescue; then die "this is the rescue system"; fi
[ -e /etc/werft-claim ] || printf %s "$1" >/etc/werft-claim || true
