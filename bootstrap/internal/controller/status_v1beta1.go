package controller

import (
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	oldconditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
)

// Clients of v1beta1 read these conditions. The file goes when that version does.

func markV1Beta1True(config *bootstrapv1.KubeadmConfig, conditionType string) {
	oldconditions.MarkTrue(config, clusterv1.ConditionType(conditionType)) //nolint:staticcheck // Deprecated with v1beta1.
}

// markV1Beta1False gives the severity Info to what ends by itself, and Warning to what may need a person.
func markV1Beta1False(config *bootstrapv1.KubeadmConfig, conditionType, reason, message string) {
	severity := clusterv1.ConditionSeverityWarning
	if strings.HasPrefix(reason, "WaitingFor") || reason == reasonOwnerDeleting {
		severity = clusterv1.ConditionSeverityInfo
	}
	oldconditions.MarkFalse(config, clusterv1.ConditionType(conditionType), reason, severity, "%s", message) //nolint:staticcheck // Deprecated with v1beta1.
}

// finishV1Beta1Status derives Ready, and keeps the time of each condition whose status has ended as it began.
func finishV1Beta1Status(config *bootstrapv1.KubeadmConfig, before *bootstrapv1.KubeadmConfigStatus) {
	oldconditions.SetSummary(config, oldconditions.WithConditions(dataCondition, certificatesCondition))
	previous := &bootstrapv1.KubeadmConfig{Status: *before}
	current := config.GetV1Beta1Conditions()
	for i, now := range current {
		if old := oldconditions.Get(previous, now.Type); old != nil && old.Status == now.Status {
			current[i].LastTransitionTime = old.LastTransitionTime
		}
	}
}
