[[- /* The kubeadm specs that all flavors and the ClusterClass share. werft-hetzner's node set-up adds the rest. */ -]]

[[- /* Cluster API refuses an update that removes all of initConfiguration or joinConfiguration, so both stay. */ -]]
[[- define "controlPlane" -]]
rollout:
  before:
    [[- if .BareMetalControlPlane ]]
    # The provider renews a host's certificates in place, months earlier. This replaces a host where it cannot.
    [[- else ]]
    # kubeadm's certificates last a year, and only a new machine gets new ones.
    [[- end ]]
    certificatesExpiryDays: 30
  [[- if .BareMetalControlPlane ]]
  strategy:
    type: RollingUpdate
    rollingUpdate:
      # 0 for three or more hosts, so that a rollout needs no spare. For a single host, Cluster API demands 1.
      maxSurge: 0${CONTROL_PLANE_MACHINE_COUNT#[3579]}
  [[- end ]]
kubeadmConfigSpec:
  clusterConfiguration:
    apiServer:
      extraArgs:
        - name: kubelet-certificate-authority
          value: /etc/kubernetes/pki/ca.crt
        # Keeps serving, with /readyz failing, until the load balancer has noticed.
        - name: shutdown-delay-duration
          value: 15s
    [[- if .SpareRoutes ]]
    controllerManager:
      # With podRoutes, the provider gives each Node a pod CIDR whose route has come with the network.
      extraArgs: [{name: allocate-node-cidrs, value: "false"}]
    [[- end ]]
    [[- if .Mesh ]]
    # clusterset.local needs CoreDNS 1.12.2 or later, and kubeadm 1.34 ships 1.12.1.
    dns:
      imageTag: "[[ var "COREDNS_IMAGE_TAG" ]]"
    [[- end ]]
  initConfiguration:
    [[- include "registration" . | nindent 4 ]]
  joinConfiguration:
    [[- include "registration" . | nindent 4 ]]
[[- end ]]

[[- define "joinsAtAnOlderVersion" -]]
annotations:
  # Nodes join with the control plane's kubeadm, so a pool can still grow and heal before its own upgrade.
  machineset.cluster.x-k8s.io/skip-preflight-checks: KubeadmVersionSkew
[[- end ]]

[[- define "workerConfig" -]]
joinConfiguration:
  [[- include "registration" . | nindent 2 ]]
[[- end ]]

[[- define "registration" -]]
nodeRegistration:
  kubeletExtraArgs:
    - {name: cloud-provider, value: external}
[[- end ]]
