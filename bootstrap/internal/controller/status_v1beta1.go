package controller

import (
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	oldconditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
)

// Clients of v1beta1 read these conditions. The file goes when that version does.

// markV1Beta1 sets the condition to true if why is nil.
func markV1Beta1(config *bootstrapv1.KubeadmConfig, name string, why *blocked) {
	conditionType := clusterv1.ConditionType(name) //nolint:staticcheck // Deprecated with v1beta1.
	switch {
	case why == nil:
		oldconditions.MarkTrue(config, conditionType)
	case why.needsPerson:
		oldconditions.MarkFalse(config, conditionType, why.reason, clusterv1.ConditionSeverityWarning, "%s", why.message)
	default:
		oldconditions.MarkFalse(config, conditionType, why.reason, clusterv1.ConditionSeverityInfo, "%s", why.message)
	}
}

func summariseV1Beta1(config *bootstrapv1.KubeadmConfig) {
	oldconditions.SetSummary(config, oldconditions.WithConditions(dataCondition, certificatesCondition))
}

func keepV1Beta1TransitionTimes(config *bootstrapv1.KubeadmConfig, before *bootstrapv1.KubeadmConfigStatus) {
	previous := &bootstrapv1.KubeadmConfig{Status: *before}
	current := config.GetV1Beta1Conditions()
	for i, now := range current {
		if old := oldconditions.Get(previous, now.Type); old != nil && old.Status == now.Status {
			current[i].LastTransitionTime = old.LastTransitionTime
		}
	}
}
