---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: hcloudmachinetemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HCloudMachineTemplate
    listKind: HCloudMachineTemplateList
    plural: hcloudmachinetemplates
    shortNames:
    - capihcmt
    singular: hcloudmachinetemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.type
      name: Type
      type: string
    - jsonPath: .spec.template.spec.imageName
      name: Image
      type: string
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
        description: HCloudMachineTemplate is the template from which HCloudMachines
          are created.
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
                description: template describes the HCloudMachines that are made from
                  it.
                properties:
                  metadata:
                    description: metadata holds labels and annotations for the HCloudMachines.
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
                    description: spec is the HCloudMachines' spec. Immutable.
                    properties:
                      fallbackLocations:
                        description: |-
                          fallbackLocations are tried, first to last, when a type is not to be had in the machine's location, before
                          the next type is. They are not used if the Machine has a failure domain.
                        items:
                          description: Region is a Hetzner Cloud location.
                          enum:
                          - fsn1
                          - hel1
                          - nbg1
                          - ash
                          - hil
                          - sin
                          type: string
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      fallbackTypes:
                        description: |-
                          fallbackTypes are tried, first to last, when type is sold out, retired, over a quota of cores or otherwise
                          not to be had. They must have its architecture.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      imageName:
                        description: |-
                          imageName is the name of an image, such as ubuntu-24.04, or the value of a snapshot's caph-image-name
                          label, or a snapshot's ID. Exactly one image of the type's architecture must match.
                        maxLength: 256
                        minLength: 1
                        type: string
                      imageURL:
                        description: imageURL is an image that imageURLCommand installs
                          from the rescue system, instead of imageName.
                        maxLength: 8192
                        minLength: 1
                        type: string
                      imageURLCommand:
                        description: imageURLCommand names the file in the manager's
                          /shared folder that installs imageURL.
                        maxLength: 256
                        type: string
                      placementGroupName:
                        description: placementGroupName is one of the cluster's hcloudPlacementGroups.
                        maxLength: 256
                        type: string
                      providerID:
                        description: providerID is hcloud://<server ID>. The provider
                          sets it once the server runs.
                        maxLength: 512
                        type: string
                      publicNetwork:
                        description: publicNetwork says which public addresses the
                          server gets. Left out, it gets both.
                        properties:
                          enableIPv4:
                            default: true
                            description: |-
                              enableIPv4 gives the server a public IPv4 address, which is billed. In a cluster that was adopted from
                              CAPH and has no private network, the server gets one either way.
                            type: boolean
                          enableIPv6:
                            default: true
                            description: enableIPv6 gives the server a public IPv6
                              network.
                            type: boolean
                        type: object
                      sshKeys:
                        description: sshKeys replace the cluster's keys for this server.
                        items:
                          description: SSHKey names an SSH key that is stored in the
                            Hetzner Cloud project.
                          properties:
                            fingerprint:
                              description: fingerprint is the key's MD5 fingerprint.
                                It finds the key if no key has the name.
                              maxLength: 256
                              type: string
                            name:
                              description: name is the key's name in the project.
                              maxLength: 1024
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 256
                        type: array
                      type:
                        description: type is the server type, such as cpx22.
                        maxLength: 256
                        type: string
                    required:
                    - type
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .providerID
                      message: 'would give every machine the same server: remove it'
                      rule: '!has(self.providerID) || self.providerID.size() == 0'
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: status describes the server type.
            properties:
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  capacity is the CPU, memory, ephemeral storage and pods that each Node has, whichever type it gets. With
                  the cluster's nodeSetup, it is what is left for pods.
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
                description: nodeInfo is the platform of the server type.
                properties:
                  architecture:
                    description: architecture is amd64 or arm64.
                    type: string
                  operatingSystem:
                    description: operatingSystem is linux.
                    type: string
                type: object
              size:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: size is the least CPU, memory and disk among type and
                  fallbackTypes, as Hetzner lists them.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
