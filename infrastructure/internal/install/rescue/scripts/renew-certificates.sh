# A job that renews a control plane's certificates, and restarts its static pods one by one. It ends their processes,
# which the kubelet starts again. Unlike moving the manifests away, that leaves nothing to undo if the job dies.
if in_rescue; then die "this is the rescue system"; fi
exec 8>../renew-certificates.lock
flock 8
manifests=/etc/kubernetes/manifests

# pid_of COMPONENT prints the process of a static pod. Other pods may run the same program, in a network of their own.
pid_of() {
  local dir args
  for dir in /proc/[0-9]*; do
    { mapfile -d '' -t args <"$dir/cmdline"; } 2>/dev/null || continue
    [ "${#args[@]}" -gt 0 ] || continue
    if [[ ${args[0]##*/} = "$1" && ${args[*]} = */etc/kubernetes/* && $dir/ns/net -ef /proc/self/ns/net ]]; then
      echo "${dir#/proc/}"
      return
    fi
  done
}

# await SECONDS COMMAND... fails unless the command succeeds in that time.
await() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    [ "$SECONDS" -lt "$deadline" ] || return 1
    sleep 1
  done
}

has_ended() { [ "$(pid_of "$1")" != "$2" ]; }

runs() { [ -n "$(pid_of "$1")" ]; }

api_server_flag() { sed -n "s/^ *- --$1=//p" "$manifests/kube-apiserver.yaml" | tail -n 1; }

# This is the probe that kubeadm gives the pod. It covers etcd too.
api_server_is_ready() {
  local address port
  address=$(api_server_flag bind-address) port=$(api_server_flag secure-port)
  case $address in
  '' | 0.0.0.0 | ::) address=127.0.0.1 ;;
  *:*) address="[$address]" ;;
  esac
  no_proxy='*' curl -f -s -k -g --max-time 5 -o /dev/null "https://$address:${port:-6443}/readyz"
}

restart() {
  local pid
  stage "restarting $1"
  pid=$(pid_of "$1")
  if [ -n "$pid" ]; then
    kill -TERM "$pid" || true
    await 120 has_ended "$1" "$pid" || kill -KILL "$pid" || true
    await 10 has_ended "$1" "$pid" || die "$1 does not end"
  fi
  # The kubelet waits up to five minutes before it starts a container that has failed before.
  await 330 runs "$1" || die "$1 has not started again"
}

stage "running kubeadm"
timeout --foreground 180 kubeadm certs renew all | tee renewed
# kubeadm succeeds although it has skipped the certificates of a CA whose key it lacks.
if grep -F "can't be renewed" renewed >&2; then exit 1; fi
sync

for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
  [ -f "$manifests/$component.yaml" ] || continue
  restart "$component"
  if [ "$component" != etcd ]; then await 300 api_server_is_ready || die "the API server is not ready"; fi
done
