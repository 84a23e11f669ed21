package v1beta1

// RemediationAllowedCondition is false on a HetznerCluster while the remediation of some of its Machines is held
// back. It is absent otherwise, and no part of Ready.
const RemediationAllowedCondition = "RemediationAllowed"

// Reasons for which a remediation holds back.
const (
	TooManyUnhealthyReason      = "TooManyUnhealthy"
	WaitingForRecoveryReason    = "WaitingForRecovery"
	WaitingForHealthCheckReason = "WaitingForHealthCheck"
)
