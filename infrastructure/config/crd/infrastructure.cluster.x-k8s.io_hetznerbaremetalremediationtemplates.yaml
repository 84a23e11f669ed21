---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io/move: ""
  name: hetznerbaremetalremediationtemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HetznerBareMetalRemediationTemplate
    listKind: HetznerBareMetalRemediationTemplateList
    plural: hetznerbaremetalremediationtemplates
    shortNames:
    - hbrt
    singular: hetznerbaremetalremediationtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.strategy.retryLimit
      name: Limit
      type: integer
    - jsonPath: .spec.template.spec.strategy.timeout
      name: Timeout
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          HetznerBareMetalRemediationTemplate is the pattern from which a MachineHealthCheck makes
          HetznerBareMetalRemediations.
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
                description: template describes the HetznerBareMetalRemediations that
                  are made from it.
                properties:
                  spec:
                    description: spec is the HetznerBareMetalRemediations' spec.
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
                            description: timeout is how long the machine has to become
                              healthy after each reboot, such as 3m.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration such as 180s or 3m
                              rule: duration(self) == duration(self)
                          type:
                            default: Reboot
                            description: type is the kind of remediation. Only Reboot
                              is supported.
                            enum:
                            - Reboot
                            type: string
                        required:
                        - timeout
                        type: object
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
