# The corpus of the differential test. Each entry is rendered once for each of its roles.
- name: nothing set
  roles: [init, control-plane, worker, pool]
  spec: {}
- name: kubeadm v1beta3
  roles: [init, control-plane, worker]
  version: v1.30.5
  spec:
    clusterConfiguration:
      apiServer: {extraArgs: [{name: audit-log-maxage, value: "30"}]}
    initConfiguration:
      timeouts: {controlPlaneComponentHealthCheckSeconds: 300}
      nodeRegistration: {kubeletExtraArgs: [{name: cloud-provider, value: external}]}
    joinConfiguration:
      timeouts: {tlsBootstrapSeconds: 90}
      nodeRegistration: {kubeletExtraArgs: [{name: cloud-provider, value: external}]}
- name: cluster settings
  roles: [init, control-plane]
  spec:
    clusterConfiguration:
      controlPlaneEndpoint: other.invalid:443
      certificatesDir: /srv/pki
      imageRepository: registry.invalid/k8s
      certificateValidityPeriodDays: 90
      encryptionAlgorithm: ECDSA-P256
      featureGates: {RootlessControlPlane: true}
      dns: {imageTag: v1.12.1}
      etcd: {local: {dataDir: /srv/etcd, serverCertSANs: [etcd.invalid], extraArgs: [{name: quota-backend-bytes, value: "8589934592"}]}}
      apiServer:
        certSANs: [a.invalid, 192.0.2.1]
        extraArgs: [{name: service-account-issuer, value: "https://a.invalid"}, {name: enable-admission-plugins, value: ""}]
        extraEnvs: [{name: GOGC, value: "50"}]
        extraVolumes: [{name: audit, hostPath: /var/log/audit, mountPath: /audit, readOnly: false, pathType: DirectoryOrCreate}]
      controllerManager: {extraArgs: [{name: bind-address, value: 0.0.0.0}]}
      scheduler: {extraArgs: [{name: profiling, value: "false"}]}
- name: external etcd
  roles: [init, control-plane]
  spec: &external-etcd
    clusterConfiguration:
      etcd:
        external: {endpoints: ["https://etcd.invalid:2379"], caFile: /etc/etcd/ca.crt, certFile: /etc/etcd/client.crt, keyFile: /etc/etcd/client.key}
- name: init settings
  roles: [init]
  spec:
    verbosity: 5
    initConfiguration:
      bootstrapTokens: [{token: abcdef.0123456789abcdef, ttlSeconds: 3600, usages: [signing, authentication], groups: ["system:bootstrappers:x"]}]
      localAPIEndpoint: {advertiseAddress: 192.0.2.7, bindPort: 6444}
      skipPhases: [addon/kube-proxy]
      patches: {directory: /etc/patches}
      nodeRegistration: {taints: [], criSocket: "unix:///run/crio.sock", ignorePreflightErrors: [NumCPU], imagePullPolicy: Never, imagePullSerial: false}
- name: taints and join settings
  roles: [control-plane, worker]
  spec:
    verbosity: 0
    joinConfiguration:
      caCertPath: /srv/ca.crt
      skipPhases: [preflight]
      nodeRegistration: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
- name: the uninitialized taint is there already
  roles: [worker]
  spec:
    joinConfiguration:
      nodeRegistration: {taints: [{key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule}]}
- name: a control plane's own endpoint
  roles: [control-plane]
  spec:
    joinConfiguration: {controlPlane: {localAPIEndpoint: {advertiseAddress: 192.0.2.8, bindPort: 6443}}}
- name: discovery given by the user
  roles: [worker]
  spec:
    joinConfiguration:
      discovery:
        bootstrapToken:
          token: zzzzzz.0123456789abcdef
          apiServerEndpoint: near.invalid:6443
          caCertHashes: ["sha256:0000000000000000000000000000000000000000000000000000000000000000"]
