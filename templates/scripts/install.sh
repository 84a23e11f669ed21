#!/bin/bash
# Installs containerd, the CNI plugins and Kubernetes. Whatever the image already has is kept.
set -euo pipefail
root=$* # empty on a node; tests pass a scratch directory
# shellcheck source=/dev/null
source <(cat "$root"/etc/werft/{settings,versions}.env)
containerd_config=$root/etc/containerd/config.toml

fail() {
  echo "werft: $*" >&2
  exit 1
}

fetch() {
  curl --fail --silent --show-error --location --connect-timeout 10 --speed-time 30 --retry 5 --retry-connrefused \
    --output "$2" "$1" || fail "cannot download $1"
}

# download URL leaves the file in $work/download if it matches URL.sha256.
download() {
  echo "werft: downloading $1"
  fetch "$1.sha256" "$work/checksum"
  fetch "$1" "$work/download"
  [ "$(sha256sum <"$work/download" | head -c 64)" = "$(head -c 64 "$work/checksum")" ] ||
    fail "$1 does not match its SHA-256 checksum"
}

install_packages() {
  set --
  for pair in containerd:containerd runc:runc curl:curl iptables:iptables nft:nftables; do
    IFS=: read -r program package <<<"$pair"
    command -v "$program" >/dev/null || set -- "$@" "$package"
  done
  [ $# -gt 0 ] || return 0
  # Ubuntu's needrestart must not restart cloud-init, which runs this script.
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
  # On a first boot apt's own timers may hold its locks.
  for _ in $(seq 10); do
    apt-get -q update && apt-get -qy --no-install-recommends install "$@" && return
    sleep 10
  done
  fail "cannot install the packages $*"
}

# install_binary NAME VERSION ARGUMENTS... keeps a binary that prints VERSION when run with ARGUMENTS.
install_binary() {
  local name=$1 version=$2 path=$root/usr/local/bin/$1
  shift 2
  [ -e "$path" ] || [ ! -e "$root/usr/bin/$name" ] || path=$root/usr/bin/$name
  if [ -x "$path" ] && grep -qwF -- "$version" <<<"$("$path" "$@")"; then return; fi
  download "$KUBERNETES_DOWNLOAD_URL/release/$version/bin/linux/$arch/$name"
  install -D -m 0755 "$work/download" "$path"
}

install_kubelet_unit() {
  if systemctl cat kubelet.service &>/dev/null; then return; fi
  install -D -m 0644 /dev/stdin "$root/etc/systemd/system/kubelet.service" <<'EOF'
[Unit]
Description=Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
EOF
}

# A file that selects systemd's cgroups was made for Kubernetes; any other is a package's default, and is set aside.
# containerd 1.6, 1.7 and 2.x all read version 2.
configure_containerd() {
  if grep -qs '^\s*SystemdCgroup\s*=\s*true' "$containerd_config"; then return; fi
  local pause
  pause=$(kubeadm config images list --kubernetes-version "$KUBEADM_VERSION" | grep /pause:)
  install -D -m 0644 --backup --suffix=.orig /dev/stdin "$containerd_config" <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$pause"
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
EOF
  systemctl restart containerd.service
}

install_cni_plugins() {
  local dir
  dir=$(sed -nE "s/^\s*bin_dirs?\s*=\s*\[?\s*[\"']([^\"']+).*/\1/; T; p; q" "$containerd_config")
  [ -n "$dir" ] || dir=/opt/cni/bin
  [ ! -x "$root$dir/ptp" ] || return 0
  download "$CNI_PLUGINS_DOWNLOAD_URL/$CNI_PLUGINS_VERSION/cni-plugins-linux-$arch-$CNI_PLUGINS_VERSION.tgz"
  mkdir -p "$root$dir"
  tar --extract --gzip --no-same-owner --file "$work/download" --directory "$root$dir"
}

case $(uname -m) in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) fail "no Kubernetes binaries are known for the architecture $(uname -m)" ;;
esac
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

install_packages
install_binary kubeadm "$KUBEADM_VERSION" version --output short
install_binary kubelet "$KUBELET_VERSION" --version
install_binary kubectl "$KUBELET_VERSION" version --client
install_kubelet_unit
configure_containerd
install_cni_plugins

install -D -m 0644 /dev/stdin "$root/etc/sysctl.d/90-werft.conf" <<<"net.ipv4.ip_forward = 1"
sysctl --quiet --load="$root/etc/sysctl.d/90-werft.conf"
systemctl daemon-reload
systemctl enable --quiet containerd.service kubelet.service
systemctl start containerd.service
