---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: hetznerbaremetalremediations.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HetznerBareMetalRemediation
    listKind: HetznerBareMetalRemediationList
    plural: hetznerbaremetalremediations
    shortNames:
    - hbr
    singular: hetznerbaremetalremediation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.retryCount
      name: Reboots
      type: integer
    - jsonPath: .spec.strategy.retryLimit
      name: Limit
      type: integer
    - jsonPath: .status.lastRemediated
      name: Last reboot
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: HetznerBareMetalRemediation is a MachineHealthCheck's request
          to cure one Machine by rebooting its host.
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
            description: spec is the desired treatment.
            properties:
              strategy:
                description: strategy says how. Left out, the machine is replaced
                  at once.
                properties:
                  cooldown:
                    default: 30m
                    description: |-
                      cooldown is how long after a remediation the machine is replaced, not rebooted, if it fails again.
                      With 0s it is always rebooted.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30m or 2h
                      rule: duration(self) == duration(self)
                  onExhaustion:
                    description: |-
                      onExhaustion is Reuse, or Retire to give the host the annotation capi.syself.com/permanent-error when
                      its machine is replaced. Left out, it is Reuse.
                    enum:
                    - Reuse
                    - Retire
                    type: string
                  retryLimit:
                    description: |-
                      retryLimit is the number of reboots. With 0 or less the machine is replaced at once. The reset of a cloud
                      server that has ignored a reboot does not count.
                    format: int32
                    type: integer
                  timeout:
                    description: timeout is how long the machine has to become healthy
                      after each reboot, such as 3m.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 180s or 3m
                      rule: duration(self) == duration(self)
                  type:
                    default: Reboot
                    description: type is the kind of remediation. Only Reboot is supported.
                    enum:
                    - Reboot
                    type: string
                required:
                - timeout
                type: object
            type: object
          status:
            description: status is the progress.
            properties:
              conditions:
                description: conditions are Remediated and Paused.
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
              lastRemediated:
                description: lastRemediated is the time of the last reboot.
                format: date-time
                type: string
              phase:
                description: phase is Running, Waiting, Succeeded or "Deleting machine".
                type: string
              retryCount:
                description: retryCount is the number of reboots so far.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
