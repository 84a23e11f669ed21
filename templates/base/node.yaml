[[- /* What kubeadm and cloud-init do on a node, for all flavors and the ClusterClass. */ -]]

[[- define "controlPlane" -]]
rollout:
  before:
    # kubeadm's certificates last a year, and only a new machine gets new ones.
    certificatesExpiryDays: 30
kubeadmConfigSpec:
  clusterConfiguration:
    apiServer:
      extraArgs:
        - name: kubelet-certificate-authority
          value: /etc/kubernetes/pki/ca.crt
        # Keeps serving, with /readyz failing, until the load balancer has noticed.
        - name: shutdown-delay-duration
          value: 15s
    [[- if .Mesh ]]
    # clusterset.local needs CoreDNS 1.12.2 or later, and kubeadm 1.34 ships 1.12.1.
    dns:
      imageTag: "[[ var "COREDNS_IMAGE_TAG" ]]"
    [[- end ]]
  initConfiguration:
    localAPIEndpoint:
      advertiseAddress: WERFT_NODE_ADDRESS
    [[- include "registration" . | nindent 4 ]]
  joinConfiguration:
    controlPlane:
      localAPIEndpoint:
        advertiseAddress: WERFT_NODE_ADDRESS
    [[- include "registration" . | nindent 4 ]]
  [[- include "setup" . | nindent 2 ]]
[[- end ]]

[[- define "workerConfig" -]]
joinConfiguration:
  [[- include "registration" . | nindent 2 ]]
[[ include "setup" . ]]
[[- end ]]

[[- define "registration" -]]
nodeRegistration:
  kubeletExtraArgs:
    - name: cloud-provider
      value: external
    - name: node-ip
      value: WERFT_NODE_ADDRESS
patches:
  directory: /etc/werft/patches
[[- end ]]

[[- define "settings" -]]
NETWORK_CIDR='[[ if .BareMetal ]]0.0.0.0/0[[ else ]][[ var "HCLOUD_NETWORK_CIDR" ]][[ end ]]'
POD_CIDR='[[ var "POD_CIDR" ]]'
KUBERNETES_DOWNLOAD_URL='[[ var "KUBERNETES_DOWNLOAD_URL" ]]'
CNI_PLUGINS_DOWNLOAD_URL='[[ var "CNI_PLUGINS_DOWNLOAD_URL" ]]'
CNI_PLUGINS_VERSION='[[ var "CNI_PLUGINS_VERSION" ]]'
[[- end ]]

[[- define "setup" -]]
# Without "|| exit", cloud-init would go on to kubeadm after a failure.
preKubeadmCommands:
  [[- if .Private ]]
  - systemctl enable --now werft-default-route.service werft-default-route.timer || exit
  - systemctl try-restart systemd-resolved.service || true
  [[- end ]]
  [[- if .OwnCNI ]]
  - modprobe br_netfilter || exit
  [[- end ]]
  - /etc/werft/node-address.sh || exit
  - /etc/werft/install.sh || exit
  [[- if not .OwnCNI ]]
  - /etc/werft/pod-network.sh || exit
  [[- end ]]
files:
  [[- if not .Class ]]
  - path: /etc/werft/settings.env
    content: |
      [[- include "settings" . | nindent 6 ]]
  [[- end ]]
  # Filled in for each Machine, so an upgrade changes only "version". kubeadm has to match the control plane.
  - path: /etc/werft/versions.env
    contentFormat: Template
    content: |
      KUBEADM_VERSION='{{ .controlPlane.version }}'
      KUBELET_VERSION='{{ if .machine }}{{ .machine.version }}{{ else }}{{ .controlPlane.version }}{{ end }}'
  # The kubelet asks for a serving certificate, and the provider approves the request.
  - path: /etc/werft/patches/kubeletconfiguration.yaml
    content: |
      serverTLSBootstrap: true
  [[- if .OwnCNI ]]
  - path: /etc/modules-load.d/werft.conf
    content: |
      br_netfilter
  [[- end ]]
  [[- if .Private ]]
  [[- include "privateFiles" . | nindent 2 ]]
  [[- end ]]
  [[- include "script" "node-address.sh" | nindent 2 ]]
  [[- include "script" "install.sh" | nindent 2 ]]
  [[- if not .OwnCNI ]]
  [[- include "script" "pod-network.sh" | nindent 2 ]]
  [[- end ]]
[[- end ]]

[[- define "privateFiles" -]]
- path: /etc/systemd/resolved.conf.d/werft.conf
  content: |
    [Resolve]
    DNS=[[ var "DNS_SERVERS" ]]
- path: /etc/systemd/system/werft-default-route.service
  content: |
    [Unit]
    Description=Default route through the Hetzner network
    After=network.target
    Before=kubelet.service

    [Service]
    Type=oneshot
    ExecStart=/etc/werft/default-route.sh

    [Install]
    WantedBy=multi-user.target
# The route goes whenever the interface is configured anew, as after an update of the system.
- path: /etc/systemd/system/werft-default-route.timer
  content: |
    [Timer]
    OnUnitInactiveSec=1min

    [Install]
    WantedBy=timers.target
[[ include "script" "default-route.sh" ]]
[[- end ]]

[[- /* Takes the name of a file in scripts/. */ -]]
[[- define "script" -]]
- path: /etc/werft/[[ . ]]
  permissions: "0755"
  content: |
    [[- script . | nindent 4 ]]
[[- end ]]
