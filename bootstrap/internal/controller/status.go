package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	dataCondition         = bootstrapv1.KubeadmConfigDataSecretAvailableCondition
	certificatesCondition = bootstrapv1.KubeadmConfigCertificatesAvailableCondition
	// tokenCondition is present only while it is false.
	tokenCondition = "BootstrapTokenAvailable"
)

const (
	reasonWaitingForCluster         = "WaitingForCluster"
	reasonWaitingForControlPlane    = "WaitingForControlPlaneInitialization"
	reasonWaitingForEndpoint        = "WaitingForControlPlaneEndpoint"
	reasonWaitingForWorkloadCluster = "WaitingForWorkloadCluster"
	reasonOwnerDeleting             = "OwnerDeleting"
	reasonSecretNotFound            = "SecretNotFound"
	reasonSecretKeyNotFound         = "SecretKeyNotFound"
	reasonSecretNameTaken           = "SecretNameTaken"
	reasonInvalidConfig             = "InvalidConfig"
	reasonCertificateMissing        = "CertificateNotAvailable"
	reasonTokenNotFound             = "TokenNotFound"
	reasonTokenNotRotated           = "TokenNotRotated"
	reasonRequestFailed             = "RequestFailed"
)

// blocked is a cause that retrying does not remove. A watch wakes the config
// when it is gone.
type blocked struct {
	reason, message string
	needsPerson     bool
	quiet           bool // not worth a condition
}

func (b *blocked) Error() string { return b.message }

// waiting is for what ends by itself.
func waiting(reason, format string, args ...any) *blocked {
	return &blocked{reason: reason, message: fmt.Sprintf(format, args...)}
}

// failed is for what needs a person.
func failed(reason, format string, args ...any) *blocked {
	return &blocked{reason: reason, message: fmt.Sprintf(format, args...), needsPerson: true}
}

func certificateFault(format string, args ...any) *blocked {
	return failed(reasonCertificateMissing, format, args...)
}

// report puts the outcome of a step into a condition, and returns the error if
// the step should be retried.
func report(p *pass, conditionType string, err error) error {
	stop, isBlocked := errors.AsType[*blocked](err)
	switch {
	case err == nil:
		if conditionType == tokenCondition {
			conditions.Delete(p.config, tokenCondition)
		}
	case !isBlocked:
		markFalse(p.config, conditionType, failed(reasonRequestFailed, "%s", describeFailure(err)))
		return err
	case !stop.quiet:
		markFalse(p.config, conditionType, stop)
		if stop.reason == reasonCertificateMissing {
			markFalse(p.config, certificatesCondition, stop)
		}
	}
	return nil
}

// describeFailure leaves out network errors, whose text changes with each try.
func describeFailure(err error) string {
	if apierrors.ReasonForError(err) != metav1.StatusReasonUnknown {
		return "Retrying after an error: " + err.Error()
	}
	step, _, _ := strings.Cut(err.Error(), ":")
	return "Retrying after an error while " + step + ": the manager's log has the cause"
}

// withoutValues strips a validation error of the values that it quotes, which
// may be files or passwords.
func withoutValues(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return err
	}
	var fields []string
	for _, cause := range refusal.ErrStatus.Details.Causes {
		fields = append(fields, cause.Field)
	}
	return apierrors.NewBadRequest("the API server refuses these fields: " + strings.Join(fields, ", "))
}

func markTrue(config *bootstrapv1.KubeadmConfig, conditionType string) {
	conditions.Set(config, metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: clusterv1.AvailableReason})
	markV1Beta1(config, conditionType, nil)
}

func markFalse(config *bootstrapv1.KubeadmConfig, conditionType string, why *blocked) {
	conditions.Set(config, metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: why.reason, Message: why.message})
	if conditionType != tokenCondition {
		markV1Beta1(config, conditionType, why)
	}
}

func markDataAvailable(config *bootstrapv1.KubeadmConfig, secretName string) {
	config.Status.DataSecretName = secretName
	config.Status.Initialization.DataSecretCreated = ptr.To(true)
	markTrue(config, dataCondition)
	markTrue(config, certificatesCondition)
}

// setPaused sets the Paused condition and reports whether it is true. Cluster
// API's helper would spend a write and a pass of its own on every new config.
func setPaused(p *pass) bool {
	condition := metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, Reason: clusterv1.PausedReason}
	switch {
	case p.cluster != nil && ptr.Deref(p.cluster.Spec.Paused, false):
		condition.Message = "Cluster " + p.cluster.Name + " has spec.paused set"
	case annotations.HasPaused(p.config):
		condition.Message = "The KubeadmConfig has the annotation " + clusterv1.PausedAnnotation
	default:
		condition.Status, condition.Reason = metav1.ConditionFalse, clusterv1.NotPausedReason
	}
	conditions.Set(p.config, condition)
	return condition.Status == metav1.ConditionTrue
}

// summarise derives Ready, which Cluster API copies to the Machine.
func summarise(config *bootstrapv1.KubeadmConfig, complete bool) {
	ready := metav1.Condition{Type: bootstrapv1.KubeadmConfigReadyCondition, Status: metav1.ConditionTrue, Reason: bootstrapv1.KubeadmConfigReadyReason}
	if data := conditions.Get(config, dataCondition); data == nil || data.Status != metav1.ConditionTrue {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, bootstrapv1.KubeadmConfigNotReadyReason, conditions.GetMessage(config, dataCondition)
	}
	conditions.Set(config, ready)
	summariseV1Beta1(config)
	if complete {
		config.Status.ObservedGeneration = config.Generation
	}
	// Saving the spec raises the generation in the middle of a pass.
	for i := range config.Status.Conditions {
		config.Status.Conditions[i].ObservedGeneration = config.Generation
	}
}

// keepTransitionTimes undoes the effect of a condition that was set twice in a
// pass and ended as it began.
func keepTransitionTimes(config *bootstrapv1.KubeadmConfig, before *bootstrapv1.KubeadmConfigStatus) {
	for i, now := range config.Status.Conditions {
		if old := meta.FindStatusCondition(before.Conditions, now.Type); old != nil && old.Status == now.Status {
			config.Status.Conditions[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	keepV1Beta1TransitionTimes(config, before)
}

// saveStatus writes the status in one request, if it has changed. Nothing else
// writes to it, so it needs no lock against other writers.
func (r *Reconciler) saveStatus(ctx context.Context, p *pass, before *bootstrapv1.KubeadmConfigStatus) error {
	keepTransitionTimes(p.config, before)
	if reflect.DeepEqual(before, &p.config.Status) {
		return nil
	}
	// The test keeps a stale pass from telling a namesake that it has data.
	patch, err := json.Marshal([]jsonpatch.Operation{
		jsonpatch.NewOperation("test", "/metadata/uid", p.config.UID),
		jsonpatch.NewOperation("add", "/status", &p.config.Status),
	})
	if err != nil {
		return fmt.Errorf("encoding the status: %w", err)
	}
	// Asking for metadata only saves decoding the whole spec again.
	saved := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: p.config.Namespace, Name: p.config.Name}}
	saved.SetGroupVersionKind(bootstrapv1.GroupVersion.WithKind(configKind))
	if err := r.Client.Status().Patch(ctx, saved, client.RawPatch(types.JSONPatchType, patch)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("saving the status: %w", err)
	}
	p.memo.written = saved.ResourceVersion
	return nil
}