- name: discovery by a file on the machine
  roles: [worker]
  spec:
    joinConfiguration: {discovery: {file: {kubeConfigPath: /etc/discovery.conf}, tlsBootstrapToken: zzzzzz.0123456789abcdef}}
- name: discovery by exec
  roles: [control-plane, worker]
  spec:
    joinConfiguration: &exec
      discovery:
        file:
          kubeConfigPath: /etc/discovery.conf
          kubeConfig:
            user: {exec: {command: login, args: [--as, node], env: [{name: A, value: b}], provideClusterInfo: true}}
- name: discovery by an auth provider
  roles: [worker]
  spec:
    joinConfiguration:
      discovery:
        file:
          kubeConfigPath: /etc/discovery.conf
          kubeConfig:
            cluster: {server: "https://near.invalid", tlsServerName: api, proxyURL: "http://proxy.invalid", certificateAuthorityData: Y2E=}
            user: {authProvider: {name: oidc, config: {client-id: node}}}
- name: placeholders
  roles: [init, worker]
  spec:
    initConfiguration: {nodeRegistration: {name: "{{ ds.meta_data.local_hostname }}"}}
    joinConfiguration:
      nodeRegistration:
        name: '{{ ds.meta_data["local-hostname"] }}'
        kubeletExtraArgs: [{name: provider-id, value: "any://{{ ds.meta_data.instance_id }}"}]
    preKubeadmCommands:
      - hostname "{{ v1.local_hostname | upper }}"
      - docker inspect -f '{% raw %}{{.Id}}{% endraw %}' {{ '{{' }}
    files:
      - {path: /etc/node, content: "name={{ local_hostname }}\nawkward={{ ds.meta_data.awkward }}\nkeys={{ ds.meta_data.public_keys | tojson }}\n"}
- name: files
  roles: [init, control-plane, worker]
  spec:
    files: &files
      - {path: /etc/plain, content: "one\n  two\n\nthree\n", owner: "ada:adm", permissions: "0600"}
      - {path: /etc/no-newline, content: "key: value", permissions: "0644"}
      - {path: /etc/base64, encoding: base64, content: aGVsbG8K, owner: root, permissions: "0755"}
      - {path: /etc/from-secret, contentFrom: {secret: {name: values, key: file}}, permissions: "0400"}
      - {path: /etc/template, contentFormat: Template, content: "version {{ .controlPlane.version }}\n", permissions: "0644"}
- name: appended, packed and empty files
  roles: [worker]
  spec:
    files:
      - {path: /etc/hosts, append: true, content: "192.0.2.1 api\n"}
      - {path: /etc/kept, append: false, content: "grüß\tdich\n"}
      - {path: /etc/packed, encoding: gzip+base64, content: H4sIAAAAAAAAA8tIzcnJ5wIAIDA6NgYAAAA=}
      - {path: /etc/empty}
- name: a file that replaces a certificate
  roles: [init]
  spec:
    files: [{path: /etc/kubernetes/pki/ca.crt, content: "mine\n"}]
- name: commands
  roles: [init, control-plane, worker]
  spec:
    bootCommands: [echo early]
    preKubeadmCommands: &pre
      - export A="it's $HOME"
      - "if true; then\n  echo 'a: b' # c\nfi"
      - printf '%s\n' \\ "*"
    postKubeadmCommands: [systemctl restart containerd, "true"]
- name: users
  roles: [init, worker]
  spec:
    users: &users
      - name: ada
        gecos: Ada Lovelace
        groups: adm, docker
        primaryGroup: staff
        homeDir: /srv/ada
        shell: /bin/bash
        sudo: ALL=(ALL) NOPASSWD:ALL
        lockPassword: false
        passwd: $6$salt$hash
        sshAuthorizedKeys: [ssh-ed25519 AAAA ada@host, ssh-rsa BBBB]
      - {name: bob, lockPassword: true, passwdFrom: {secret: {name: values, key: hash}}}
