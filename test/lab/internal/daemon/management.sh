#!/bin/bash
# User data of the management cluster's node. The daemon waits for /etc/werft-lab/status.
set -eu
trap 'echo $? >/etc/werft-lab/status' EXIT
. /etc/werft-lab/settings.env

cat >/etc/containerd/config.toml <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$(kubeadm config images list --kubernetes-version "$KUBERNETES_VERSION" | grep /pause:)"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
EOF

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/management.conflist <<'EOF'
{
  "cniVersion": "1.0.0",
  "name": "management",
  "plugins": [{
    "type": "ptp",
    "ipMasq": true,
    "ipam": {
      "type": "host-local",
      "dataDir": "/run/cni/networks",
      "ranges": [[{"subnet": "172.20.0.0/24"}]],
      "routes": [{"dst": "0.0.0.0/0"}]
    }
  }]
}
EOF

cat >/etc/systemd/system/kubelet.service <<'EOF'
[Unit]
After=containerd.service
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always

[Install]
WantedBy=multi-user.target
EOF

cat >/etc/werft-lab/kubeadm.yaml <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: $ADDRESS
nodeRegistration:
  taints: []
  # This check is about the host's kernel. It fails without /proc/config.gz, and from 1.35 on with cgroup v1.
  ignorePreflightErrors: [SystemVerification]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: management
kubernetesVersion: $KUBERNETES_VERSION
encryptionAlgorithm: ECDSA-P256
networking:
  serviceSubnet: 172.21.0.0/16
apiServer:
  extraArgs:
    - {name: feature-gates, value: MutatingAdmissionPolicy=true}
    - {name: runtime-config, value: admissionregistration.k8s.io/v1beta1=true}
    - {name: enable-admission-plugins, value: "NodeRestriction,OwnerReferencesPermissionEnforcement"}
    # Webhooks are called at their pods, so none is ready before kube-proxy knows of it.
    - {name: enable-aggregator-routing, value: "true"}
# With one node a lease could only be lost.
controllerManager:
  extraArgs: [{name: leader-elect, value: "false"}]
scheduler:
  extraArgs: [{name: leader-elect, value: "false"}]
EOF

echo net.ipv4.ip_forward=1 >/etc/sysctl.d/90-management.conf
sysctl -p /etc/sysctl.d/90-management.conf
systemctl enable kubelet
systemctl restart containerd
kubeadm init --config /etc/werft-lab/kubeadm.yaml --skip-token-print

export KUBECONFIG=/etc/kubernetes/admin.conf
kubectl scale --namespace kube-system deployment/coredns --replicas 1
kubectl create --filename /etc/werft-lab/manifests
kubectl wait --for=condition=Established --timeout=5m customresourcedefinitions --all
