# shellcheck shell=bash
# Every stand-in tool starts by sourcing this.
. /usr/local/lib/machine.sh
checkpoint "${0##*/}" "$@" || exit 1