- name: users without rights
  roles: [worker]
  spec:
    users: [{name: eve, inactive: true, sudo: "False"}, {name: joe, inactive: false}]
- name: ntp
  roles: [init, worker]
  spec:
    ntp: &ntp {enabled: true, servers: [0.pool.invalid, 192.0.2.123]}
- name: ntp off
  roles: [worker]
  spec:
    ntp: {enabled: false}
- name: disks
  roles: [init, worker]
  spec:
    diskSetup:
      partitions:
        - {device: /dev/sdb, layout: true, overwrite: false, tableType: gpt}
        - {device: /dev/disk/by-id/scsi-1, layout: false}
        - {device: /dev/sdc, tableType: mbr, diskLayout: [{percentage: 30, partitionType: LinuxSwap}, {percentage: 30, partitionType: Linux}, {percentage: 40}]}
      filesystems:
        - {device: /dev/sdb, partition: auto, filesystem: ext4, label: etcd, overwrite: true, extraOpts: [-E, "lazy_itable_init=1"]}
        - {device: ephemeral0.1, filesystem: xfs, label: scratch, replaceFS: ntfs}
    mounts: [[LABEL=etcd, /var/lib/etcd], [/dev/sdc2, /srv, ext4, "defaults,nofail", "0", "2"]]
- name: typed and numbered partitions
  roles: [worker]
  schemaGap: true
  spec:
    diskSetup:
      partitions:
        - device: /dev/sdb
          tableType: gpt
          diskLayout:
            - {percentage: 10, partitionType: LVM}
            - {percentage: 10, partitionType: LinuxRAID}
            - {percentage: 10, partitionType: Fat32}
            - {percentage: 10, partitionType: NTFS}
            - {percentage: 10, partitionType: LinuxExtended}
            - {percentage: 10, partitionType: 0FC63DAF-8483-4772-8E79-3D69D8477DE4}
      filesystems: [{device: /dev/sdb, partition: "1", filesystem: ext4, label: data}]

- name: Ignition with nothing set
  roles: [init, control-plane, worker, pool]
  spec: {format: ignition}
- name: Ignition with kubeadm v1beta3
  roles: [init, worker]
  version: v1.29.0
  spec: {format: ignition, verbosity: 2}
- name: Ignition with external etcd
  roles: [control-plane]
  spec: {<<: *external-etcd, format: ignition}
- name: Ignition with discovery by exec
  roles: [worker]
  spec: {format: ignition, joinConfiguration: *exec}
- name: Ignition with files
  roles: [init, worker]
  spec: {format: ignition, files: *files}
- name: Ignition with commands
  roles: [init, worker]
  spec: {format: ignition, preKubeadmCommands: *pre, postKubeadmCommands: ["echo {{ ds.meta_data.local_hostname }}"]}
- name: Ignition with users
  roles: [control-plane, worker]
  spec: {format: ignition, users: *users}
- name: Ignition with ntp
  roles: [worker]
  spec: {format: ignition, ntp: *ntp}
- name: Ignition with disks
  roles: [init, worker]
  spec:
    format: ignition
    diskSetup:
      partitions: [{device: /dev/sdb, layout: true, overwrite: true, tableType: gpt}]
      filesystems: [{device: /dev/sdb1, filesystem: ext4, label: etcd, overwrite: true, extraOpts: [-F]}]
    mounts: [[etcd, /var/lib/etcd, noatime, nofail]]
- name: Ignition with an additional config
  roles: [init, worker]
  spec:
    format: ignition
    ignition:
      containerLinuxConfig:
        strict: true
        additionalConfig: |
          systemd:
            units:
              - name: kubeadm.service
                dropins: [{name: 10-wait.conf, contents: "[Unit]\nAfter=containerd.service\n"}]
          storage:
            links: [{filesystem: root, path: /opt/bin/kubeadm, target: /usr/bin/kubeadm}]
            files: [{filesystem: root, path: /etc/motd, mode: 0644, contents: {inline: welcome}}]
