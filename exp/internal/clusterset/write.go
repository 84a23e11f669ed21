package clusterset

import (
	"context"
	"fmt"
	"reflect"
	"regexp"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Wrote takes the outcome of a write to a member, such as "creating" obj. It logs a success, and returns an error
// with the action and the object. What changes with each pod is logged at level 2: EndpointSlices, and the updates
// of companions.
func Wrote(ctx context.Context, action string, obj client.Object, err error) error {
	kind := reflect.TypeOf(obj).Elem().Name()
	if err == nil {
		log := ctrl.LoggerFrom(ctx)
		if _, isSlice := obj.(*discoveryv1.EndpointSlice); isSlice || action == "updating" && obj.GetLabels()[meshv1.PolicyRoleLabel] == meshv1.CompanionRole {
			log = log.V(2)
		}
		log.Info("Changed an object in a member", "action", action, kind, klog.KObj(obj))
		return nil
	}
	err = fmt.Errorf("%s %s %s: %w", action, kind, klog.KObj(obj), err)
	if apierrors.IsAlreadyExists(err) { // Like a conflict, it says that the cache is behind.
		return &reconcile.WaitError{Reason: meshv1.SyncPendingReason, Message: err.Error(), Transient: true, Cause: err}
	}
	return err
}

// webhookFailure matches the API server's report of a webhook that is down. Its end quotes ports and addresses.
var webhookFailure = regexp.MustCompile(`(?s)(failed calling webhook "[^"]*").*`)

// Refusal returns a WaitError for a write that the API server refuses. Its message is the same for each try.
func Refusal(reason string, err error) error {
	return &reconcile.WaitError{Reason: reason, Message: fmt.Sprintf("%.900s", webhookFailure.ReplaceAllString(err.Error(), "$1")), Cause: err}
}
