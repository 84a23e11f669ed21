package v1alpha1

// Condition types. Each is also the reason while it is true.
const (
	// ReadyCondition is on every kind.
	ReadyCondition = "Ready"
	// DeployedCondition says that a Headscale's pod runs as specified.
	DeployedCondition = "Deployed"
	// ConnectedCondition says that a Headscale's API answers and accepts our key.
	ConnectedCondition = "Connected"
	// PolicyAppliedCondition says that the server enforces what a Headscale or a ClusterMeshMember adds to its policy.
	PolicyAppliedCondition = "PolicyApplied"
	// PeersGrantedCondition says that the server enforces the grants between a ClusterMeshMember and those that joined before it.
	PeersGrantedCondition = "PeersGranted"
	// MembersAdmittedCondition says that a ClusterMesh has kept out none of the Clusters it selects.
	MembersAdmittedCondition = "MembersAdmitted"
	// MembersReadyCondition says that all members of a ClusterMesh are ready.
	MembersReadyCondition = "MembersReady"
	// AccessRevokedCondition says that a leaving ClusterMeshMember has no key and no node left in Headscale.
	AccessRevokedCondition = "AccessRevoked"
)

// Reasons that any kind may give.
const (
	InternalErrorReason     = "InternalError"
	DeletionBlockedReason   = "DeletionBlocked"
	MovingReason            = "Moving"
	NameTakenReason         = "NameTaken"
	HeadscaleNotFoundReason = "HeadscaleNotFound"
	NoAPIKeyReason          = "NoAPIKey"
	APIKeyRefusedReason     = "APIKeyRefused"
	UnreachableReason       = "HeadscaleUnreachable"
	RequestFailedReason     = "RequestFailed"
	InvalidSecretReason     = "InvalidSecret"
)

// Reasons of a Headscale and of what contributes to its policy.
const (
	InvalidConfigReason         = "InvalidConfig"
	ClaimNotFoundReason         = "ClaimNotFound"
	UpgradeRefusedReason        = "UpgradeRefused"
	PodNotReadyReason           = "PodNotReady"
	PolicyPendingReason         = "PolicyPending"
	PolicyRejectedReason        = "PolicyRejected"
	ForeignPolicyReason         = "ForeignPolicy"
	PolicyModeUnsupportedReason = "PolicyModeUnsupported"
)

// Reasons of a HeadscalePreAuthKey.
const (
	UserNotFoundReason = "UserNotFound"
	UserNotReadyReason = "UserNotReady"
	KeyExpiredReason   = "KeyExpired"
	KeyUsedReason      = "KeyUsed"
)

// Reasons of a ClusterMesh and its members.
const (
	InvalidSelectorReason    = "InvalidSelector"
	InvalidCIDRReason        = "InvalidCIDR"
	ReservedRangeReason      = "ReservedRange"
	OverlappingCIDRReason    = "OverlappingCIDR"
	InAnotherMeshReason      = "InAnotherMesh"
	JoiningReason            = "Joining"
	LeavingReason            = "Leaving"
	MembersNotReadyReason    = "MembersNotReady"
	KeyNotReadyReason        = "KeyNotReady"
	ClusterUnreachableReason = "ClusterUnreachable"
	NodesNotConnectedReason  = "NodesNotConnected"
	NodesNotGuardedReason    = "NodesNotGuarded"
)
