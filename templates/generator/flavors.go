package main

// flavor is one generated file. The files in base/ read its exported fields.
type flavor struct {
	file    string
	source  string // in base/
	summary string
	aliases []string // further file names, written as symbolic links
	// overrides replace entries of defaults in this file.
	overrides map[string]string
	// forGit adds the annotations against pruning. They would take the default manifest past its 264 lines.
	forGit bool

	// OwnCNI leaves pod networking to an add-on that the user installs, and installs no werft-node.
	OwnCNI bool
	// CloudControllerManager leaves Nodes to Hetzner's cloud controller manager, and gives it the token.
	CloudControllerManager bool
	// Private puts servers without public addresses behind a NAT gateway.
	Private bool
	// BareMetal adds workers on dedicated servers. Those cannot join a cloud network unaided.
	BareMetal bool
	// BareMetalControlPlane puts the control plane on dedicated servers too.
	BareMetalControlPlane bool
	// Large leaves out what Hetzner limits to a number of servers, and rolls out several workers at once.
	Large bool
	// Mesh joins a ClusterMesh of werft-mesh, with a CoreDNS that knows its Services.
	Mesh bool
	// Class marks the ClusterClass, which takes its values from each Cluster and none from clusterctl.
	Class bool
}

// Network reports whether the nodes share a private network. Without one, they use their public addresses.
func (f flavor) Network() bool { return !f.BareMetal && !f.Large }

// SpareRoutes reports whether the pod CIDRs are left to werft-hetzner. In the ClusterClass that would replace the
// control planes of all its Clusters.
func (f flavor) SpareRoutes() bool { return f.Network() && !f.OwnCNI && !f.Class }

var flavors = []flavor{
	{
		file:    "cluster-template.yaml",
		source:  "cluster-template.yaml",
		summary: "A cluster that works after one apply and holds no Hetzner credentials.",
	},
	{
		file:    "cluster-template-own-cni.yaml",
		source:  "cluster-template.yaml",
		summary: "A cluster whose Nodes turn Ready once you have installed a CNI.",
		OwnCNI:  true,
	},
	{
		file:    "cluster-template-own-cni-ccm.yaml",
		source:  "cluster-template.yaml",
		summary: "A cluster on which you install a CNI and Hetzner's cloud controller manager.",
		// CAPH's flavors of these names expect the same two add-ons.
		aliases:                []string{"cluster-template-hcloud.yaml", "cluster-template-hcloud-network.yaml"},
		OwnCNI:                 true,
		CloudControllerManager: true,
	},
	{
		file:    "cluster-template-private.yaml",
		source:  "cluster-template.yaml",
		summary: "Servers without public addresses, behind a NAT gateway.",
		Private: true,
	},
	{
		file:      "cluster-template-hybrid.yaml",
		source:    "cluster-template.yaml",
		summary:   "A control plane in the cloud and workers on dedicated servers, connected by WireGuard.",
		overrides: map[string]string{"POD_NETWORK": "WireGuard"},
		BareMetal: true,
	},
	{
		file:                  "cluster-template-baremetal.yaml",
		source:                "cluster-template.yaml",
		summary:               "A control plane and workers on dedicated servers, connected by WireGuard.",
		BareMetal:             true,
		BareMetalControlPlane: true,
		// maxSurge is derived from it, which leaves no room for a default. clusterctl generate cluster always sets it.
		overrides: map[string]string{"CONTROL_PLANE_MACHINE_COUNT": required, "POD_NETWORK": "WireGuard"},
	},
	{
		file:    "cluster-template-large.yaml",
		source:  "cluster-template.yaml",
		summary: "More than the 100 servers of a private network, connected by WireGuard.",
		overrides: map[string]string{
			"HCLOUD_CONTROL_PLANE_MACHINE_TYPE": "ccx33",
			"POD_CIDR":                          "10.128.0.0/12", // a /24 for each of 4,096 nodes
			"POD_NETWORK":                       "WireGuard",
		},
		Large: true,
	},
	{
		file:    "cluster-template-mesh.yaml",
		source:  "cluster-template.yaml",
		summary: "The default cluster, with a pod CIDR of its own, as a member of a ClusterMesh.",
		// The network holds every member's pods. So it can route this cluster's, and none of them is masqueraded.
		overrides: map[string]string{"HCLOUD_NETWORK_CIDR": "10.0.0.0/8", "POD_CIDR": required},
		Mesh:      true,
	},
	{
		file:    "cluster-template-topology.yaml",
		source:  "cluster-template-topology.yaml",
		summary: "The default cluster, made from the ClusterClass werft.",
		forGit:  true,
	},
	{
		file:    "clusterclass-werft.yaml",
		source:  "clusterclass-werft.yaml",
		summary: "A ClusterClass whose defaults give the default cluster.",
		forGit:  true,
		overrides: map[string]string{
			"VOLUMES_ENABLED":           "true", // A patch turns them off without werft-node.
			"BAREMETAL_HOST_POOL":       required,
			"BAREMETAL_SSH_SECRET_NAME": required,
		},
		Class: true,
	},
}

