[[- /* The infrastructure specs that all flavors and the ClusterClass share. */ -]]

[[- define "clusterNetwork" -]]
clusterNetwork:
  pods:
    cidrBlocks: ["[[ var "POD_CIDR" ]]"]
  services:
    cidrBlocks: ["[[ var "SERVICE_CIDR" ]]"]
[[- end ]]

[[- define "availabilityGates" -]]
# The Cluster is not Available while werft-node fails.
availabilityGates:
  - conditionType: NodeAgentReady
[[- end ]]

[[- define "failureDomain" -]]
failureDomain: "[[ var "HCLOUD_REGION" ]]" # A volume attaches only to servers in its own location.
[[- end ]]

[[- define "hetznerCluster" -]]
hetznerSecretRef:
  name: "[[ var "HETZNER_SECRET_NAME" ]]"
  key:
    hcloudToken: hcloud
    [[- if .BareMetal ]]
    hetznerRobotUser: robot-user
    hetznerRobotPassword: robot-password
    [[- end ]]
[[- if not .CloudControllerManager ]]
# The provider does a cloud controller manager's work on Nodes, so the cluster needs no token.
initializeNodes: true
skipCreatingHetznerSecretInWorkloadCluster: true
[[- end ]]
[[ include "nodeSetup" . ]]
[[- if not .OwnCNI ]]
[[ include "nodeAgent" . ]]
volumes: {enabled: [[ var "VOLUMES_ENABLED" ]]}
[[- end ]]
[[- if not .CloudControllerManager ]]
serviceLoadBalancers: {enabled: [[ var "SERVICE_LOAD_BALANCERS_ENABLED" ]]}
[[- end ]]
metricsServer: {enabled: [[ var "METRICS_SERVER_ENABLED" ]]}
sshKeys:
  hcloud:
    - name: "[[ var "SSH_KEY_NAME" ]]"
  [[- if .BareMetal ]]
  robotRescueSecretRef:
    [[- include "bareMetalKey" . | nindent 4 ]]
  [[- end ]]
controlPlaneRegions: ["[[ var "HCLOUD_REGION" ]]"]
controlPlaneEndpoint: {port: 443} # The provider fills in the host.
controlPlaneLoadBalancer:
  region: "[[ var "HCLOUD_REGION" ]]"
  [[- if .Large ]]
  type: "[[ var "HCLOUD_LOAD_BALANCER_TYPE" ]]"
  [[- end ]]
  # Its address is the endpoint for good. The provider lifts the protection when the cluster is deleted.
  deleteProtection: true
  [[- if .Private ]]
  privateOnly: [[ var "HCLOUD_LOAD_BALANCER_PRIVATE_ONLY" ]]
  [[- end ]]
  [[- if .BareMetalControlPlane ]]
  targetAddressFamily: ipv4
  [[- end ]]
  # A server is a target from the start. It gets requests only while its API server is ready for them.
  healthCheck:
    protocol: https
    path: /readyz
    intervalSeconds: 3
    timeoutSeconds: 2
[[- if .Network ]]
hcloudNetwork:
  enabled: true
  [[- if .Private ]]
  [[- lineIfSet "HCLOUD_NETWORK_NAME" `name: "%s"` | nindent 2 ]]
  [[- end ]]
  networkZone: "[[ var "HCLOUD_NETWORK_ZONE" ]]"
  cidrBlock: "[[ var "HCLOUD_NETWORK_CIDR" ]]"
  subnetCidrBlock: "[[ var "HCLOUD_SUBNET_CIDR" ]]"
  [[- if not .OwnCNI ]]
  podRoutes: true
  [[- end ]]
[[- if .Private ]]
natGateway:
  [[- lineIfSet "HCLOUD_NAT_PRIMARY_IP_NAME" `primaryIPName: "%s"` | nindent 2 ]]
  # A network of your own has a gateway of your own, unless you name a primary IP for one.
  enabled: [[ ifSet "HCLOUD_NAT_PRIMARY_IP_NAME" "true #" ]][[ ifSet "HCLOUD_NETWORK_NAME" "false #" ]]true
