#cloud-config
# Runs kubeadm's checks, and then a kubelet without a cluster. Its one pod reports in /srv/report.
write_files:
  - path: /etc/containerd/config.toml
    content: |
      version = 2
      [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "${PAUSE_IMAGE}"
      [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = {SystemdCgroup = true}
  - path: /etc/cni/net.d/pods.conflist
    content: |
      {"cniVersion": "1.0.0", "name": "pods", "plugins": [{
        "type": "ptp", "ipMasq": true,
        "ipam": {"type": "host-local", "ranges": [[{"subnet": "172.20.0.0/24"}]], "routes": [{"dst": "0.0.0.0/0"}]}
      }]}
  - path: /run/kubeadm/kubeadm.yaml
    content: |
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: InitConfiguration
      nodeRegistration: {imagePullPolicy: Never, ignorePreflightErrors: [NumCPU]}
      ---
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: ClusterConfiguration
      kubernetesVersion: ${KUBERNETES_VERSION}
  - path: /etc/systemd/system/kubelet.service
    content: |
      [Service]
      ExecStart=kubelet --config=/var/lib/kubelet/config.yaml
  - path: /var/lib/kubelet/config.yaml
    content: |
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      cgroupDriver: systemd
      staticPodPath: /etc/kubernetes/manifests
      enableServer: false
      authentication: {webhook: {enabled: false}}
      authorization: {mode: AlwaysAllow}
  - path: /etc/kubernetes/manifests/report.yaml
    content: |
      apiVersion: v1
      kind: Pod
      metadata: {name: report}
      spec:
        volumes: [{name: srv, hostPath: {path: /srv}}]
        containers:
          - name: report
            image: ${BUSYBOX_IMAGE}
            resources: {limits: {cpu: 500m, memory: 64Mi}}
            volumeMounts: [{name: srv, mountPath: /srv}]
            command:
              - sh
              - -ec
              - |
                { cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max; wget -qO- ${WHOAMI_URL}; } >/srv/partial
                mv /srv/partial /srv/report
                exec sleep 2147483647
runcmd:
  - |
    sysctl net.ipv4.ip_forward=1 && systemctl restart containerd &&
      kubeadm init phase preflight --config /run/kubeadm/kubeadm.yaml && systemctl start kubelet ||
      echo "the user data has failed" >/srv/report