const (
	required = ""
	// empty is an empty string in YAML. clusterctl takes a variable with an empty default for a required one.
	empty = `""`
)

// defaults holds every clusterctl variable but CLUSTER_NAME. clusterctl takes whichever default of a variable it
// meets first as the one to list, so they have to agree, and are written only here.
var defaults = map[string]string{
	"BAREMETAL_HOST_POOL":               "${CLUSTER_NAME}",
	"BAREMETAL_IMAGE_PATH":              "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst",
	"BAREMETAL_SSH_SECRET_NAME":         "robot-ssh",
	"BAREMETAL_SWRAID":                  "0",
	"BAREMETAL_WORKER_COUNT":            "1",
	"CNI_PLUGINS_DOWNLOAD_URL":          "https://github.com/containernetworking/plugins/releases/download",
	"CNI_PLUGINS_VERSION":               "v1.8.0",
	"CONTROL_PLANE_MACHINE_COUNT":       "1",
	"COREDNS_IMAGE_TAG":                 "v1.14.6", // that of the default version's kubeadm
	"DNS_SERVERS":                       "185.12.64.1 185.12.64.2",
	"HCLOUD_CONTROL_PLANE_IMAGE_NAME":   "ubuntu-24.04",
	"HCLOUD_CONTROL_PLANE_MACHINE_TYPE": "cpx22",
	"HCLOUD_LOAD_BALANCER_PRIVATE_ONLY": "false",
	"HCLOUD_LOAD_BALANCER_TYPE":         "lb21", // 20,000 connections, and each node holds three
	"HCLOUD_NAT_PRIMARY_IP_NAME":        empty,
	"HCLOUD_NETWORK_CIDR":               "10.0.0.0/16",
	"HCLOUD_NETWORK_NAME":               empty,
	"HCLOUD_NETWORK_ZONE":               "eu-central",
	"HCLOUD_REGION":                     "nbg1",
	"HCLOUD_SUBNET_CIDR":                "10.0.0.0/24",
	"HCLOUD_WORKER_IMAGE_NAME":          "ubuntu-24.04",
	"HCLOUD_WORKER_MACHINE_TYPE":        "cpx22",
	"HETZNER_SECRET_NAME":               "hcloud",
	"KUBERNETES_DOWNLOAD_URL":           "https://dl.k8s.io",
	"KUBERNETES_VERSION":                "v1.37.2",
	"MESH_NAME":                         "mesh",
	"METRICS_SERVER_ENABLED":            "true",
	"NODE_AGENT_ENABLED":                "true",
	"NODE_AGENT_IMAGE":                  empty,
	"POD_CIDR":                          "10.0.128.0/17", // a /24 for each of 128 nodes; a network takes 100 servers
	"POD_NETWORK":                       "Routes",
	"SERVICE_CIDR":                      "10.96.0.0/12",
	"SERVICE_LOAD_BALANCERS_ENABLED":    "true",
	"SSH_KEY_NAME":                      required,
	"VOLUMES_ENABLED":                   "${NODE_AGENT_ENABLED:=true}", // werft-node mounts them
	"WERFT_IMAGE_PULL_SECRET":           empty,
	"WORKER_MACHINE_COUNT":              "0", // clusterctl's own default, which wins over any other
}
