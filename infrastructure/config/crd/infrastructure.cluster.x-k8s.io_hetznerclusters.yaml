---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: hetznerclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HetznerCluster
    listKind: HetznerClusterList
    plural: hetznerclusters
    shortNames:
    - hccl
    singular: hetznercluster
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
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Endpoint
      type: string
    - jsonPath: .spec.controlPlaneRegions
      name: Regions
      type: string
    - description: Monthly price without VAT
      jsonPath: .status.monthlyCost.net
      name: Monthly
      type: string
    - jsonPath: .status.monthlyCost.currency
      name: Currency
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
        description: HetznerCluster is the infrastructure that the machines of one
          Cluster share.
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
              controlPlaneEndpoint:
                description: |-
                  controlPlaneEndpoint is where clients reach the API server. The load balancer listens on its port.
                  Leave out the host to get the load balancer's address. Without a load balancer, both are required.
                properties:
                  host:
                    description: host is a DNS name or an IP address.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a DNS name or an IP address alone, such as
                        api.example.com: remove any https://, path, brackets, white
                        space or line break, and put the port into port'
                      rule: self.size() == 0 || isIP(self) || (self.matches('^([A-Za-z0-9_]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?[.])*[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?[.]?$')
                        && !self.matches('(^|[.])[0-9]+[.]?$'))
                  port:
                    description: port is the TCP port. Left out or 0, it is controlPlaneLoadBalancer.port.
                    format: int32
                    maximum: 65535
                    minimum: 0
                    type: integer
                type: object
              controlPlaneLoadBalancer:
                description: controlPlaneLoadBalancer describes the load balancer
                  in front of the API servers. Left out, there is none.
                properties:
                  algorithm:
                    default: round_robin
                    description: algorithm says how connections are spread.
                    enum:
                    - round_robin
                    - least_connections
                    type: string
                  deleteProtection:
                    description: |-
                      deleteProtection has Hetzner refuse to delete the load balancer while the cluster exists. The provider
                      removes its own protection when the cluster is deleted or this is switched off, and never one that you set.
                    type: boolean
                  enableProxyProtocol:
                    description: |-
                      enableProxyProtocol sends the proxy protocol to the API servers' port. A load balancer that is in use
                      switches once every control plane machine has the annotation
                      capi.syself.com/proxy-protocol-for-controlplane-loadbalancer. It cannot be switched off again.
                    type: boolean
                  enabled:
                    default: true
                    description: enabled is false for a cluster whose endpoint is
                      served by something else. Immutable.
                    type: boolean
                  extraServices:
                    description: |-
                      extraServices are further ports that are forwarded to the control plane machines. Each needs a listenPort
                      of its own. Where an adopted or copied cluster repeats one, the API server gets that port, or else the last service that names it.
                    items:
                      description: ServiceSpec is a port that the load balancer forwards.
                      properties:
                        destinationPort:
                          description: destinationPort is where connections are sent.
                            Left out, it is listenPort for tcp and 80 otherwise.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        listenPort:
                          description: listenPort is where clients connect. Left out,
                            it is 80 for http and 443 for https. tcp needs it.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        protocol:
                          description: protocol is tcp if left out.
                          enum:
                          - tcp
                          - http
                          - https
                          type: string
                      type: object
                    maxItems: 29
                    type: array
                  healthCheck:
                    description: |-
                      healthCheck says how API servers are probed. Left out, the check is left as it is. A load balancer
                      that is in use switches from tcp to http or https once every control plane machine has the annotation
                      capi.syself.com/http-health-check-for-controlplane-loadbalancer.
                    properties:
                      domain:
                        description: domain is the Host header.
                        maxLength: 128
                        type: string
                      intervalSeconds:
                        description: intervalSeconds is the time between two checks.
                          Left out, it is 15.
                        format: int32
                        maximum: 60
                        minimum: 3
                        type: integer
                      path:
                        description: path is the URL path, such as /readyz. Left out,
                          it is /.
                        maxLength: 256
                        type: string
                      port:
                        description: port is the port that is probed. Left out, it
                          is the API servers' port.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      protocol:
                        default: tcp
                        description: protocol is the protocol of the check.
                        enum:
                        - tcp
                        - http
                        - https
                        type: string
                      response:
                        description: response is text that the answer must contain.
                        maxLength: 256
                        type: string
                      retries:
                        description: retries is how many checks must fail before a
                          target is unhealthy. Left out, it is 3.
                        format: int32
                        maximum: 5
                        minimum: 1
                        type: integer
                      statusCodes:
                        description: statusCodes are the codes that count as healthy,
                          where ? stands for a digit. Left out, they are 2?? and 3??.
                        items:
                          maxLength: 16
                          type: string
                        maxItems: 20
                        type: array
                      timeoutSeconds:
                        description: timeoutSeconds is how long one check may take.
                          Left out, it is 10, or the interval if that is shorter.
                        format: int32
                        maximum: 60
                        minimum: 1
                        type: integer
                    required:
                    - protocol
                    type: object
                    x-kubernetes-validations:
                    - message: 'path, domain, response and statusCodes have no meaning
                        for tcp: set protocol to http or https, or remove them'
                      rule: self.protocol != 'tcp' || ((!has(self.path) || self.path.size()
                        == 0) && (!has(self.domain) || self.domain.size() == 0) &&
                        (!has(self.response) || self.response.size() == 0) && self.?statusCodes.orValue([]).size()
                        == 0)
                  name:
                    description: |-
                      name selects an existing load balancer instead of a new one. It is never deleted or resized, and the
                      services and targets that the provider did not add are left alone. It cannot change once in use.
                    maxLength: 128
                    type: string
                  port:
                    default: 6443
                    description: port is where the API servers listen, and so where
                      connections are sent. Immutable.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  privateOnly:
                    description: |-
                      privateOnly switches the public interface off. The endpoint is then the private address, which the
                      management cluster must be able to reach. Immutable.
                    type: boolean
                  region:
                    description: |-
                      region is the location of a new load balancer. It can change until the control plane has a server. A load
                      balancer that exists by then stays where it is, so the new location must be in the same network zone.
                    enum:
                    - fsn1
                    - hel1
                    - nbg1
                    - ash
                    - hil
                    - sin
                    type: string
                  targetAddressFamily:
                    description: targetAddressFamily says by which addresses bare-metal
                      control planes are targets. Left out, it is dualstack.
                    enum:
                    - ipv4
                    - ipv6
                    - dualstack
                    type: string
                  type:
                    default: lb11
                    description: type is the size of a load balancer that the provider
                      created.
                    enum:
                    - lb11
                    - lb21
                    - lb31
                    type: string
                type: object
              controlPlaneRegions:
                description: |-
                  controlPlaneRegions are the locations that machines are spread over. Each is a failure domain.
                  A change applies to new servers, and rolls no machine.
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
                maxItems: 32
                type: array
              hcloudFirewalls:
                description: |-
                  hcloudFirewalls filter the public interfaces of the cluster's cloud servers, from their creation on.
                  Hetzner allows five on one server.
                items:
                  description: |-
                    FirewallSpec describes a firewall. It filters the public interface only: traffic in the private
                    network, which includes the load balancer's if there is a network, always passes.
                  properties:
                    existing:
                      description: existing selects the firewall of this name in the
                        project. It is applied, and never edited or deleted.
                      type: boolean
                    name:
                      description: name is the name of an existing firewall. A new
                        one's name is prefixed with the cluster's.
                      maxLength: 128
                      minLength: 1
                      type: string
                    role:
                      default: All
                      description: role says which servers the firewall is applied
                        to.
                      enum:
                      - All
                      - ControlPlane
                      - Worker
                      type: string
                    rules:
                      description: |-
                        rules say what may pass. Without any inbound rule nothing comes in. Everything may go out until
                        there is one outbound rule.
                      items:
                        description: FirewallRule lets some traffic pass.
                        properties:
                          description:
                            description: description is shown in Hetzner's console.
                            maxLength: 255
                            type: string
                          destinationIPs:
                            description: destinationIPs are the ranges that servers
                              may connect to.
                            items:
                              description: CIDR is an address range, such as 10.0.0.0/16.
                              maxLength: 43
                              type: string
                              x-kubernetes-validations:
                              - message: must be an address range without host bits,
                                  such as 10.0.0.0/16; write a single address as 192.0.2.1/32
                                rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                            maxItems: 100
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          direction:
                            default: in
                            description: direction is in for traffic to the server,
                              and out for traffic from it.
                            enum:
                            - in
                            - out
                            type: string
                          port:
                            description: 'port is a port or a range, as a string:
                              "22" or "30000-32767".'
                            maxLength: 11
                            type: string
                            x-kubernetes-validations:
                            - message: must be a port or a rising range from 1 to
                                65535, such as 22 or 30000-32767
                              rule: 'self.matches(''^[1-9][0-9]*(-[1-9][0-9]*)?$'')
                                && int(self.split(''-'')[0]) <= int(self.split(''-'')[self.contains(''-'')
                                ? 1 : 0]) && int(self.split(''-'')[self.contains(''-'')
                                ? 1 : 0]) <= 65535'
                          protocol:
                            description: protocol is the IP protocol.
                            enum:
                            - tcp
                            - udp
                            - icmp
                            - esp
                            - gre
                            type: string
                          sourceIPs:
                            description: sourceIPs are the ranges that may connect.
                              Everyone is 0.0.0.0/0 and ::/0.
                            items:
                              description: CIDR is an address range, such as 10.0.0.0/16.
                              maxLength: 43
                              type: string
                              x-kubernetes-validations:
                              - message: must be an address range without host bits,
                                  such as 10.0.0.0/16; write a single address as 192.0.2.1/32
                                rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                            maxItems: 100
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - protocol
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .port
                          message: is required for tcp and udp (1-65535 for all ports),
                            and must be left out for other protocols
                          rule: has(self.port) == (self.protocol in ['tcp', 'udp'])
                        - message: 'direction in takes sourceIPs, and direction out
                            takes destinationIPs: set the one and remove the other'
                          rule: 'self.direction == ''in'' ? has(self.sourceIPs) &&
                            !has(self.destinationIPs) : has(self.destinationIPs) &&
                            !has(self.sourceIPs)'
                      maxItems: 50
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .rules
                    message: 'an existing firewall keeps its own rules: remove them
                      here, or remove existing'
                    rule: '!self.?existing.orValue(false) || self.?rules.orValue([]).size()
                      == 0'
                maxItems: 10
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: 'Hetzner allows five firewalls on one server: merge the
                    rules of some'
                  rule: self.filter(f, f.role != 'Worker').size() <= 5 && self.filter(f,
                    f.role != 'ControlPlane').size() <= 5
              hcloudLabels:
                additionalProperties:
                  type: string
                description: hcloudLabels are put on every resource that the provider
                  creates, and updated without a rollout.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - message: 'a label''s key may have 317 characters and its value 63:
                    shorten it'
                  rule: self.all(k, k.size() <= 317 && self[k].size() <= 63)
              hcloudNetwork:
                description: hcloudNetwork describes the private network. Left out,
                  there is none.
                properties:
                  cidrBlock:
                    default: 10.0.0.0/16
                    description: |-
                      cidrBlock is the range of a new network: a /24 or larger inside 10.0.0.0/8, 172.16.0.0/12 or
                      192.168.0.0/16. An existing network has its own. Host bits are ignored. Immutable.
                    maxLength: 43
                    type: string
                  enabled:
                    description: enabled puts all cloud servers and the load balancer
                      in a private network. Immutable.
                    type: boolean
                  name:
                    description: |-
                      name selects an existing network instead of a new one. It is never deleted, and the subnets and
                      routes that the provider did not add are left alone. It cannot change once the network is in use.
                    maxLength: 128
                    minLength: 1
                    type: string
                  networkZone:
                    default: eu-central
                    description: |-
                      networkZone is the zone of the subnet, in which the regions and the load balancer must lie. It can
                      change only while the cluster waits for its load balancer to be created.
                    enum:
                    - eu-central
                    - us-east
                    - us-west
                    - ap-southeast
                    type: string
                  podRoutes:
                    description: |-
                      podRoutes keeps a route from each Node's pod CIDR to its server, so that pods need no overlay. The
                      Cluster's pod CIDR must lie inside the network's range and outside its subnets. A Node takes no pods
                      while its route is missing. Leave it off if the CNI or Hetzner's cloud controller manager routes pods.
                      If the control plane's allocate-node-cidrs is false, the provider gives the Nodes their pod CIDRs.
                    type: boolean
                  routes:
                    description: routes are further routes to keep, such as 0.0.0.0/0
                      to a NAT gateway of your own.
                    items:
                      description: Route sends a range of addresses to a server in
                        the network.
                      properties:
                        destination:
                          description: destination is a private range, or 0.0.0.0/0.
                          maxLength: 43
                          type: string
                          x-kubernetes-validations:
                          - message: must be 0.0.0.0/0 or lie inside 10.0.0.0/8, 172.16.0.0/12
                              or 192.168.0.0/16
                            rule: '!isCIDR(self) || self == ''0.0.0.0/0'' || [''10.0.0.0/8'',
                              ''172.16.0.0/12'', ''192.168.0.0/16''].exists(r, cidr(r).containsCIDR(cidr(self)))'
                          - message: must be an address range without host bits, such
                              as 10.0.0.0/16; write a single address as 192.0.2.1/32
                            rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                        gateway:
                          description: gateway is the private IPv4 address of the
                            server that gets the packets.
                          maxLength: 15
                          type: string
                          x-kubernetes-validations:
                          - message: must be an IPv4 address in the network, such
                              as 10.0.0.2
                            rule: isIP(self) && ip(self).family() == 4
                      required:
                      - destination
                      - gateway
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-map-keys:
                    - destination
                    x-kubernetes-list-type: map
                  subnetCidrBlock:
                    default: 10.0.0.0/24
                    description: |-
                      subnetCidrBlock is the subnet that servers get their address from. It is added to an existing
                      network that lacks it. Host bits are ignored. Immutable.
                    maxLength: 43
                    type: string
                required:
                - enabled
                type: object
                x-kubernetes-validations:
                - message: 'name, routes and podRoutes need a network: set enabled
                    to true, or remove them'
                  rule: self.enabled || (!self.?podRoutes.orValue(false) && self.?routes.orValue([]).size()
                    == 0 && !has(self.name))
              hcloudPlacementGroups:
                description: |-
                  hcloudPlacementGroups are the groups that machines can name to run on different hosts. A group that
                  is taken off the list is deleted once it is empty.
                items:
                  description: PlacementGroupSpec describes a placement group.
                  properties:
                    name:
                      description: name is what machines give as placementGroupName.
                        At Hetzner it is prefixed with the cluster's name.
                      maxLength: 256
                      minLength: 1
                      type: string
                    overflow:
                      description: |-
                        overflow adds further groups when more machines name this one than the ten that Hetzner allows.
                        Servers in different groups may share a host. Left off, the eleventh machine waits.
                      type: boolean
                    type:
                      default: spread
                      description: type is the kind of group. Hetzner has only spread.
                      enum:
                      - spread
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 50
                type: array
              hetznerSecretRef:
                description: hetznerSecretRef names the Secret with the credentials.
                  A changed value takes effect at once.
                properties:
                  key:
                    description: key says where in the Secret each value is.
                    properties:
                      hcloudToken:
                        description: hcloudToken is the entry that holds a Read &
                          Write API token of the Hetzner Cloud project.
                        maxLength: 253
                        type: string
                      hetznerRobotPassword:
                        default: hetzner-robot-password
                        description: hetznerRobotPassword is the entry that holds
                          the password of the Robot webservice user.
                        maxLength: 253
                        type: string
                      hetznerRobotUser:
                        default: hetzner-robot-user
                        description: hetznerRobotUser is the entry that holds the
                          name of the Robot webservice user.
                        maxLength: 253
                        type: string
                      sshKey:
                        default: hcloud-ssh-key-name
                        description: sshKey is the entry that holds the name of an
                          SSH key to add to every cloud server. It may be missing.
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
              initializeNodes:
                description: |-
                  initializeNodes makes the provider do for Nodes what a cloud controller manager would: set their
                  providerID, addresses and labels, remove the cloud provider taint, taint those whose server is off, and
                  delete those whose server is gone. Leave it off if Hetzner's cloud controller manager runs in the cluster.
                type: boolean
              metricsServer:
                description: metricsServer makes the provider keep metrics-server
                  in the workload cluster. Left out, nothing is installed.
                properties:
                  enabled:
                    description: enabled installs metrics-server, unless the cluster
                      has one of its own. False removes it again.
                    type: boolean
                  image:
                    description: image replaces the image from registry.k8s.io.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an image alone, such as registry.example.com/metrics-server:v0.8.1:
                        remove any white space or line break'
                      rule: self.matches('^[A-Za-z0-9._:@/-]*$')
                required:
                - enabled
                type: object
              natGateway:
                description: natGateway gives the private network a way to the internet,
                  from one fixed address. Left out, there is none.
                properties:
                  enabled:
                    description: |-
                      enabled makes the provider order the gateway, route the network through it, and replace it if it fails.
                      Turned off, the gateway is deleted once no machine needs it. A cluster that manages itself cannot have one.
                    type: boolean
                  imageName:
                    description: |-
                      imageName names the gateway's image, which needs cloud-init, systemd and nft. Left out, it is ubuntu-24.04.
                      A change replaces the server.
                    maxLength: 256
                    type: string
                  primaryIPName:
                    description: |-
                      primaryIPName names a primary IPv4 address of your own, which is never deleted. Left out, the provider
                      orders one, and deletes it with the gateway. Either outlives each gateway server.
                    maxLength: 255
                    type: string
                  region:
                    description: |-
                      region is the location of a new address, and so of the gateway. Left out, it is the first of
                      controlPlaneRegions that has a server to offer. An address cannot move to another location.
                    enum:
                    - fsn1
                    - hel1
                    - nbg1
                    - ash
                    - hil
                    - sin
                    type: string
                  type:
                    description: |-
                      type is the gateway's server type. Left out, it is the cheapest that its location offers. If it is sold
                      out, another is taken. A change replaces the server.
                    maxLength: 64
                    type: string
                required:
                - enabled
                type: object
              nodeAgent:
                description: nodeAgent makes the provider keep werft-node in the workload
                  cluster. Left out, nothing is installed.
                properties:
                  enabled:
                    description: enabled installs werft-node. It cannot be turned
                      off again, but each of its parts can.
                    type: boolean
                  firewall:
                    description: firewall closes the nodes' public interfaces.
                    properties:
                      enabled:
                        description: enabled closes all other ports. Left out, it
                          is on.
                        type: boolean
                      rules:
                        description: rules open further ports. On a cloud server,
                          so do the inbound rules of its hcloudFirewalls.
                        items:
                          description: NodeFirewallRule lets some traffic in.
                          properties:
                            description:
                              description: description is for people.
                              maxLength: 255
                              type: string
                            port:
                              description: 'port is a port or a range, as a string:
                                "443" or "30000-32767".'
                              maxLength: 11
                              type: string
                              x-kubernetes-validations:
                              - message: must be a port or a rising range from 1 to
                                  65535, such as 443 or 30000-32767
                                rule: 'self.matches(''^[1-9][0-9]*(-[1-9][0-9]*)?$'')
                                  && int(self.split(''-'')[0]) <= int(self.split(''-'')[self.contains(''-'')
                                  ? 1 : 0]) && int(self.split(''-'')[self.contains(''-'')
                                  ? 1 : 0]) <= 65535'
                            protocol:
                              description: protocol is the IP protocol.
                              enum:
                              - tcp
                              - udp
                              - sctp
                              - esp
                              - gre
                              type: string
                            role:
                              default: All
                              description: role says which nodes the rule is for.
                              enum:
                              - All
                              - ControlPlane
                              - Worker
                              type: string
                            sourceIPs:
                              description: sourceIPs are the ranges that may connect.
                                Everyone is 0.0.0.0/0 and ::/0.
                              items:
                                description: CIDR is an address range, such as 10.0.0.0/16.
                                maxLength: 43
                                type: string
                                x-kubernetes-validations:
                                - message: must be an address range without host bits,
                                    such as 10.0.0.0/16; write a single address as
                                    192.0.2.1/32
                                  rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                              maxItems: 100
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - protocol
                          - sourceIPs
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .port
                            message: is required for tcp, udp and sctp (1-65535 for
                              all ports), and must be left out for other protocols
                            rule: has(self.port) == (self.protocol in ['tcp', 'udp',
                              'sctp'])
                        maxItems: 50
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  image:
                    description: image replaces the image of the provider's own release.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an image alone, such as registry.example.com/werft-node:v0.2.0:
                        remove any white space or line break'
                      rule: self.matches('^[A-Za-z0-9._:@/-]*$')
                  imagePullSecrets:
                    description: |-
                      imagePullSecrets name Secrets of the type kubernetes.io/dockerconfigjson in this namespace. They are copied
                      into the workload cluster, whose administrators can read them.
                    items:
                      description: PullSecretRef names a Secret in the same namespace.
                      properties:
                        name:
                          description: name is the Secret's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  networkPolicy:
                    description: networkPolicy enforces NetworkPolicy. Left out, it
                      is on unless you bring a CNI.
                    type: boolean
                required:
                - enabled
                type: object
              nodeSetup:
                description: |-
                  nodeSetup makes the provider prepare each new machine for kubeadm. Left out, the bootstrap data or the
                  image has to.
                properties:
                  downloads:
                    description: downloads says where nodes get the programs that
                      their image lacks.
                    properties:
                      cniPlugins:
                        description: |-
                          cniPlugins serves /<version>/cni-plugins-linux-<arch>-<version>.tgz. Left out, it is the releases of
                          github.com/containernetworking/plugins.
                        properties:
                          secretName:
                            description: |-
                              secretName names a Secret with "username" and "password" for basic authentication, with "ca.crt" for a
                              private certificate authority, or with all three.
                            maxLength: 253
                            type: string
                          url:
                            description: url is what the files' paths are appended
                              to.
                            maxLength: 1024
                            type: string
                            x-kubernetes-validations:
                            - message: must be an address such as https://mirror.example.com/path,
                                without white space, a query or a fragment
                              rule: self.matches('^(?i:https?)://[^/?#[:space:]][^?#[:space:]]*$')
                                && isURL(self)
                          version:
                            description: version is the release to install. Left out,
                              it is v1.8.0.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a release with its leading v, such
                                as v1.8.0
                              rule: self.matches('^v[0-9A-Za-z.-]+$')
                        type: object
                        x-kubernetes-validations:
                        - message: 'secretName needs url: set the address of the server
                            that the credentials are for'
                          rule: '!has(self.secretName) || self.secretName.size() ==
                            0 || has(self.url)'
                      kubernetes:
                        description: kubernetes serves /release/<version>/bin/linux/<arch>/<name>.
                          Left out, it is https://dl.k8s.io.
                        properties:
                          secretName:
                            description: |-
                              secretName names a Secret with "username" and "password" for basic authentication, with "ca.crt" for a
                              private certificate authority, or with all three.
                            maxLength: 253
                            type: string
                          url:
                            description: url is what the files' paths are appended
                              to.
                            maxLength: 1024
                            type: string
                            x-kubernetes-validations:
                            - message: must be an address such as https://mirror.example.com/path,
                                without white space, a query or a fragment
                              rule: self.matches('^(?i:https?)://[^/?#[:space:]][^?#[:space:]]*$')
                                && isURL(self)
                        type: object
                        x-kubernetes-validations:
                        - message: 'secretName needs url: set the address of the server
                            that the credentials are for'
                          rule: '!has(self.secretName) || self.secretName.size() ==
                            0 || has(self.url)'
                    type: object
                  enabled:
                    description: |-
                      enabled adds the set-up to each machine's cloud-init bootstrap data. It installs containerd and
                      Kubernetes, gives kubeadm the node's address, and keeps pods from reading the user data.
                    type: boolean
                  packages:
                    description: packages are further packages to install with apt,
                      each as "name" or "name=version".
                    items:
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: must be one package's name in lower case, such as
                          nfs-common, optionally followed by =version
                        rule: self.matches('^[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[A-Za-z0-9.+:~*-]+)?$')
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  podNetwork:
                    description: |-
                      podNetwork says what connects pods. With Routes, each node serves its own pod CIDR, and the Hetzner
                      network routes between nodes. werft-node, if it is on, connects dedicated servers to them by WireGuard.
                      With WireGuard, it encrypts all pod traffic between nodes. With None, or left out, you install a CNI.
                    enum:
                    - Routes
                    - WireGuard
                    - None
                    type: string
                  registryMirrors:
                    description: registryMirrors are asked for images before their
                      registry is, in this order.
                    items:
                      description: RegistryMirror is a registry that serves another's
                        images.
                      properties:
                        registry:
                          description: registry is the host in the images' names,
                            such as docker.io, or "*" for every registry.
                          maxLength: 260
                          type: string
                          x-kubernetes-validations:
                          - message: must be a host alone, such as docker.io or registry.example.com:5000,
                              or * for every registry
                            rule: self == '*' || self.matches('^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?$')
                        secretName:
                          description: |-
                            secretName names a Secret with "username" and "password", with "ca.crt" for a private certificate
                            authority, or with all three.
                          maxLength: 253
                          type: string
                        url:
                          description: url is the mirror's address. A path is the
                            whole root of its API, such as /v2/dockerhub.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: 'must hold no credentials: put them into a Secret,
                              and set secretName'
                            rule: '!self.matches(''^[^/]*//[^/]*@'')'
                          - message: must be an address such as https://mirror.example.com/path,
                              without white space, a query or a fragment
                            rule: self.matches('^(?i:https?)://[^/?#[:space:]][^?#[:space:]]*$')
                              && isURL(self)
                      required:
                      - registry
                      - url
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  resolvers:
                    description: |-
                      resolvers are the DNS servers of nodes, and so of the cluster's DNS. Left out, a node keeps its own, and
                      pods get those of them that they can reach. A node without any uses Hetzner's.
                    items:
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be one IP address that pods can reach, such
                          as 185.12.64.1
                        rule: isIP(self) && ip(self).isGlobalUnicast()
                    maxItems: 3
                    type: array
                    x-kubernetes-list-type: atomic
                  sandboxImage:
                    description: sandboxImage is the image that holds each pod's namespaces.
                      Left out, it is the one that kubeadm names.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image with its registry and tag, such as
                        registry.k8s.io/pause:3.10.2
                      rule: self.matches('^([A-Za-z0-9.:-]+/[a-z0-9._/-]+[:@][A-Za-z0-9._:@-]+)?$')
                required:
                - enabled
                type: object
              serviceLoadBalancers:
                description: serviceLoadBalancers makes the provider serve the Services
                  of the type LoadBalancer. Left out, it serves none.
                properties:
                  allowedCertificates:
                    description: allowedCertificates are the project's certificates
                      that Services may use, by name or ID. Left out, none is allowed.
                    items:
                      maxLength: 255
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: set
                  allowedDomains:
                    description: |-
                      allowedDomains are the domains that Services may order managed certificates for. *.example.com allows every name
                      below example.com. Left out, none is allowed.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: set
                  allowedTypes:
                    description: allowedTypes are the load balancer types that Services
                      may ask for, such as lb11. Left out, all are allowed.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  enabled:
                    description: enabled gives each Service without a loadBalancerClass
                      a Hetzner load balancer.
                    type: boolean
                  maxCount:
                    description: maxCount is the most load balancers that the cluster's
                      Services get. Left out, it is 50. Lowering it deletes none.
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                required:
                - enabled
                type: object
              skipCreatingHetznerSecretInWorkloadCluster:
                description: |-
                  skipCreatingHetznerSecretInWorkloadCluster says whether the credentials are mirrored into the workload
                  cluster's kube-system, for Hetzner's cloud controller manager and CSI driver. False mirrors them, and
                  true deletes the mirror. Left out, a mirror is created only if initializeNodes is off, and one that
                  exists is kept up to date. Robot's login is mirrored only into a cluster that has bare-metal machines.
                type: boolean
              sshKeys:
                description: sshKeys are the keys for logging in to machines.
                properties:
                  hcloud:
                    description: hcloud are the keys put on new cloud servers whose
                      machine names none.
                    items:
                      description: SSHKey names an SSH key that is stored in the Hetzner
                        Cloud project.
                      properties:
                        fingerprint:
                          description: fingerprint is the key's MD5 fingerprint. It
                            finds the key if no key has the name.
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
                  robotRescueSecretRef:
                    description: robotRescueSecretRef names the key pair with which
                      the provider logs in to the rescue system.
                    properties:
                      key:
                        description: key says where in the Secret each value is.
                        properties:
                          name:
                            description: name is the entry that holds the key pair's
                              name.
                            maxLength: 253
                            type: string
                          privateKey:
                            description: privateKey is the entry that holds the private
                              key.
                            maxLength: 253
                            type: string
                          publicKey:
                            description: publicKey is the entry that holds the public
                              key.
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
                type: object
              volumes:
                description: volumes makes the provider serve PersistentVolumeClaims
                  with Hetzner volumes. Left out, it serves none.
                properties:
                  deletionPolicy:
                    description: deletionPolicy says what becomes of the cluster's
                      volumes when the cluster is deleted. Left out, it is Retain.
                    enum:
                    - Retain
                    - Delete
                    type: string
                  enabled:
                    description: enabled adds a StorageClass for Hetzner volumes,
                      which is the default one while no other is.
                    type: boolean
                  imports:
                    description: imports are the IDs of existing volumes that PersistentVolumes
                      may name. They are never deleted.
                    items:
                      format: int64
                      minimum: 1
                      type: integer
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-type: set
                  maxGigabytes:
                    description: maxGigabytes is the most that the cluster's volumes
                      have together. Left out, it is 10240. Lowering it deletes none.
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - enabled
                type: object
            required:
            - controlPlaneRegions
            - hetznerSecretRef
            - sshKeys
            type: object
            x-kubernetes-validations:
            - fieldPath: .hcloudNetwork.enabled
              message: 'is immutable: create a new cluster to change it'
              rule: (has(self.hcloudNetwork) && self.hcloudNetwork.enabled) == (has(oldSelf.hcloudNetwork)
                && oldSelf.hcloudNetwork.enabled)
            - fieldPath: .controlPlaneLoadBalancer.enabled
              message: 'is immutable: create a new cluster to change it'
              rule: (has(self.controlPlaneLoadBalancer) && self.controlPlaneLoadBalancer.enabled)
                == (has(oldSelf.controlPlaneLoadBalancer) && oldSelf.controlPlaneLoadBalancer.enabled)
            - fieldPath: .controlPlaneLoadBalancer
              message: 'port and privateOnly are immutable: create a new cluster to
                change them'
              rule: '!has(self.controlPlaneLoadBalancer) || !has(oldSelf.controlPlaneLoadBalancer)
                || !self.controlPlaneLoadBalancer.enabled || (self.controlPlaneLoadBalancer.port
                == oldSelf.controlPlaneLoadBalancer.port && self.controlPlaneLoadBalancer.?privateOnly.orValue(false)
                == oldSelf.controlPlaneLoadBalancer.?privateOnly.orValue(false))'
            - fieldPath: .controlPlaneLoadBalancer.enableProxyProtocol
              message: 'cannot be switched off, since the control plane expects it:
                leave it true'
              rule: self.?controlPlaneLoadBalancer.?enableProxyProtocol.orValue(false)
                || !oldSelf.?controlPlaneLoadBalancer.?enableProxyProtocol.orValue(false)
            - fieldPath: .controlPlaneLoadBalancer.region
              message: 'is required: set the load balancer''s location, such as nbg1,
                or name an existing load balancer'
              rule: '!has(self.controlPlaneLoadBalancer) || !self.controlPlaneLoadBalancer.enabled
                || has(self.controlPlaneLoadBalancer.region) || (has(self.controlPlaneLoadBalancer.name)
                && self.controlPlaneLoadBalancer.name.size() > 0)'
            - fieldPath: .controlPlaneLoadBalancer.privateOnly
              message: 'needs a private network: set hcloudNetwork.enabled to true'
              rule: '!self.?controlPlaneLoadBalancer.?privateOnly.orValue(false) ||
                self.?hcloudNetwork.enabled.orValue(false)'
            - fieldPath: .nodeSetup.podNetwork
              message: 'Routes needs hcloudNetwork.podRoutes: set that to true, or
                set this to None and install a CNI'
              rule: self.?nodeSetup.?podNetwork.orValue('None') != 'Routes' || self.?hcloudNetwork.?podRoutes.orValue(false)
            - fieldPath: .nodeSetup.podNetwork
              message: 'WireGuard needs werft-node: set nodeAgent.enabled to true'
              rule: self.?nodeSetup.?podNetwork.orValue('None') != 'WireGuard' ||
                self.?nodeAgent.enabled.orValue(false)
            - fieldPath: .nodeAgent.enabled
              message: 'needs prepared nodes: set nodeSetup.enabled to true'
              rule: '!self.?nodeAgent.enabled.orValue(false) || self.?nodeSetup.enabled.orValue(false)'
            - fieldPath: .nodeAgent.enabled
              message: 'cannot be turned off, since the nodes depend on werft-node:
                leave it true, and set nodeAgent.networkPolicy or nodeAgent.firewall.enabled
                to false'
              rule: self.?nodeAgent.enabled.orValue(false) || !oldSelf.?nodeAgent.enabled.orValue(false)
            - fieldPath: .nodeAgent.networkPolicy
              message: 'needs Werft''s pod network: leave it out, and let your CNI
                enforce NetworkPolicy'
              rule: '!self.?nodeAgent.?networkPolicy.orValue(false) || self.?nodeSetup.?podNetwork.orValue(''None'')
                != ''None'''
            - fieldPath: .nodeSetup.podNetwork
              message: 'would replace the CNI that this cluster has: leave it None,
                or create a new cluster'
              rule: '!self.?nodeAgent.enabled.orValue(false) || self.?nodeSetup.?podNetwork.orValue(''None'')
                == ''None'' || oldSelf.?nodeSetup.?podNetwork.orValue(oldSelf.?hcloudNetwork.?podRoutes.orValue(false)
                ? ''Routes'' : ''None'') != ''None'''
            - fieldPath: .nodeSetup.podNetwork
              message: 'cannot become None, since werft-node connects this cluster''s
                pods: create a new cluster for a CNI of your own'
              rule: '!oldSelf.?nodeAgent.enabled.orValue(false) || oldSelf.?nodeSetup.?podNetwork.orValue(''None'')
                == ''None'' || self.?nodeSetup.?podNetwork.orValue(''None'') != ''None'''
            - fieldPath: .natGateway.enabled
              message: 'needs a private network: set hcloudNetwork.enabled to true'
              rule: '!self.?natGateway.enabled.orValue(false) || self.?hcloudNetwork.enabled.orValue(false)'
            - fieldPath: .natGateway.enabled
              message: 'needs the network''s default route: remove the route for 0.0.0.0/0
                from hcloudNetwork.routes, or set this to false to keep your own gateway'
              rule: '!self.?natGateway.enabled.orValue(false) || !has(self.hcloudNetwork)
                || !has(self.hcloudNetwork.routes) || !self.hcloudNetwork.routes.exists(r,
                r.destination == ''0.0.0.0/0'')'
            - fieldPath: .volumes.enabled
              message: 'needs werft-node, which mounts them: set nodeAgent.enabled
                to true'
              rule: '!self.?volumes.enabled.orValue(false) || self.?nodeAgent.enabled.orValue(false)'
          status:
            default:
              observedGeneration: -1
            description: status is the observed state.
            properties:
              conditions:
                description: |-
                  conditions are Ready, Paused, Deleting, ProjectReady, NetworkReady, RoutesReady, ConfigurationValid, LoadBalancerReady,
                  EndpointReady, FirewallsReady, PlacementGroupsReady, NATGatewayReady, NodeAgentReady, ServersAccountedFor,
                  VolumesReady, WorkloadSecretsReady and RemediationAllowed.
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
              controlPlaneLoadBalancer:
                description: controlPlaneLoadBalancer describes the load balancer.
                properties:
                  id:
                    description: id is the load balancer's ID.
                    format: int64
                    type: integer
                  internalIP:
                    description: internalIP is its address in the private network.
                    type: string
                  ipv4:
                    description: ipv4 is its public IPv4 address.
                    type: string
                  ipv6:
                    description: ipv6 is its public IPv6 address.
                    type: string
                  protected:
                    description: protected is true if it is protected from deletion.
                      Unless deleteProtection did that, it outlives the cluster.
                    type: boolean
                  proxyProtocolEnabled:
                    description: proxyProtocolEnabled is true if the API servers get
                      the proxy protocol.
                    type: boolean
                  region:
                    description: region is its location.
                    type: string
                  targets:
                    description: targets are where it sends connections.
                    items:
                      description: TargetStatus is a target of a load balancer.
                      properties:
                        ip:
                          description: ip is the address of a bare-metal host.
                          type: string
                        leaving:
                          description: leaving is true for an ip target whose machine
                            is being deleted, or has been.
                          type: boolean
                        serverID:
                          description: serverID is the ID of a cloud server.
                          format: int64
                          type: integer
                        type:
                          description: type is server or ip.
                          type: string
                      required:
                      - type
                      type: object
                    type: array
                type: object
              failureDomains:
                description: failureDomains are the locations in controlPlaneRegions.
                items:
                  description: |-
                    FailureDomain is the Schema for Cluster API failure domains.
                    It allows controllers to understand how many failure domains a cluster can optionally span across.
                  properties:
                    attributes:
                      additionalProperties:
                        type: string
                      description: attributes is a free form map of attributes an
                        infrastructure provider might use or require.
                      type: object
                    controlPlane:
                      description: controlPlane determines if this failure domain
                        is suitable for use by control plane machines.
                      type: boolean
                    name:
                      description: name is the name of the failure domain.
                      maxLength: 256
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                type: array
              hcloudFirewalls:
                description: hcloudFirewalls describes the firewalls.
                items:
                  description: FirewallStatus describes a firewall at Hetzner.
                  properties:
                    existing:
                      description: existing is true if the provider did not create
                        the firewall, which therefore outlives the cluster.
                      type: boolean
                    id:
                      description: id is the firewall's ID.
                      format: int64
                      type: integer
                    name:
                      description: name is the firewall's name in the spec.
                      type: string
                  required:
                  - id
                  - name
                  type: object
                type: array
              hcloudPlacementGroups:
                description: hcloudPlacementGroups describes the placement groups.
                items:
                  description: PlacementGroupStatus describes a placement group at
                    Hetzner.
                  properties:
                    id:
                      description: id is the group's ID.
                      format: int64
                      type: integer
                    name:
                      description: name is the group's name in the spec. Overflow
                        groups repeat it.
                      type: string
                    servers:
                      description: servers are the IDs of its members.
                      items:
                        format: int64
                        type: integer
                      type: array
                  type: object
                type: array
              initialization:
                description: initialization tells Cluster API when machines can be
                  created.
                properties:
                  provisioned:
                    description: provisioned turns true once the infrastructure is
                      first usable, and stays so.
                    type: boolean
                type: object
              monthlyCost:
                description: monthlyCost is the price of the cluster's cloud servers,
                  their addresses, its volumes, its NAT gateway and its load balancer.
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
              natGateway:
                description: natGateway describes the NAT gateway.
                properties:
                  internalIP:
                    description: internalIP is the server's address in the network.
                    type: string
                  ipv4:
                    description: ipv4 is the address that the cluster's outbound connections
                      come from.
                    type: string
                  primaryIPID:
                    description: primaryIPID is the ID of that address.
                    format: int64
                    type: integer
                  serverID:
                    description: serverID is the ID of the gateway's server.
                    format: int64
                    type: integer
                  upSince:
                    description: |-
                      upSince is since when the server has been seen to run with its address and the network's default route.
                      It is absent while the gateway is down.
                    format: date-time
                    type: string
                type: object
              networkStatus:
                description: networkStatus describes the private network.
                properties:
                  existing:
                    description: existing is true if the provider did not create the
                      network, which therefore outlives the cluster.
                    type: boolean
                  id:
                    description: id is the network's ID.
                    format: int64
                    type: integer
                type: object
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes. It is -1 until there is a Ready condition.
                format: int64
                type: integer
              offeredOwnerID:
                description: offeredOwnerID is the ID of another cluster of this name,
                  whose resources the provider has offered for a takeover.
                maxLength: 63
                type: string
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
              serviceLoadBalancers:
                description: serviceLoadBalancers describes the load balancers of
                  Services.
                items:
                  description: ServiceLoadBalancerStatus describes the load balancer
                    of a Service.
                  properties:
                    id:
                      description: id is the load balancer's ID.
                      format: int64
                      type: integer
                    service:
                      description: service is the Service's namespace and name, with
                        a slash between them.
                      maxLength: 127
                      type: string
                    type:
                      description: type is the load balancer's type.
                      maxLength: 63
                      type: string
                  required:
                  - id
                  - service
                  - type
                  type: object
                maxItems: 2000
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
