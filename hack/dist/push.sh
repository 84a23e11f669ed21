#!/bin/sh
# Pushes this release's images to your registry, and points clusterctl.yaml at them:
#
#   ./push registry.example.com/team
set -eu
dir=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
platform=$(uname -sm | sed 's/Linux /linux-/; s/Darwin /darwin-/; s/x86_64/amd64/; s/aarch64/arm64/')
if [ ! -x "$dir/bin/push-$platform" ]; then
	echo "push: this release has no program for $platform: run it on a machine that $dir/bin has one for" >&2
	exit 1
fi
exec "$dir/bin/push-$platform" -dir "$dir" "$@"
