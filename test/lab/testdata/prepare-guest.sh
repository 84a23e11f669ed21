#!/bin/sh
# Gives a guest an ordinary user who may use sudo, with a checkout in which all is built.
# Usage: prepare-guest.sh CHECKOUT_DISK DEBIAN_DISK DEBIAN_FOLDER
set -eu
useradd --create-home --shell /bin/bash dev
echo 'dev ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev

udevadm wait --timeout=300 "$1" "$2"
mount --mkdir "$1" /home/dev/werft
chown -R dev: /home/dev/werft
mount --mkdir --read-only "$2" "$3"

# The host has done Go's work.
ln -s /bin/true /usr/local/bin/go
