apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerCluster
metadata: {name: full}
spec:
  controlPlaneRegions: [fsn1, nbg1, hel1]
  controlPlaneEndpoint: {host: "", port: 443}
  controlPlaneLoadBalancer:
    enabled: true
    name: front
    region: nbg1
    type: lb21
    algorithm: least_connections
    port: 6444
    enableProxyProtocol: true
    targetAddressFamily: ipv4
    extraServices: [{protocol: tcp, listenPort: 8132, destinationPort: 8133}]
    healthCheck:
      protocol: https
      port: 6445
      intervalSeconds: 5
      timeoutSeconds: 2
      retries: 4
      path: /readyz
      domain: api.example.com
      response: ok
      statusCodes: ["2??"]
  hcloudNetwork: {enabled: true, cidrBlock: 10.8.0.0/16, subnetCidrBlock: 10.8.1.0/24, networkZone: eu-central}
  hcloudPlacementGroups: [{name: control-plane, type: spread}]
  hetznerSecretRef:
    name: credentials
    key: {hcloudToken: token, hetznerRobotUser: user, hetznerRobotPassword: password, sshKey: key-name}
  skipCreatingHetznerSecretInWorkloadCluster: true
  sshKeys:
    hcloud: [{name: admin, fingerprint: "aa:bb"}]
    robotRescueSecretRef:
      name: robot-ssh
      key: {name: name, publicKey: public, privateKey: private}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachine
metadata: {name: by-name}
spec:
  providerID: hcloud://1
  type: cpx22
  imageName: ubuntu-24.04
  placementGroupName: control-plane
  publicNetwork: {enableIPv4: false, enableIPv6: false}
  sshKeys: [{name: admin, fingerprint: "aa:bb"}]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachine
metadata: {name: by-url}
spec: {type: cpx22, imageURL: "oci://registry.example.com/node:v1", imageURLCommand: install.sh}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediation
metadata: {name: full}
spec:
  strategy: {type: Reboot, retryLimit: 2, timeout: 180s, cooldown: 0s}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediation
metadata: {name: full}
spec:
  strategy: {type: Reboot, retryLimit: 2, timeout: 5m, cooldown: 1h, onExhaustion: Retire}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachine
metadata: {name: by-path}
spec:
  providerID: hrobot://1
  skipCheckDisk: true
  hostSelector:
    matchLabels: {pool: a}
    matchExpressions: [{key: size, operator: in, values: [large]}]
  installImage:
    image: {path: /root/.oldroot/nfs/install/../images/Ubuntu-2404-noble-amd64-base.tar.gz}
    partitions:
      - {mount: /boot/efi, fileSystem: esp, size: 512M}
      - {mount: /boot, fileSystem: ext4, size: 1G}
      - {mount: lvm, fileSystem: vg0, size: 100G}
      - {mount: btrfs.1, fileSystem: btrfs, size: all}
    logicalVolumeDefinitions: [{vg: vg0, name: root, mount: /, filesystem: ext4, size: 50G}]
    btrfsDefinitions: [{volume: btrfs.1, subvolume: "@data", mount: /data}]
    swraid: 1
    swraidLevel: 0
    postInstallScript: "#!/bin/bash\napt-get update\n"
  sshSpec:
    secretRef:
      name: robot-ssh
      key: {name: name, publicKey: public, privateKey: private}
    portAfterInstallImage: 2222
    portAfterCloudInit: 2223
    noSSHAfterInstallImage: true
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachine
metadata: {name: by-command}
spec:
  installImage:
    image: {name: node, url: "oci://registry.example.com/node:v1"}
    partitions: [{mount: /, fileSystem: ext4, size: all}]
    imageURLCommand: install.sh
    deviceStringType: wwn
  sshSpec:
    secretRef:
      name: robot-ssh
      key: {name: name, publicKey: public, privateKey: private}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata: {name: one-disk}
spec:
  serverID: 1
  description: rack 4
  maintenanceMode: false
  rootDeviceHints: {wwn: eui.0025388801b4dff2}
  consumerRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HetznerBareMetalMachine
    namespace: default
    name: by-path
    uid: "1"
    resourceVersion: "1"
    fieldPath: spec
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata: {name: two-disks}
spec:
  serverID: 2
  rootDeviceHints:
    raid: {wwn: ["0x500a07511bb48b25", "0x500a07511bb48b26"]}
