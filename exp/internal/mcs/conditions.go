package mcs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/internal/reconcile"
)

func shorten(message string) string { return fmt.Sprintf("%.1000s", message) }

// ExportStatus returns the status of an export that is invalid, if that is a WaitError, or else is part of merged
// with these flaws.
func ExportStatus(export *mcsv1.ServiceExport, invalid error, flaws []string, merged Import) mcsv1.ServiceExportStatus {
	status := *export.Status.DeepCopy()
	set := func(kind mcsv1.ServiceExportConditionType, value metav1.ConditionStatus, reason mcsv1.ServiceExportConditionReason, message string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: string(kind), Status: value, Reason: string(reason), Message: shorten(message), ObservedGeneration: export.Generation,
		})
	}
	if p, ok := errors.AsType[*reconcile.WaitError](invalid); ok {
		set(mcsv1.ServiceExportConditionValid, metav1.ConditionFalse, mcsv1.ServiceExportConditionReason(p.Reason), p.Message)
		set(mcsv1.ServiceExportConditionReady, metav1.ConditionFalse, mcsv1.ServiceExportReasonFailed, p.Message)
		set(mcsv1.ServiceExportConditionConflict, metav1.ConditionFalse, mcsv1.ServiceExportReasonNoConflicts, "")
		return status
	}

	set(mcsv1.ServiceExportConditionValid, metav1.ConditionTrue, mcsv1.ServiceExportReasonValid, "")
	if len(flaws) > 0 {
		set(mcsv1.ServiceExportConditionReady, metav1.ConditionFalse, mcsv1.ServiceExportReasonFailed, strings.Join(flaws, "; "))
	} else {
		set(mcsv1.ServiceExportConditionReady, metav1.ConditionTrue, mcsv1.ServiceExportReasonExported, "")
	}
	switch {
	case merged.Provisional:
	case len(merged.Conflicts) == 0:
		set(mcsv1.ServiceExportConditionConflict, metav1.ConditionFalse, mcsv1.ServiceExportReasonNoConflicts, "")
	default:
		var reasons, details []string
		for _, conflict := range merged.Conflicts {
			reasons = append(reasons, string(conflict.Reason))
			details = append(details, fmt.Sprintf("%s in %s", conflict.Property, strings.Join(conflict.Clusters, ", ")))
		}
		set(mcsv1.ServiceExportConditionConflict, metav1.ConditionTrue, mcsv1.ServiceExportConditionReason(strings.Join(reasons, ",")),
			fmt.Sprintf("the oldest export, in cluster %s, takes precedence; these differ from it: %s", merged.Oldest, strings.Join(details, "; ")))
	}
	return status
}

// ResetExport removes the conditions that ExportStatus sets, and reports whether there were any.
func ResetExport(status *mcsv1.ServiceExportStatus) bool {
	before := len(status.Conditions)
	for _, kind := range []mcsv1.ServiceExportConditionType{mcsv1.ServiceExportConditionValid, mcsv1.ServiceExportConditionReady, mcsv1.ServiceExportConditionConflict} {
		meta.RemoveStatusCondition(&status.Conditions, string(kind))
	}
	return len(status.Conditions) < before
}

// ImportStatus returns the status of our import. unserved is a WaitError if it has no derived Service.
func ImportStatus(imp *mcsv1.ServiceImport, merged Import, unserved error) mcsv1.ServiceImportStatus {
	status := mcsv1.ServiceImportStatus{EndpointSliceObjects: mcsv1.EndpointSliceObjectsPresent, Conditions: slices.Clone(imp.Status.Conditions)}
	for _, id := range merged.Clusters {
		status.Clusters = append(status.Clusters, mcsv1.ClusterStatus{Cluster: id})
	}
	ready := metav1.Condition{Type: string(mcsv1.ServiceImportConditionReady), Status: metav1.ConditionFalse, ObservedGeneration: imp.Generation}
	switch p, ok := errors.AsType[*reconcile.WaitError](unserved); {
	case ok:
		ready.Reason, ready.Message = p.Reason, shorten(p.Message)
	case merged.Withdrawn:
		ready.Reason, ready.Message = string(mcsv1.ServiceImportReasonPending), "its endpoints are withdrawn until a cluster that exports it answers again"
	case merged.Provisional && waitsForExporter(status.Conditions):
		return status
	default:
		ready.Status, ready.Reason = metav1.ConditionTrue, string(mcsv1.ServiceImportReasonReady)
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

// waitsForExporter reports whether the endpoints were withdrawn before this manager started.
func waitsForExporter(conditions []metav1.Condition) bool {
	ready := meta.FindStatusCondition(conditions, string(mcsv1.ServiceImportConditionReady))
	return ready != nil && ready.Reason == string(mcsv1.ServiceImportReasonPending)
}
