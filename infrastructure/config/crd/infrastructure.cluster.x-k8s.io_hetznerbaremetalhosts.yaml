---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io/move: ""
  name: hetznerbaremetalhosts.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HetznerBareMetalHost
    listKind: HetznerBareMetalHostList
    plural: hetznerbaremetalhosts
    shortNames:
    - hbmh
    singular: hetznerbaremetalhost
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serverID
      name: Server
      type: integer
    - jsonPath: .status.record.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.consumerRef.name
      name: Machine
      type: string
    - jsonPath: .status.record.server.ipv4
      name: Address
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: HetznerBareMetalHost is a dedicated server that machines in its
          namespace may claim and install.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec describes the server.
            properties:
              addresses:
                description: |-
                  addresses are IP addresses that the host has besides its main ones, such as one on a vSwitch. They
                  appear on its Node and may be in its kubelet's certificate. The provider does not configure them.
                items:
                  maxLength: 45
                  type: string
                  x-kubernetes-validations:
                  - message: must be an IP address without a prefix length, such as
                      10.0.1.2
                    rule: isIP(self)
                maxItems: 16
                type: array
                x-kubernetes-list-type: set
              consumerRef:
                description: consumerRef names the HetznerBareMetalMachine that has
                  claimed the host. The provider sets it.
                properties:
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  fieldPath:
                    description: |-
                      If referring to a piece of an object instead of an entire object, this string
                      should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                      For example, if the object reference is to a container within a pod, this would take on a value like:
                      "spec.containers{name}" (where "name" refers to the name of the container that triggered
                      the event) or if no container name is specified "spec.containers[2]" (container with
                      index 2 in this pod). This syntax is chosen only to have some well-defined way of
                      referencing a part of an object.
                    type: string
                  kind:
                    description: |-
                      Kind of the referent.
                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                    type: string
                  name:
                    description: |-
                      Name of the referent.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                    type: string
                  namespace:
                    description: |-
                      Namespace of the referent.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                    type: string
                  resourceVersion:
                    description: |-
                      Specific resourceVersion to which this reference is made, if any.
                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                    type: string
                  uid:
                    description: |-
                      UID of the referent.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'no part may have more than 317 characters: remove it,
                    since the provider sets it'
                  rule: '[self.?apiVersion, self.?kind, self.?__namespace__, self.?name,
                    self.?uid, self.?resourceVersion, self.?fieldPath].all(f, f.orValue('''').size()
                    <= 317)'
              description:
                description: description is a note for people.
                maxLength: 16384
                type: string
              maintenanceMode:
                description: maintenanceMode has the host's machine replaced and keeps
                  others from claiming it.
                type: boolean
              rootDeviceHints:
                description: |-
                  rootDeviceHints name the disks that an install overwrites. Without them nothing is installed: a
                  machine that claims the host boots it into the rescue system, and status shows its disks. A disk with
                  data that this host did not install is overwritten only if they name it by WWN or serial number.
                properties:
                  maxSizeGB:
                    description: maxSizeGB is the greatest size, in units of 10^9
                      bytes.
                    format: int64
                    minimum: 1
                    type: integer
                  minSizeGB:
                    description: minSizeGB is the least size, in units of 10^9 bytes.
                    format: int64
                    minimum: 1
                    type: integer
                  model:
                    description: model is a part of the disk's model name, in any
                      letter case.
                    maxLength: 256
                    type: string
                  raid:
                    description: raid names the disks of a software RAID.
                    properties:
                      wwn:
                        description: wwn lists the World Wide Names of two or more
                          disks.
                        items:
                          maxLength: 256
                          pattern: ^[A-Za-z0-9 ._:-]+$
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                        x-kubernetes-validations:
                        - message: 'needs two or more disks: use wwn for a single
                            one'
                          rule: self.size() != 1
                    type: object
                  rotational:
                    description: rotational is true for a spinning disk and false
                      for a solid-state one.
                    type: boolean
                  serialNumber:
                    description: serialNumber is a disk's serial number, in any letter
                      case.
                    maxLength: 256
                    type: string
                  wwn:
                    description: wwn is a disk's World Wide Name, with or without
                      its prefix (0x, eui., naa.), in any letter case. Quote it in
                      YAML.
                    maxLength: 256
                    pattern: ^[A-Za-z0-9 ._:-]*$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set wwn for one disk or raid.wwn for several, not both
                  rule: self.?wwn.orValue("").size() == 0 || self.?raid.wwn.orValue([]).size()
                    == 0
                - fieldPath: .maxSizeGB
                  message: must not be less than minSizeGB
                  rule: '!has(self.minSizeGB) || !has(self.maxSizeGB) || self.minSizeGB
                    <= self.maxSizeGB'
              serverID:
                description: serverID is the server's number in Robot. Only one host
                  may have it. Immutable.
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: 'is immutable: create another HetznerBareMetalHost for
                    another server'
                  rule: self == oldSelf
              status:
                description: status is where CAPH kept a host's state. It is read
                  once, when the host is adopted.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              wipeOnRelease:
                description: |-
                  wipeOnRelease erases the disks that were installed on, from the rescue system, after the host's
                  machine has gone. Nothing is erased in maintenance mode.
                type: boolean
            required:
            - serverID
            type: object
          status:
            default:
              observedGeneration: -1
            description: status is the observed state.
            properties:
              conditions:
                description: conditions are Ready, Paused, Deleting, Cleaned, SSHKeyCurrent
                  and CertificatesCurrent.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hardware:
                description: hardware is what the rescue system last found.
                properties:
                  architecture:
                    description: architecture is the processor's, such as x86_64.
                    type: string
                  cpuModel:
                    description: cpuModel is the processor's name.
                    type: string
                  cpuThreads:
                    description: cpuThreads is the number of logical processors.
                    format: int32
                    type: integer
                  disks:
                    description: disks are the host's disks.
                    items:
                      description: Disk is a disk of a host.
                      properties:
                        model:
                          description: model is its vendor and model name.
                          type: string
                        name:
                          description: name is the device's name, which may change
                            from one boot to the next.
                          type: string
                        rotational:
                          description: rotational says that it spins.
                          type: boolean
                        serialNumber:
                          description: serialNumber is its serial number.
                          type: string
                        sizeGB:
                          description: sizeGB is its size in units of 10^9 bytes,
                            rounded down.
                          format: int64
                          type: integer
                        wwn:
                          description: wwn is its World Wide Name.
                          type: string
                      required:
                      - name
                      - sizeGB
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  memoryMiB:
                    description: memoryMiB is the usable memory.
                    format: int64
                    type: integer
                  nics:
                    description: nics are the network interfaces that have an address.
                    items:
                      description: NIC is a network interface.
                      properties:
                        addresses:
                          description: addresses are its IP addresses.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        mac:
                          description: mac is its hardware address.
                          type: string
                        name:
                          description: name is the interface's name in the rescue
                            system.
                          type: string
                        speedMbps:
                          description: speedMbps is the speed of its link.
                          format: int32
                          type: integer
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  uefi:
                    description: uefi says that the host boots with UEFI.
                    type: boolean
                type: object
              lastFailure:
                description: lastFailure stays after the failed machine has gone,
                  until the host is next provisioned.
                properties:
                  log:
                    description: log is the end of the failed step's output, without
                      secrets.
                    type: string
                  message:
                    description: message says what failed.
                    type: string
                  reason:
                    description: reason is the reason that the Ready condition had.
                    type: string
                  step:
                    description: step is the step of the first boot that failed, if
                      the node set-up has named one.
                    type: string
                  time:
                    description: time is when it failed.
                    format: date-time
                    type: string
                required:
                - message
                - reason
                - time
                type: object
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes. It is -1 until there is a Ready condition.
                format: int64
                type: integer
              record:
                description: record is a copy of the provider's record annotation,
                  which holds the host's state.
                properties:
                  accepted:
                    description: accepted is what was found on the server and may
                      be replaced by the next install.
                    properties:
                      claims:
                        description: claims are the IDs of the claims that the systems
                          were installed for.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      disks:
                        description: disks identify the disks that an install wrote
                          to.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      hostKeys:
                        description: hostKeys are fingerprints of the systems' SSH
                          host keys.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      name:
                        description: name is the server's name in Robot.
                        type: string
                      volumes:
                        description: volumes are the UUIDs of the file systems, RAIDs
                          and other volumes.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  adoptedFrom:
                    description: adoptedFrom is the state in which CAPH left the host,
                      or idle. Once it is set, spec.status is ignored.
                    type: string
                  claim:
                    description: claim is the host's current use. It outlasts the
                      machine while the disks are wiped.
                    properties:
                      attempts:
                        description: attempts counts how often provisioning began
                          again because the rescue system was lost.
                        format: int32
                        type: integer
                      authorizedKey:
                        description: authorizedKey is the fingerprint of the key that
                          the installed system lets in.
                        type: string
                      checkedDisks:
                        description: checkedDisks are the disks whose content was
                          found fit to be overwritten.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      cluster:
                        description: cluster names its Cluster.
                        type: string
                      credentials:
                        description: credentials says where they are kept, for work
                          that outlasts the machine or its cluster.
                        properties:
                          rescue:
                            description: rescue names the Secret with the rescue system's
                              key pair.
                            properties:
                              key:
                                description: key says where in the Secret each value
                                  is.
                                properties:
                                  name:
                                    description: name is the entry that holds the
                                      key pair's name.
                                    maxLength: 253
                                    type: string
                                  privateKey:
                                    description: privateKey is the entry that holds
                                      the private key.
                                    maxLength: 253
                                    type: string
                                  publicKey:
                                    description: publicKey is the entry that holds
                                      the public key.
                                    maxLength: 253
                                    type: string
                                required:
                                - name
                                - privateKey
                                - publicKey
                                type: object
                              name:
                                description: name is the Secret's name.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          robot:
                            description: robot names the Secret with the Robot webservice
                              user.
                            properties:
                              key:
                                description: key says where in the Secret each value
                                  is.
                                properties:
                                  hcloudToken:
                                    description: hcloudToken is the entry that holds
                                      a Read & Write API token of the Hetzner Cloud
                                      project.
                                    maxLength: 253
                                    type: string
                                  hetznerRobotPassword:
                                    default: hetzner-robot-password
                                    description: hetznerRobotPassword is the entry
                                      that holds the password of the Robot webservice
                                      user.
                                    maxLength: 253
                                    type: string
                                  hetznerRobotUser:
                                    default: hetzner-robot-user
                                    description: hetznerRobotUser is the entry that
                                      holds the name of the Robot webservice user.
                                    maxLength: 253
                                    type: string
                                  sshKey:
                                    default: hcloud-ssh-key-name
                                    description: sshKey is the entry that holds the
                                      name of an SSH key to add to every cloud server.
                                      It may be missing.
                                    maxLength: 253
                                    type: string
                                required:
                                - hcloudToken
                                type: object
                              name:
                                default: hetzner
                                description: name is the Secret's name.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          system:
                            description: system says how to log in to the installed
                              system.
                            properties:
                              noSSHAfterInstallImage:
                                description: |-
                                  noSSHAfterInstallImage keeps the provider from logging in. It then does not wait for cloud-init,
                                  reboots by hardware reset, and cannot clean the host on release.
                                type: boolean
                              portAfterCloudInit:
                                description: portAfterCloudInit is a second port,
                                  which is tried when portAfterInstallImage does not
                                  answer.
                                maximum: 65535
                                minimum: 0
                                type: integer
                              portAfterInstallImage:
                                default: 22
                                description: portAfterInstallImage is the port of
                                  the installed system's SSH server.
                                maximum: 65535
                                minimum: 0
                                type: integer
                              secretRef:
                                description: secretRef names the key pair. When the
                                  Secret changes, the new key replaces the old one
                                  on the host.
                                properties:
                                  key:
                                    description: key says where in the Secret each
                                      value is.
                                    properties:
                                      name:
                                        description: name is the entry that holds
                                          the key pair's name.
                                        maxLength: 253
                                        type: string
                                      privateKey:
                                        description: privateKey is the entry that
                                          holds the private key.
                                        maxLength: 253
                                        type: string
                                      publicKey:
                                        description: publicKey is the entry that holds
                                          the public key.
                                        maxLength: 253
                                        type: string
                                    required:
                                    - name
                                    - privateKey
                                    - publicKey
                                    type: object
                                  name:
                                    description: name is the Secret's name.
                                    maxLength: 253
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretRef
                            type: object
                        required:
                        - robot
                        type: object
                      disks:
                        description: disks identify the disks that were chosen for
                          the install, by WWN or else serial number.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      failure:
                        description: failure says why the host is in state Failed.
                        properties:
                          log:
                            description: log is the end of the failed step's output,
                              without secrets.
                            type: string
                          message:
                            description: message says what failed.
                            type: string
                          reason:
                            description: reason is the reason that the Ready condition
                              had.
                            type: string
                          step:
                            description: step is the step of the first boot that failed,
                              if the node set-up has named one.
                            type: string
                          time:
                            description: time is when it failed.
                            format: date-time
                            type: string
                        required:
                        - message
                        - reason
                        - time
                        type: object
                      hostname:
                        description: hostname is the name of the installed system
                          and its Node.
                        type: string
                      id:
                        description: id is random, and is written into the installed
                          system.
                        type: string
                      machine:
                        description: machine names the HetznerBareMetalMachine.
                        type: string
                      nodeSetupDigest:
                        description: nodeSetupDigest identifies the nodeSetup and
                          the content of its Secrets, as the install got them.
                        type: string
                      reboot:
                        description: reboot is the reboot that is under way.
                        properties:
                          fromBootID:
                            description: fromBootID is the boot that is to end.
                            type: string
                          fromNodeBootID:
                            description: fromNodeBootID is the boot that the Node
                              reported beforehand.
                            type: string
                          method:
                            description: method is SSH, SoftwareReset or HardwareReset.
                              It is saved before it is used.
                            type: string
                          request:
                            description: request is the value of the reboot annotation
                              that it serves.
                            type: string
                          sentAt:
                            description: sentAt is when the host or Robot accepted
                              it.
                            format: date-time
                            type: string
                        required:
                        - method
                        type: object
                      rescue:
                        description: rescue identifies the boot of the rescue system
                          in which disks may be written.
                        properties:
                          bootID:
                            description: bootID is the kernel's ID of the boot that
                              was last seen.
                            type: string
                          hostKeys:
                            description: hostKeys are fingerprints of its SSH host
                              keys. With none, the next one seen is pinned.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      restored:
                        description: |-
                          restored says that the claim came with a move or a restore, and the server has not proved since that
                          it still serves it.
                        type: boolean
                      revokedKey:
                        description: revokedKey is the fingerprint of the rescue key,
                          once that has been removed from the installed system.
                        maxLength: 128
                        type: string
                      system:
                        description: system identifies the installed system. Once
                          it is set, nothing is installed until a release.
                        properties:
                          bootID:
                            description: bootID is the kernel's ID of the boot that
                              was last seen.
                            type: string
                          hostKeys:
                            description: hostKeys are fingerprints of its SSH host
                              keys. With none, the next one seen is pinned.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      untouched:
                        description: untouched says that the server has yet to be
                          checked for other use, and nothing has been done to it.
                        type: boolean
                      volumes:
                        description: volumes are the UUIDs of the volumes that the
                          install made.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      wipeRequest:
                        description: wipeRequest is the value of the wipe-disk annotation
                          that the install serves.
                        type: string
                    required:
                    - id
                    - machine
                    type: object
                  hardware:
                    description: hardware is status.hardware without the network interfaces.
                      It is here to outlast a move.
                    properties:
                      architecture:
                        description: architecture is the processor's, such as x86_64.
                        type: string
                      cpuModel:
                        description: cpuModel is the processor's name.
                        type: string
                      cpuThreads:
                        description: cpuThreads is the number of logical processors.
                        format: int32
                        type: integer
                      disks:
                        description: disks are the host's disks.
                        items:
                          description: Disk is a disk of a host.
                          properties:
                            model:
                              description: model is its vendor and model name.
                              type: string
                            name:
                              description: name is the device's name, which may change
                                from one boot to the next.
                              type: string
                            rotational:
                              description: rotational says that it spins.
                              type: boolean
                            serialNumber:
                              description: serialNumber is its serial number.
                              type: string
                            sizeGB:
                              description: sizeGB is its size in units of 10^9 bytes,
                                rounded down.
                              format: int64
                              type: integer
                            wwn:
                              description: wwn is its World Wide Name.
                              type: string
                          required:
                          - name
                          - sizeGB
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      memoryMiB:
                        description: memoryMiB is the usable memory.
                        format: int64
                        type: integer
                      nics:
                        description: nics are the network interfaces that have an
                          address.
                        items:
                          description: NIC is a network interface.
                          properties:
                            addresses:
                              description: addresses are its IP addresses.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            mac:
                              description: mac is its hardware address.
                              type: string
                            name:
                              description: name is the interface's name in the rescue
                                system.
                              type: string
                            speedMbps:
                              description: speedMbps is the speed of its link.
                              format: int32
                              type: integer
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      uefi:
                        description: uefi says that the host boots with UEFI.
                        type: boolean
                    type: object
                  misses:
                    description: misses counts the checks in a row that did not find
                      what the state waits for.
                    properties:
                      count:
                        description: count is the number of checks.
                        format: int32
                        type: integer
                      last:
                        description: last is when the last one was made.
                        format: date-time
                        type: string
                      reason:
                        description: reason names the result.
                        type: string
                    required:
                    - count
                    - last
                    - reason
                    type: object
                  released:
                    description: |-
                      released is what this host left on the server at its last release. It is empty for a new host, and
                      unset if the server's last use, by CAPH or by a version without this field, is not on record.
                    properties:
                      claims:
                        description: claims are the IDs of the claims that the systems
                          were installed for.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      disks:
                        description: disks identify the disks that an install wrote
                          to.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      hostKeys:
                        description: hostKeys are fingerprints of the systems' SSH
                          host keys.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      name:
                        description: name is the server's name in Robot.
                        type: string
                      volumes:
                        description: volumes are the UUIDs of the file systems, RAIDs
                          and other volumes.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  review:
                    description: review says why the server seems to be in other use.
                      Nothing is done to it while this is set.
                    properties:
                      code:
                        description: |-
                          code is the value of the annotation werft-capi.github.io/confirm-overwrite that ends the review. It is
                          random, so it confirms no other finding.
                        type: string
                      finding:
                        description: finding says what was found.
                        type: string
                      found:
                        description: found is what the confirmation accepts.
                        properties:
                          claims:
                            description: claims are the IDs of the claims that the
                              systems were installed for.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          disks:
                            description: disks identify the disks that an install
                              wrote to.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          hostKeys:
                            description: hostKeys are fingerprints of the systems'
                              SSH host keys.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          name:
                            description: name is the server's name in Robot.
                            type: string
                          volumes:
                            description: volumes are the UUIDs of the file systems,
                              RAIDs and other volumes.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      onDisk:
                        description: onDisk says that it was found on a disk, from
                          the rescue system.
                        type: boolean
                    required:
                    - code
                    - finding
                    type: object
                  revision:
                    description: revision counts the changes. Of the two copies, the
                      one with the higher revision is in force.
                    format: int64
                    type: integer
                  server:
                    description: server is what Robot said about the server.
                    properties:
                      datacenter:
                        description: datacenter is where it stands, such as FSN1-DC10.
                        type: string
                      ipv4:
                        description: ipv4 is its main address.
                        type: string
                      ipv6:
                        description: ipv6 is the address ::2 of its network, or on
                          an adopted host the one that CAPH chose.
                        type: string
                      product:
                        description: product is its model, such as AX42.
                        type: string
                    type: object
                  since:
                    description: |-
                      since is when the state's deadline began to run. It is unset while the host waits for something
                      that is not its fault, such as credentials.
                    format: date-time
                    type: string
                  state:
                    description: state is where the host stands.
                    type: string
                  uid:
                    description: uid is that of the host object that wrote the record.
                      It differs after a move or a restore.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
