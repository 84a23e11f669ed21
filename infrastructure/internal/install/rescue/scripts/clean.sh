# A job that takes an installed system out of its cluster. The commands may fail on a half-built node; the
# removals may not.
if in_rescue; then die "this is the rescue system"; fi
stage "stopping Kubernetes"
timeout --foreground 30 systemctl stop cloud-final || true
timeout --foreground 30 systemctl disable --now kubelet || true
timeout --foreground 60 kubeadm reset --force || true

stage "removing credentials and etcd data"
# Folders are emptied, not removed, since any of them may be a mount point.
for dir in /etc/kubernetes /var/lib/etcd /var/lib/kubelet/pki /run/kubeadm /var/lib/cloud/seed /var/lib/cloud/instances; do
  if [ -d "$dir" ]; then find "$dir/" -xdev -mindepth 1 -delete; fi
done
rm -f /run/cloud-init/instance-data-sensitive.json /run/cloud-init/combined-cloud-config.json /root/.kube/config /etc/werft-claim
sync
