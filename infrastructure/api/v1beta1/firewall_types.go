package v1beta1

// Role selects machines by what they do.
// +kubebuilder:validation:Enum=All;ControlPlane;Worker
type Role string

// The roles.
const (
	RoleAll          Role = "All"
	RoleControlPlane Role = "ControlPlane"
	RoleWorker       Role = "Worker"
)

// Covers reports whether the role selects a control plane machine, or else a worker.
func (r Role) Covers(controlPlane bool) bool {
	return r == RoleAll || (r == RoleControlPlane) == controlPlane
}

// FirewallSpec describes a firewall. It filters the public interface only: traffic in the private
// network, which includes the load balancer's if there is a network, always passes.
// +kubebuilder:validation:XValidation:rule="!self.?existing.orValue(false) || self.?rules.orValue([]).size() == 0",fieldPath=".rules",message="an existing firewall keeps its own rules: remove them here, or remove existing"
type FirewallSpec struct {
	// name is the name of an existing firewall. A new one's name is prefixed with the cluster's.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name"`

	// role says which servers the firewall is applied to.
	// +optional
	// +kubebuilder:default=All
	Role Role `json:"role,omitempty"`

	// existing selects the firewall of this name in the project. It is applied, and never edited or deleted.
	// +optional
	Existing bool `json:"existing,omitempty"`

	// rules say what may pass. Without any inbound rule nothing comes in. Everything may go out until
	// there is one outbound rule.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Rules []FirewallRule `json:"rules,omitempty"`
}

// FirewallRule lets some traffic pass.
// +kubebuilder:validation:XValidation:rule="has(self.port) == (self.protocol in ['tcp', 'udp'])",fieldPath=".port",message="is required for tcp and udp (1-65535 for all ports), and must be left out for other protocols"
// +kubebuilder:validation:XValidation:rule="self.direction == 'in' ? has(self.sourceIPs) && !has(self.destinationIPs) : has(self.destinationIPs) && !has(self.sourceIPs)",message="direction in takes sourceIPs, and direction out takes destinationIPs: set the one and remove the other"
type FirewallRule struct {
	// description is shown in Hetzner's console.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	Description string `json:"description,omitempty"`

	// direction is in for traffic to the server, and out for traffic from it.
	// +optional
	// +kubebuilder:default=in
	// +kubebuilder:validation:Enum=in;out
	Direction string `json:"direction,omitempty"`

	// protocol is the IP protocol.
	// +kubebuilder:validation:Enum=tcp;udp;icmp;esp;gre
	Protocol string `json:"protocol"`

	// port is a port or a range, as a string: "22" or "30000-32767".
	// +optional
	// +kubebuilder:validation:MaxLength=11
	// +kubebuilder:validation:XValidation:rule="self.matches('^[1-9][0-9]*(-[1-9][0-9]*)?$') && int(self.split('-')[0]) <= int(self.split('-')[self.contains('-') ? 1 : 0]) && int(self.split('-')[self.contains('-') ? 1 : 0]) <= 65535",message="must be a port or a rising range from 1 to 65535, such as 22 or 30000-32767"
	Port string `json:"port,omitempty"`

	// sourceIPs are the ranges that may connect. Everyone is 0.0.0.0/0 and ::/0.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	SourceIPs []CIDR `json:"sourceIPs,omitempty"`

	// destinationIPs are the ranges that servers may connect to.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	DestinationIPs []CIDR `json:"destinationIPs,omitempty"`
}

// FirewallStatus describes a firewall at Hetzner.
type FirewallStatus struct {
	// name is the firewall's name in the spec.
	Name string `json:"name"`

	// id is the firewall's ID.
	ID int64 `json:"id"`

	// existing is true if the provider did not create the firewall, which therefore outlives the cluster.
	// +optional
	Existing bool `json:"existing,omitempty"`
}
