// Package annotation reads the annotations that users set, and sets those that Cluster API reads.
package annotation

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

// Bool reads an annotation that is true or false. One that is missing is false. Any other value is a
// WaitError, and the caller must then do neither of the things that the annotation chooses between.
func Bool(obj metav1.Object, key string) (bool, error) {
	text, set := obj.GetAnnotations()[key]
	if !set {
		return false, nil
	}
	value, err := usertext.Bool(text)
	if err != nil {
		return false, reconcile.Waitf(infrav1.InvalidAnnotationReason, `the annotation %s on %s is %.40q: set it to "true" or "false", or remove it`, key, obj.GetName(), text)
	}
	return value, nil
}

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=patch

// RequestRemediation asks a Machine's health check to replace it without waiting for a timeout. It reports whether
// it has asked now, which it does not for a Machine that is marked already or is being deleted.
func RequestRemediation(ctx context.Context, c client.Client, machine *clusterv1.Machine) (requested bool, err error) {
	if !machine.DeletionTimestamp.IsZero() || annotations.HasRemediateMachine(machine) {
		return false, nil
	}
	err = reconcile.Patch(ctx, c, machine, func(machine *clusterv1.Machine) {
		annotations.AddAnnotations(machine, map[string]string{clusterv1.RemediateMachineAnnotation: ""})
	})
	if err != nil {
		return false, fmt.Errorf("asking for the Machine to be replaced: %w", err)
	}
	ctrl.LoggerFrom(ctx).Info("Marked the Machine for remediation", "Machine", client.ObjectKeyFromObject(machine))
	return true, nil
}
