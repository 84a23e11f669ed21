---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: hcloudmachines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HCloudMachine
    listKind: HCloudMachineList
    plural: hcloudmachines
    shortNames:
    - hcma
    singular: hcloudmachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels['cluster\.x-k8s\.io/cluster-name']
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.serverType
      name: Type
      type: string
    - jsonPath: .status.region
      name: Region
      type: string
    - jsonPath: .status.addresses[?(@.type=="ExternalIP")].address
      name: Address
      type: string
    - description: Monthly price without VAT
      jsonPath: .status.monthlyCost.net
      name: Monthly
      type: string
    - jsonPath: .status.monthlyCost.currency
      name: Currency
      priority: 1
      type: string
    - jsonPath: .status.addresses[?(@.type=="InternalIP")].address
      name: Private
      priority: 1
      type: string
    - jsonPath: .spec.providerID
      name: ProviderID
      priority: 1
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
        description: HCloudMachine is the Hetzner Cloud server of one Machine.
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
            description: spec is the desired state.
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
                description: imageURL is an image that imageURLCommand installs from
                  the rescue system, instead of imageName.
                maxLength: 8192
                minLength: 1
                type: string
              imageURLCommand:
                description: imageURLCommand names the file in the manager's /shared
                  folder that installs imageURL.
                maxLength: 256
                type: string
              placementGroupName:
                description: placementGroupName is one of the cluster's hcloudPlacementGroups.
                maxLength: 256
                type: string
              providerID:
                description: providerID is hcloud://<server ID>. The provider sets
                  it once the server runs.
                maxLength: 512
                type: string
              publicNetwork:
                description: publicNetwork says which public addresses the server
                  gets. Left out, it gets both.
                properties:
                  enableIPv4:
                    default: true
                    description: |-
                      enableIPv4 gives the server a public IPv4 address, which is billed. In a cluster that was adopted from
                      CAPH and has no private network, the server gets one either way.
                    type: boolean
                  enableIPv6:
                    default: true
                    description: enableIPv6 gives the server a public IPv6 network.
                    type: boolean
                type: object
              sshKeys:
                description: sshKeys replace the cluster's keys for this server.
                items:
                  description: SSHKey names an SSH key that is stored in the Hetzner
                    Cloud project.
                  properties:
                    fingerprint:
                      description: fingerprint is the key's MD5 fingerprint. It finds
                        the key if no key has the name.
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
            - message: set exactly one of imageName and imageURL
              rule: has(self.imageName) != has(self.imageURL)
            - fieldPath: .imageURLCommand
              message: 'belongs with imageURL: set both or neither'
              rule: has(self.imageURL) == (has(self.imageURLCommand) && self.imageURLCommand.size()
                > 0)
            - fieldPath: .providerID
              message: 'is immutable once set: delete the Machine to get another server'
              rule: '!has(oldSelf.providerID) || oldSelf.providerID.size() == 0 ||
                !has(self.providerID) || self.providerID.size() == 0 || self.providerID
                == oldSelf.providerID'
            - fieldPath: .type
              message: 'is immutable once the server exists: roll out a new HCloudMachineTemplate
                instead'
              rule: '!has(oldSelf.providerID) || self.type == oldSelf.type'
            - message: 'imageName, imageURL and imageURLCommand are immutable once
                the server exists: roll out a new HCloudMachineTemplate instead'
              rule: '!has(oldSelf.providerID) || ((has(self.imageName) ? has(oldSelf.imageName)
                && self.imageName == oldSelf.imageName : !has(oldSelf.imageName))
                && (has(self.imageURL) ? has(oldSelf.imageURL) && self.imageURL ==
                oldSelf.imageURL : !has(oldSelf.imageURL)) && (has(self.imageURLCommand)
                && self.imageURLCommand.size() > 0 ? has(oldSelf.imageURLCommand)
                && self.imageURLCommand == oldSelf.imageURLCommand : !has(oldSelf.imageURLCommand)
                || oldSelf.imageURLCommand.size() == 0))'
            - fieldPath: .sshKeys
              message: 'is immutable once the server exists: roll out a new HCloudMachineTemplate
                instead'
              rule: '!has(oldSelf.providerID) || (has(self.sshKeys) && self.sshKeys.size()
                > 0 ? has(oldSelf.sshKeys) && self.sshKeys == oldSelf.sshKeys : !has(oldSelf.sshKeys)
                || oldSelf.sshKeys.size() == 0)'
            - fieldPath: .placementGroupName
              message: 'is immutable once the server exists: roll out a new HCloudMachineTemplate
                instead'
              rule: '!has(oldSelf.providerID) || (has(self.placementGroupName) &&
                self.placementGroupName.size() > 0 ? has(oldSelf.placementGroupName)
                && self.placementGroupName == oldSelf.placementGroupName : !has(oldSelf.placementGroupName)
                || oldSelf.placementGroupName.size() == 0)'
            - fieldPath: .publicNetwork
              message: 'is immutable once the server exists: roll out a new HCloudMachineTemplate
                instead'
              rule: '!has(oldSelf.providerID) || (self.?publicNetwork.enableIPv4.orValue(true)
                == oldSelf.?publicNetwork.enableIPv4.orValue(true) && self.?publicNetwork.enableIPv6.orValue(true)
                == oldSelf.?publicNetwork.enableIPv6.orValue(true))'
          status:
            default:
              observedGeneration: -1
            description: status is the observed state.
            properties:
              addresses:
                description: addresses are the server's private address, then its
                  public ones.
                items:
                  description: MachineAddress contains information for the node's
                    address.
                  properties:
                    address:
                      description: address is the machine address.
                      maxLength: 256
                      minLength: 1
                      type: string
                    type:
                      description: type is the machine address type, one of Hostname,
                        ExternalIP, InternalIP, ExternalDNS or InternalDNS.
                      enum:
                      - Hostname
                      - ExternalIP
                      - InternalIP
                      - ExternalDNS
                      - InternalDNS
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
              conditions:
                description: conditions are Ready, Paused, Deleting, ServerReady and
                  ServerInSync.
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
              failureDomain:
                description: failureDomain is the same as region. Cluster API reads
                  it from here.
                type: string
              initialization:
                description: initialization tells Cluster API when the server first
                  ran.
                properties:
                  provisioned:
                    description: provisioned turns true once the infrastructure is
                      first usable, and stays so.
                    type: boolean
                type: object
              instanceState:
                description: instanceState is the server's state at Hetzner, such
                  as running or off.
                type: string
              lastRemediatedAt:
                description: lastRemediatedAt is when a remediation last rebooted
                  the server.
                format: date-time
                type: string
              monthlyCost:
                description: monthlyCost is the price of the server and its addresses.
                properties:
                  currency:
                    description: currency is the ISO 4217 code of the account's currency.
                    type: string
                  gross:
                    description: gross is the price with the account's VAT, as a decimal
                      number.
                    type: string
                  net:
                    description: net is the price without VAT, as a decimal number.
                    type: string
                required:
                - currency
                - gross
                - net
                type: object
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes. It is -1 until there is a Ready condition.
                format: int64
                type: integer
              record:
                description: record is a copy of the provider's record annotation.
                properties:
                  additions:
                    description: additions is how v0.1.0 stored labelKeys and the
                      fields after it. It is still read, and no longer written.
                    items:
                      description: Addition is one entry of a record as v0.1.0 stored
                        it.
                      properties:
                        kind:
                          description: kind is Label, Subnet, Route, Service, Target,
                            Attachment, Setting, Switch, Firewall or SSHKey.
                          type: string
                        value:
                          description: value identifies the entry among its kind.
                          type: string
                      required:
                      - kind
                      - value
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  adopting:
                    description: |-
                      adopting lists a cluster's resources from CAPH until all are labelled. Only status names them otherwise,
                      and a move or a restore drops that.
                    properties:
                      loadBalancer:
                        description: loadBalancer is the load balancer's ID.
                        format: int64
                        type: integer
                      network:
                        description: network is the network's ID.
                        format: int64
                        type: integer
                      placementGroups:
                        description: placementGroups are the IDs of the placement
                          groups.
                        items:
                          format: int64
                          type: integer
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  createdByCAPH:
                    description: |-
                      createdByCAPH says that a cluster was adopted. Without a private network its servers get IPv4 whatever
                      their publicNetwork says, as they did under CAPH.
                    type: boolean
                  firewalls:
                    description: firewalls are the IDs of the existing firewalls that
                      were applied to a cluster's servers.
                    items:
                      format: int64
                      type: integer
                    type: array
                  firstBoot:
                    description: firstBoot is there from the order of a server with
                      node set-up until its Node appears.
                    properties:
                      failure:
                        description: failure is set once the boot has failed.
                        properties:
                          addressBlocked:
                            description: addressBlocked says that a download host
                              or a registry refused the server's address.
                            type: boolean
                          message:
                            description: message is the cause as the server reported
                              it, without secrets.
                            type: string
                          poweredOff:
                            description: poweredOff says that the server was found
                              switched off, and has reported nothing.
                            type: boolean
                          step:
                            description: step is the step that failed, as the server
                              reported it.
                            type: string
                          time:
                            description: time is when the provider learned of it.
                            format: date-time
                            type: string
                        required:
                        - time
                        type: object
                      nodeSetupDigest:
                        description: nodeSetupDigest identifies the nodeSetup and
                          the content of its Secrets, as the server got them.
                        type: string
                    required:
                    - nodeSetupDigest
                    type: object
                  hetznerCluster:
                    description: hetznerCluster names the HetznerCluster whose credentials
                      created a machine's server.
                    type: string
                  imageInstall:
                    description: imageInstall says how far a machine's install from
                      imageURL has come.
                    properties:
                      failure:
                        description: failure says why the install was given up, with
                          the end of the command's output, without secrets.
                        type: string
                      installed:
                        description: installed says that imageURLCommand has succeeded.
                          It is never run again.
                        type: boolean
                      rebootSent:
                        description: rebootSent says that the rescue system has accepted
                          a reboot into the image. Only earlier releases set it.
                        type: boolean
                      rescue:
                        description: rescue identifies the boot of the rescue system
                          in which the disk may be written.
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
                      since:
                        description: since is when the current step began.
                        format: date-time
                        type: string
                    type: object
                  labelKeys:
                    description: labelKeys are the keys of the user's labels that
                      the provider has put on resources, and so may remove.
                    items:
                      type: string
                    type: array
                  loadBalancer:
                    description: loadBalancer says what the provider added to or changed
                      on a cluster's load balancer.
                    properties:
                      attachments:
                        description: attachments are the IDs of the networks that
                          it was attached to.
                        items:
                          format: int64
                          type: integer
                        type: array
                      formerAlgorithm:
                        description: formerAlgorithm is the algorithm that it had
                          before the provider changed that.
                        type: string
                      formerlyPublic:
                        description: formerlyPublic is true if the provider switched
                          its public interface off.
                        type: boolean
                      httpHealthCheck:
                        description: httpHealthCheck is true once the API servers'
                          service has had an HTTP health check.
                        type: boolean
                      ipTargets:
                        description: ipTargets are the addresses of the IP targets
                          that were added.
                        items:
                          type: string
                        type: array
                      proxyProtocol:
                        description: proxyProtocol is true once the API servers' service
                          has used the proxy protocol.
                        type: boolean
                      servicePorts:
                        description: servicePorts are the listen ports of the services
                          that were added.
                        items:
                          type: integer
                        type: array
                    type: object
                  natGateway:
                    description: natGateway is there while a cluster may have a NAT
                      gateway, or a part of one.
                    properties:
                      primaryIPs:
                        description: primaryIPs are the IDs of the addresses that
                          are to outlive the gateway's servers.
                        items:
                          format: int64
                          type: integer
                        type: array
                      repair:
                        description: repair is there from the first attempt to cure
                          the silence of the Nodes behind the gateway until one reports.
                        properties:
                          serverID:
                            description: serverID is the server that the gateway had
                              then.
                            format: int64
                            type: integer
                          step:
                            description: step is Reset, Replace or GaveUp, which follow
                              each other.
                            type: string
                          time:
                            description: time is when the step began.
                            format: date-time
                            type: string
                        required:
                        - serverID
                        - step
                        - time
                        type: object
                    type: object
                  network:
                    description: network says what the provider added to a cluster's
                      network.
                    properties:
                      routes:
                        description: routes are the cluster's routes.
                        items:
                          description: RouteRecord is a route as Hetzner has it.
                          properties:
                            destination:
                              description: destination is an address range.
                              type: string
                            gateway:
                              description: gateway is an address in the network.
                              type: string
                          required:
                          - destination
                          - gateway
                          type: object
                        type: array
                      spareRoutes:
                        description: |-
                          spareRoutes is true if the network was created with pod routes for the servers to come. A pod route then
                          outlasts its server, for the next one with that address.
                        type: boolean
                      subnets:
                        description: subnets are the ranges of the subnets that were
                          added to an existing network.
                        items:
                          type: string
                        type: array
                    type: object
                  ownerID:
                    description: |-
                      ownerID is the value of the owner label on the object's Hetzner resources. It is saved before the
                      first of them is created.
                    type: string
                  placeholderKeys:
                    description: placeholderKeys are the owner IDs of the placeholder
                      SSH keys that go with a machine, and not with its cluster.
                    items:
                      type: string
                    type: array
                  tokenDigest:
                    description: |-
                      tokenDigest identifies, without revealing it, the token that last showed resources of the cluster.
                      It tells a token of another project from resources that are gone.
                    type: string
                  volumes:
                    description: volumes says that a cluster has had spec.volumes
                      enabled, and so may have volumes.
                    type: boolean
                  zones:
                    description: zones are the zone labels that a cloud controller
                      manager gave a cluster's Nodes. New Nodes get the same.
                    properties:
                      hosts:
                        description: hosts is Datacenter or Location, whichever the
                          zones of dedicated servers have been.
                        type: string
                      servers:
                        description: servers are the zones of cloud servers, such
                          as fsn1-dc14. Each location has at most one.
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              region:
                description: region is the server's location, which may be a fallback.
                type: string
              serverID:
                description: serverID is the server's ID, which is known before providerID
                  is set.
                format: int64
                type: integer
              serverType:
                description: serverType is the type that the server has, which may
                  be a fallback.
                type: string
              shutdownRequestedAt:
                description: shutdownRequestedAt is when the server was asked to shut
                  down before its deletion.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