[[- else ]]
# Guards the public interfaces. Nodes and the load balancer talk over the private network.
hcloudFirewalls:
  - name: nodes
    role: All
    rules:
      - description: Ping and path MTU discovery
        direction: in
        protocol: icmp
        sourceIPs: ["0.0.0.0/0", "::/0"]
      [[- if .Mesh ]]
      - description: WireGuard, for the nodes of the other members
        direction: in
        protocol: udp
        port: "41641"
        sourceIPs: ["0.0.0.0/0", "::/0"]
      [[- end ]]
[[- end ]]
[[- end ]]
hcloudPlacementGroups:
  [[- if not .BareMetalControlPlane ]]
  - name: control-plane
    type: spread
  [[- end ]]
  [[- if not .Large ]]
  - name: workers
    type: spread
    overflow: true
  [[- end ]]
[[- end ]]

[[- define "nodeSetup" -]]
nodeSetup:
  enabled: true
  podNetwork: [[ if .OwnCNI ]]None[[ else ]][[ var "POD_NETWORK" ]][[ end ]]
  downloads:
    kubernetes:
      url: "[[ var "KUBERNETES_DOWNLOAD_URL" ]]"
    cniPlugins:
      url: "[[ var "CNI_PLUGINS_DOWNLOAD_URL" ]]"
      version: "[[ var "CNI_PLUGINS_VERSION" ]]"
  [[- if .Private ]]
  [[- /* A substitution cannot both split and default, and clusterctl takes the default from the first mention. */]]
  # [[ var "DNS_SERVERS" ]], as a list. An empty list stands for Hetzner's resolvers.
  resolvers: [${DNS_SERVERS// /, }]
  [[- end ]]
[[- end ]]

[[- define "nodeAgent" -]]
nodeAgent:
  enabled: [[ var "NODE_AGENT_ENABLED" ]]
  [[- if not .Class ]]
  [[- lineIfSet "NODE_AGENT_IMAGE" `image: "%s"` | nindent 2 ]]
  [[- lineIfSet "WERFT_IMAGE_PULL_SECRET" `imagePullSecrets: [{name: "%s"}]` | nindent 2 ]]
  [[- end ]]
[[- end ]]

[[- define "controlPlaneMachine" -]]
type: "[[ var "HCLOUD_CONTROL_PLANE_MACHINE_TYPE" ]]"
imageName: "[[ var "HCLOUD_CONTROL_PLANE_IMAGE_NAME" ]]"
placementGroupName: control-plane
[[- template "publicNetwork" . ]]
[[- end ]]

[[- define "workerMachine" -]]
type: "[[ var "HCLOUD_WORKER_MACHINE_TYPE" ]]"
imageName: "[[ var "HCLOUD_WORKER_IMAGE_NAME" ]]"
[[- if not .Large ]]
placementGroupName: workers
[[- end ]]
[[- template "publicNetwork" . ]]
[[- end ]]

[[- define "publicNetwork" ]]
[[- if .Private ]]
publicNetwork:
  enableIPv4: false
  enableIPv6: false
[[- end ]]
[[- end ]]

[[- define "healthCheck" -]]
checks:
  [[- if .Large ]]
  # Many new servers at once wait for Hetzner's rate limit, which allows about 3,000 in an hour.
  nodeStartupTimeoutSeconds: 3600
  [[- else ]]
  nodeStartupTimeoutSeconds: 900
  [[- end ]]
  unhealthyNodeConditions:
    - type: Ready
      status: Unknown
      timeoutSeconds: 300
    - type: Ready
      status: "False"
      # Room for the pod network to start: until then no Node is Ready.
      timeoutSeconds: 900
remediation:
  templateRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "[[ if .Class ]]werft[[ else ]]${CLUSTER_NAME}[[ end ]]-reboot"
[[- end ]]

[[- /* Takes its name. */ -]]
[[- define "remediationTemplate" -]]
# An unhealthy server is rebooted once, and replaced if that does not help.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "[[ . ]]"
spec:
  template:
    spec:
      strategy:
        retryLimit: 1
        timeout: 5m0s
[[- end ]]
