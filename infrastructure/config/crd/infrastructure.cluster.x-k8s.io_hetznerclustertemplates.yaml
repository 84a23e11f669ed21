---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: hetznerclustertemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HetznerClusterTemplate
    listKind: HetznerClusterTemplateList
    plural: hetznerclustertemplates
    shortNames:
    - hcclt
    singular: hetznerclustertemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: HetznerClusterTemplate is the template from which a ClusterClass
          creates HetznerClusters.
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
                description: template describes the HetznerClusters that are made
                  from it.
                properties:
                  metadata:
                    description: metadata holds labels and annotations for the HetznerCluster.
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
                    description: spec is the HetznerCluster's spec.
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
                            - message: 'must be a DNS name or an IP address alone,
                                such as api.example.com: remove any https://, path,
                                brackets, white space or line break, and put the port
                                into port'
                              rule: self.size() == 0 || isIP(self) || (self.matches('^([A-Za-z0-9_]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?[.])*[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?[.]?$')
                                && !self.matches('(^|[.])[0-9]+[.]?$'))
                          port:
                            description: port is the TCP port. Left out or 0, it is
                              controlPlaneLoadBalancer.port.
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
                            description: enabled is false for a cluster whose endpoint
                              is served by something else. Immutable.
                            type: boolean
                          extraServices:
                            description: |-
                              extraServices are further ports that are forwarded to the control plane machines. Each needs a listenPort
                              of its own. Where an adopted or copied cluster repeats one, the API server gets that port, or else the last service that names it.
                            items:
                              description: ServiceSpec is a port that the load balancer
                                forwards.
                              properties:
                                destinationPort:
                                  description: destinationPort is where connections
                                    are sent. Left out, it is listenPort for tcp and
                                    80 otherwise.
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                                listenPort:
                                  description: listenPort is where clients connect.
                                    Left out, it is 80 for http and 443 for https.
                                    tcp needs it.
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
                                description: intervalSeconds is the time between two
                                  checks. Left out, it is 15.
                                format: int32
                                maximum: 60
                                minimum: 3
                                type: integer
                              path:
                                description: path is the URL path, such as /readyz.
                                  Left out, it is /.
                                maxLength: 256
                                type: string
                              port:
                                description: port is the port that is probed. Left
                                  out, it is the API servers' port.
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
                                description: response is text that the answer must
                                  contain.
                                maxLength: 256
                                type: string
                              retries:
                                description: retries is how many checks must fail
                                  before a target is unhealthy. Left out, it is 3.
                                format: int32
                                maximum: 5
                                minimum: 1
                                type: integer
                              statusCodes:
                                description: statusCodes are the codes that count
                                  as healthy, where ? stands for a digit. Left out,
                                  they are 2?? and 3??.
                                items:
                                  maxLength: 16
                                  type: string
                                maxItems: 20
                                type: array
                              timeoutSeconds:
                                description: timeoutSeconds is how long one check
                                  may take. Left out, it is 10, or the interval if
                                  that is shorter.
                                format: int32
                                maximum: 60
                                minimum: 1
                                type: integer
                            required:
                            - protocol
                            type: object
                            x-kubernetes-validations:
                            - message: 'path, domain, response and statusCodes have
                                no meaning for tcp: set protocol to http or https,
                                or remove them'
                              rule: self.protocol != 'tcp' || ((!has(self.path) ||
                                self.path.size() == 0) && (!has(self.domain) || self.domain.size()
                                == 0) && (!has(self.response) || self.response.size()
                                == 0) && self.?statusCodes.orValue([]).size() == 0)
                          name:
                            description: |-
                              name selects an existing load balancer instead of a new one. It is never deleted or resized, and the
                              services and targets that the provider did not add are left alone. It cannot change once in use.
                            maxLength: 128
                            type: string
                          port:
                            default: 6443
                            description: port is where the API servers listen, and
                              so where connections are sent. Immutable.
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
                            description: targetAddressFamily says by which addresses
                              bare-metal control planes are targets. Left out, it
                              is dualstack.
                            enum:
                            - ipv4
                            - ipv6
                            - dualstack
                            type: string
                          type:
                            default: lb11
                            description: type is the size of a load balancer that
                              the provider created.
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
                              description: existing selects the firewall of this name
                                in the project. It is applied, and never edited or
                                deleted.
                              type: boolean
                            name:
                              description: name is the name of an existing firewall.
                                A new one's name is prefixed with the cluster's.
                              maxLength: 128
                              minLength: 1
                              type: string
                            role:
                              default: All
                              description: role says which servers the firewall is
                                applied to.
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
                                    description: description is shown in Hetzner's
                                      console.
                                    maxLength: 255
                                    type: string
                                  destinationIPs:
                                    description: destinationIPs are the ranges that
                                      servers may connect to.
                                    items:
                                      description: CIDR is an address range, such
                                        as 10.0.0.0/16.
                                      maxLength: 43
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be an address range without
                                          host bits, such as 10.0.0.0/16; write a
                                          single address as 192.0.2.1/32
                                        rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  direction:
                                    default: in
                                    description: direction is in for traffic to the
                                      server, and out for traffic from it.
                                    enum:
                                    - in
                                    - out
                                    type: string
                                  port:
                                    description: 'port is a port or a range, as a
                                      string: "22" or "30000-32767".'
                                    maxLength: 11
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be a port or a rising range from
                                        1 to 65535, such as 22 or 30000-32767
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
                                    description: sourceIPs are the ranges that may
                                      connect. Everyone is 0.0.0.0/0 and ::/0.
                                    items:
                                      description: CIDR is an address range, such
                                        as 10.0.0.0/16.
                                      maxLength: 43
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be an address range without
                                          host bits, such as 10.0.0.0/16; write a
                                          single address as 192.0.2.1/32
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
                                  message: is required for tcp and udp (1-65535 for
                                    all ports), and must be left out for other protocols
                                  rule: has(self.port) == (self.protocol in ['tcp',
                                    'udp'])
                                - message: 'direction in takes sourceIPs, and direction
                                    out takes destinationIPs: set the one and remove
                                    the other'
                                  rule: 'self.direction == ''in'' ? has(self.sourceIPs)
                                    && !has(self.destinationIPs) : has(self.destinationIPs)
                                    && !has(self.sourceIPs)'
                              maxItems: 50
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .rules
                            message: 'an existing firewall keeps its own rules: remove
                              them here, or remove existing'
                            rule: '!self.?existing.orValue(false) || self.?rules.orValue([]).size()
                              == 0'
                        maxItems: 10
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                        x-kubernetes-validations:
                        - message: 'Hetzner allows five firewalls on one server: merge
                            the rules of some'
                          rule: self.filter(f, f.role != 'Worker').size() <= 5 &&
                            self.filter(f, f.role != 'ControlPlane').size() <= 5
                      hcloudLabels:
                        additionalProperties:
                          type: string
                        description: hcloudLabels are put on every resource that the
                          provider creates, and updated without a rollout.
                        maxProperties: 256
                        type: object
                        x-kubernetes-validations:
                        - message: 'a label''s key may have 317 characters and its
                            value 63: shorten it'
                          rule: self.all(k, k.size() <= 317 && self[k].size() <= 63)
                      hcloudNetwork:
                        description: hcloudNetwork describes the private network.
                          Left out, there is none.
                        properties:
                          cidrBlock:
                            default: 10.0.0.0/16
                            description: |-
                              cidrBlock is the range of a new network: a /24 or larger inside 10.0.0.0/8, 172.16.0.0/12 or
                              192.168.0.0/16. An existing network has its own. Host bits are ignored. Immutable.
                            maxLength: 43
                            type: string
                          enabled:
                            description: enabled puts all cloud servers and the load
                              balancer in a private network. Immutable.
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
                            description: routes are further routes to keep, such as
                              0.0.0.0/0 to a NAT gateway of your own.
                            items:
                              description: Route sends a range of addresses to a server
                                in the network.
                              properties:
                                destination:
                                  description: destination is a private range, or
                                    0.0.0.0/0.
                                  maxLength: 43
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be 0.0.0.0/0 or lie inside 10.0.0.0/8,
                                      172.16.0.0/12 or 192.168.0.0/16
                                    rule: '!isCIDR(self) || self == ''0.0.0.0/0''
                                      || [''10.0.0.0/8'', ''172.16.0.0/12'', ''192.168.0.0/16''].exists(r,
                                      cidr(r).containsCIDR(cidr(self)))'
                                  - message: must be an address range without host
                                      bits, such as 10.0.0.0/16; write a single address
                                      as 192.0.2.1/32
                                    rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                                gateway:
                                  description: gateway is the private IPv4 address
                                    of the server that gets the packets.
                                  maxLength: 15
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be an IPv4 address in the network,
                                      such as 10.0.0.2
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
                        - message: 'name, routes and podRoutes need a network: set
                            enabled to true, or remove them'
                          rule: self.enabled || (!self.?podRoutes.orValue(false) &&
                            self.?routes.orValue([]).size() == 0 && !has(self.name))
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
                              description: type is the kind of group. Hetzner has
                                only spread.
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
                                description: hcloudToken is the entry that holds a
                                  Read & Write API token of the Hetzner Cloud project.
                                maxLength: 253
                                type: string
                              hetznerRobotPassword:
                                default: hetzner-robot-password
                                description: hetznerRobotPassword is the entry that
                                  holds the password of the Robot webservice user.
                                maxLength: 253
                                type: string
                              hetznerRobotUser:
                                default: hetzner-robot-user
                                description: hetznerRobotUser is the entry that holds
                                  the name of the Robot webservice user.
                                maxLength: 253
                                type: string
                              sshKey:
                                default: hcloud-ssh-key-name
                                description: sshKey is the entry that holds the name
                                  of an SSH key to add to every cloud server. It may
                                  be missing.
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
                            description: enabled installs metrics-server, unless the
                              cluster has one of its own. False removes it again.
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
                        description: natGateway gives the private network a way to
                          the internet, from one fixed address. Left out, there is
                          none.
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
                        description: nodeAgent makes the provider keep werft-node
                          in the workload cluster. Left out, nothing is installed.
                        properties:
                          enabled:
                            description: enabled installs werft-node. It cannot be
                              turned off again, but each of its parts can.
                            type: boolean
                          firewall:
                            description: firewall closes the nodes' public interfaces.
                            properties:
                              enabled:
                                description: enabled closes all other ports. Left
                                  out, it is on.
                                type: boolean
                              rules:
                                description: rules open further ports. On a cloud
                                  server, so do the inbound rules of its hcloudFirewalls.
                                items:
                                  description: NodeFirewallRule lets some traffic
                                    in.
                                  properties:
                                    description:
                                      description: description is for people.
                                      maxLength: 255
                                      type: string
                                    port:
                                      description: 'port is a port or a range, as
                                        a string: "443" or "30000-32767".'
                                      maxLength: 11
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be a port or a rising range
                                          from 1 to 65535, such as 443 or 30000-32767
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
                                      description: role says which nodes the rule
                                        is for.
                                      enum:
                                      - All
                                      - ControlPlane
                                      - Worker
                                      type: string
                                    sourceIPs:
                                      description: sourceIPs are the ranges that may
                                        connect. Everyone is 0.0.0.0/0 and ::/0.
                                      items:
                                        description: CIDR is an address range, such
                                          as 10.0.0.0/16.
                                        maxLength: 43
                                        type: string
                                        x-kubernetes-validations:
                                        - message: must be an address range without
                                            host bits, such as 10.0.0.0/16; write
                                            a single address as 192.0.2.1/32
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
                                    message: is required for tcp, udp and sctp (1-65535
                                      for all ports), and must be left out for other
                                      protocols
                                    rule: has(self.port) == (self.protocol in ['tcp',
                                      'udp', 'sctp'])
                                maxItems: 50
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                          image:
                            description: image replaces the image of the provider's
                              own release.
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
                              description: PullSecretRef names a Secret in the same
                                namespace.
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
                            description: networkPolicy enforces NetworkPolicy. Left
                              out, it is on unless you bring a CNI.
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
                            description: downloads says where nodes get the programs
                              that their image lacks.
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
                                    description: url is what the files' paths are
                                      appended to.
                                    maxLength: 1024
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be an address such as https://mirror.example.com/path,
                                        without white space, a query or a fragment
                                      rule: self.matches('^(?i:https?)://[^/?#[:space:]][^?#[:space:]]*$')
                                        && isURL(self)
                                  version:
                                    description: version is the release to install.
                                      Left out, it is v1.8.0.
                                    maxLength: 64
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be a release with its leading
                                        v, such as v1.8.0
                                      rule: self.matches('^v[0-9A-Za-z.-]+$')
                                type: object
                                x-kubernetes-validations:
                                - message: 'secretName needs url: set the address
                                    of the server that the credentials are for'
                                  rule: '!has(self.secretName) || self.secretName.size()
                                    == 0 || has(self.url)'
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
                                    description: url is what the files' paths are
                                      appended to.
                                    maxLength: 1024
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be an address such as https://mirror.example.com/path,
                                        without white space, a query or a fragment
                                      rule: self.matches('^(?i:https?)://[^/?#[:space:]][^?#[:space:]]*$')
                                        && isURL(self)
                                type: object
                                x-kubernetes-validations:
                                - message: 'secretName needs url: set the address
                                    of the server that the credentials are for'
                                  rule: '!has(self.secretName) || self.secretName.size()
                                    == 0 || has(self.url)'
                            type: object
                          enabled:
                            description: |-
                              enabled adds the set-up to each machine's cloud-init bootstrap data. It installs containerd and
                              Kubernetes, gives kubeadm the node's address, and keeps pods from reading the user data.
                            type: boolean
                          packages:
                            description: packages are further packages to install
                              with apt, each as "name" or "name=version".
                            items:
                              maxLength: 128
                              type: string
                              x-kubernetes-validations:
                              - message: must be one package's name in lower case,
                                  such as nfs-common, optionally followed by =version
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
                            description: registryMirrors are asked for images before
                              their registry is, in this order.
                            items:
                              description: RegistryMirror is a registry that serves
                                another's images.
                              properties:
                                registry:
                                  description: registry is the host in the images'
                                    names, such as docker.io, or "*" for every registry.
                                  maxLength: 260
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a host alone, such as docker.io
                                      or registry.example.com:5000, or * for every
                                      registry
                                    rule: self == '*' || self.matches('^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?$')
                                secretName:
                                  description: |-
                                    secretName names a Secret with "username" and "password", with "ca.crt" for a private certificate
                                    authority, or with all three.
                                  maxLength: 253
                                  type: string
                                url:
                                  description: url is the mirror's address. A path
                                    is the whole root of its API, such as /v2/dockerhub.
                                  maxLength: 1024
                                  type: string
                                  x-kubernetes-validations:
                                  - message: 'must hold no credentials: put them into
                                      a Secret, and set secretName'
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
                              - message: must be one IP address that pods can reach,
                                  such as 185.12.64.1
                                rule: isIP(self) && ip(self).isGlobalUnicast()
                            maxItems: 3
                            type: array
                            x-kubernetes-list-type: atomic
                          sandboxImage:
                            description: sandboxImage is the image that holds each
                              pod's namespaces. Left out, it is the one that kubeadm
                              names.
                            maxLength: 512
                            type: string
                            x-kubernetes-validations:
                            - message: must be an image with its registry and tag,
                                such as registry.k8s.io/pause:3.10.2
                              rule: self.matches('^([A-Za-z0-9.:-]+/[a-z0-9._/-]+[:@][A-Za-z0-9._:@-]+)?$')
                        required:
                        - enabled
                        type: object
                      serviceLoadBalancers:
                        description: serviceLoadBalancers makes the provider serve
                          the Services of the type LoadBalancer. Left out, it serves
                          none.
                        properties:
                          allowedCertificates:
                            description: allowedCertificates are the project's certificates
                              that Services may use, by name or ID. Left out, none
                              is allowed.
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
                            description: allowedTypes are the load balancer types
                              that Services may ask for, such as lb11. Left out, all
                              are allowed.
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
                            description: maxCount is the most load balancers that
                              the cluster's Services get. Left out, it is 50. Lowering
                              it deletes none.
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
                            description: hcloud are the keys put on new cloud servers
                              whose machine names none.
                            items:
                              description: SSHKey names an SSH key that is stored
                                in the Hetzner Cloud project.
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
                          robotRescueSecretRef:
                            description: robotRescueSecretRef names the key pair with
                              which the provider logs in to the rescue system.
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
                        type: object
                      volumes:
                        description: volumes makes the provider serve PersistentVolumeClaims
                          with Hetzner volumes. Left out, it serves none.
                        properties:
                          deletionPolicy:
                            description: deletionPolicy says what becomes of the cluster's
                              volumes when the cluster is deleted. Left out, it is
                              Retain.
                            enum:
                            - Retain
                            - Delete
                            type: string
                          enabled:
                            description: enabled adds a StorageClass for Hetzner volumes,
                              which is the default one while no other is.
                            type: boolean
                          imports:
                            description: imports are the IDs of existing volumes that
                              PersistentVolumes may name. They are never deleted.
                            items:
                              format: int64
                              minimum: 1
                              type: integer
                            maxItems: 1000
                            type: array
                            x-kubernetes-list-type: set
                          maxGigabytes:
                            description: maxGigabytes is the most that the cluster's
                              volumes have together. Left out, it is 10240. Lowering
                              it deletes none.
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
