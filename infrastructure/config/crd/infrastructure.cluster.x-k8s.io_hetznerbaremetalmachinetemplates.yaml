---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: hetznerbaremetalmachinetemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HetznerBareMetalMachineTemplate
    listKind: HetznerBareMetalMachineTemplateList
    plural: hetznerbaremetalmachinetemplates
    shortNames:
    - hbmmt
    singular: hetznerbaremetalmachinetemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.capacity.cpu
      name: CPU
      type: string
    - jsonPath: .status.capacity.memory
      name: Memory
      type: string
    - jsonPath: .status.nodeInfo.architecture
      name: Arch
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: HetznerBareMetalMachineTemplate is the pattern from which HetznerBareMetalMachines
          are made.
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
            description: spec holds the template.
            properties:
              template:
                description: template describes the HetznerBareMetalMachines that
                  are made from it.
                properties:
                  metadata:
                    description: metadata holds labels and annotations for the HetznerBareMetalMachines.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: annotations are copied to each object.
                        maxProperties: 256
                        type: object
                        x-kubernetes-validations:
                        - message: 'an annotation''s key may have 317 characters and
                            its value 262,144: shorten it'
                          rule: self.all(k, k.size() <= 317 && self[k].size() <= 262144)
                      labels:
                        additionalProperties:
                          type: string
                        description: labels are copied to each object.
                        maxProperties: 256
                        type: object
                        x-kubernetes-validations:
                        - message: 'a label''s key may have 317 characters and its
                            value 63: shorten it'
                          rule: self.all(k, k.size() <= 317 && self[k].size() <= 63)
                    type: object
                  spec:
                    description: spec is the HetznerBareMetalMachines' spec. Immutable.
                    properties:
                      hostSelector:
                        description: hostSelector limits the hosts that may be claimed.
                          Left out, any host in the namespace may be.
                        properties:
                          matchExpressions:
                            description: matchExpressions must all hold.
                            items:
                              description: HostSelectorRequirement is a condition
                                on one label.
                              properties:
                                key:
                                  description: key is the label's key.
                                  maxLength: 317
                                  type: string
                                operator:
                                  description: operator is In, NotIn, Exists, DoesNotExist,
                                    !, =, ==, !=, Gt or Lt, in any letter case.
                                  maxLength: 16
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be In, NotIn, Exists, DoesNotExist,
                                      !, =, ==, !=, Gt or Lt
                                    rule: self.lowerAscii() in ['in', 'notin', 'exists',
                                      'doesnotexist', '!', '=', '==', '!=', 'gt',
                                      'lt']
                                values:
                                  description: values are what the label's value is
                                    compared with.
                                  items:
                                    maxLength: 63
                                    type: string
                                  maxItems: 1024
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: matchLabels must all be on the host.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: 'a label''s key may have 317 characters and
                                its value 63: shorten it'
                              rule: self.all(k, k.size() <= 317 && self[k].size()
                                <= 63)
                        type: object
                      installImage:
                        description: installImage says what is installed, and how
                          the disks are laid out.
                        properties:
                          btrfsDefinitions:
                            description: btrfsDefinitions are the subvolumes in partitions
                              whose mount is btrfs.<name>.
                            items:
                              description: Subvolume is a btrfs subvolume.
                              properties:
                                mount:
                                  description: mount is its mount point.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                                subvolume:
                                  description: subvolume is its name, such as @home.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                                volume:
                                  description: volume is the mount of its partition,
                                    such as btrfs.1.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                              required:
                              - mount
                              - subvolume
                              - volume
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          deviceStringType:
                            description: 'deviceStringType says how disks are named
                              to imageURLCommand: short, such as sda, or wwn.'
                            enum:
                            - ""
                            - short
                            - wwn
                            type: string
                          image:
                            description: image is the operating system.
                            properties:
                              checksum:
                                description: |-
                                  checksum is the archive's SHA-256 or SHA-512 in hex, with or without sha256: or sha512: before it.
                                  No disk is written unless it matches. An http:// or ftp:// image must have one.
                                maxLength: 135
                                pattern: ^(((sha|SHA)256:)?[0-9a-fA-F]{64}|((sha|SHA)512:)?[0-9a-fA-F]{128})$
                                type: string
                              name:
                                description: |-
                                  name is the file name, without its ending, that the download gets. installimage reads the
                                  distribution, version and architecture from it, as in Ubuntu-2404-noble-amd64-custom. Without url it is a note.
                                maxLength: 200
                                type: string
                              path:
                                description: |-
                                  path is a file in the rescue system, such as
                                  /root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst, or the URL of an archive. It is used unless
                                  both url and name are set.
                                maxLength: 1024
                                type: string
                              url:
                                description: |-
                                  url is an https, http or ftp address that ends in .tar, .tar.gz, .tar.bz, .tar.bz2, .tar.xz, .tar.zst,
                                  .tgz, .tbz or .txz, or oci://<registry>/<repository>:<tag> for an artifact with one layer.
                                maxLength: 4096
                                pattern: ^[^\s]*$
                                type: string
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .path
                              message: must be a URL, or hold only letters, digits
                                and /@%:=,~._+-
                              rule: '!has(self.path) || (self.?url.orValue("").size()
                                > 0 && self.?name.orValue("").size() > 0) || self.path.matches(r''^\s*((?i:https?|ftp)://\S+|[\pL\pN/@%:=,~._+-]*)\s*$'')'
                            - fieldPath: .name
                              message: must be a file name of letters, digits and
                                @%:=,~._+-, such as Ubuntu-2404-noble-amd64-custom
                              rule: '!has(self.name) || self.?url.orValue("").size()
                                == 0 || self.name.matches(r''^[\pL\pN@%:=,~._+-]*$'')'
                          imageURLCommand:
                            description: |-
                              imageURLCommand names a file in the manager's /shared folder, which installs image.url instead of
                              installimage. Partitions and the post-install script are then the command's business.
                            maxLength: 255
                            pattern: ^([a-z][a-z0-9._-]*)?$
                            type: string
                          logicalVolumeDefinitions:
                            description: |-
                              logicalVolumeDefinitions are the volumes in partitions whose mount is lvm. installimage then removes
                              every volume group of the host, so one that has LVM on a disk outside its hints is not installed.
                            items:
                              description: LogicalVolume is a volume in an LVM volume
                                group.
                              properties:
                                filesystem:
                                  description: filesystem is ext2, ext3, ext4, xfs,
                                    btrfs or swap.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                                mount:
                                  description: mount is a mount point, or swap.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                                name:
                                  description: name is the volume's name.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                                size:
                                  description: size is such as 20G. The group's last
                                    volume may have all.
                                  maxLength: 16
                                  pattern: ^\s*([0-9]+([MGTmgt](iB)?)?|all)\s*$
                                  type: string
                                vg:
                                  description: vg is the volume group.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                              required:
                              - filesystem
                              - mount
                              - name
                              - size
                              - vg
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          partitions:
                            description: partitions are made in this order. On a UEFI
                              host, /boot/efi is added if it is missing.
                            items:
                              description: Partition is a partition on each of the
                                hinted disks.
                              properties:
                                fileSystem:
                                  description: fileSystem is ext2, ext3, ext4, xfs,
                                    btrfs, swap or esp. For lvm it is the volume group's
                                    name.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                                mount:
                                  description: mount is a mount point, swap, lvm,
                                    or btrfs.<name>.
                                  maxLength: 255
                                  pattern: ^\s*[\pL\pN/@%:=,~._+-]+\s*$
                                  type: string
                                size:
                                  description: size is such as 512M, 20G or 1T. The
                                    last partition may have all.
                                  maxLength: 16
                                  pattern: ^\s*([0-9]+([MGTmgt](iB)?)?|all)\s*$
                                  type: string
                              required:
                              - fileSystem
                              - mount
                              - size
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          postInstallScript:
                            description: |-
                              postInstallScript is run by bash inside the new system, before its first boot. If it fails, so does
                              the install.
                            maxLength: 262144
                            type: string
                          swraid:
                            default: 0
                            description: swraid is 1 for a software RAID over the
                              hinted disks.
                            enum:
                            - 0
                            - 1
                            type: integer
                          swraidLevel:
                            default: 1
                            description: swraidLevel is the RAID's level. Any but
                              1 needs a /boot partition.
                            enum:
                            - 0
                            - 1
                            - 5
                            - 6
                            - 10
                            type: integer
                        required:
                        - image
                        type: object
                      providerID:
                        description: |-
                          providerID is hcloud://bm-<server ID>, or hrobot://<server ID> if the HetznerCluster has the annotation
                          capi.syself.com/use-hrobot-provider-id-for-baremetal. The provider sets it once the host is provisioned.
                        maxLength: 512
                        type: string
                      skipCheckDisk:
                        description: skipCheckDisk installs without asking the disks
                          for their SMART health.
                        type: boolean
                      sshSpec:
                        description: sshSpec says how the provider logs in to the
                          installed system.
                        properties:
                          noSSHAfterInstallImage:
                            description: |-
                              noSSHAfterInstallImage keeps the provider from logging in. It then does not wait for cloud-init,
                              reboots by hardware reset, and cannot clean the host on release.
                            type: boolean
                          portAfterCloudInit:
                            description: portAfterCloudInit is a second port, which
                              is tried when portAfterInstallImage does not answer.
                            maximum: 65535
                            minimum: 0
                            type: integer
                          portAfterInstallImage:
                            default: 22
                            description: portAfterInstallImage is the port of the
                              installed system's SSH server.
                            maximum: 65535
                            minimum: 0
                            type: integer
                          secretRef:
                            description: secretRef names the key pair. When the Secret
                              changes, the new key replaces the old one on the host.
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
                        required:
                        - secretRef
                        type: object
                    required:
                    - installImage
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .providerID
                      message: 'would give every machine the same host: remove it'
                      rule: self.?providerID.orValue('') == ''
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: status describes the matching hosts.
            properties:
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  capacity is the least CPU, memory, ephemeral storage and pods among the matching hosts whose hardware is
                  known. With the cluster's nodeSetup, it is what is left for pods.
                type: object
              conditions:
                description: conditions are CapacityKnown and Paused.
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
              nodeInfo:
                description: nodeInfo is the platform of those hosts.
                properties:
                  architecture:
                    description: architecture is amd64 or arm64.
                    type: string
                  operatingSystem:
                    description: operatingSystem is linux.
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
