package hcloud

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// acceptedError is the cause of the hold that follows an accepted request.
type acceptedError struct{ what string }

func (e acceptedError) Error() string { return e.what }

// Accepted reports whether err says that Hetzner has just accepted a change, and which.
func Accepted(err error) (what string, ok bool) {
	accepted, ok := errors.AsType[acceptedError](err)
	return accepted.what, ok
}

// MayHaveRun reports whether the change that was just asked for was accepted or has an unknown outcome.
func MayHaveRun(err error) bool {
	why, ok := errors.AsType[*reconcile.WaitError](err)
	_, accepted := Accepted(err)
	return accepted || (ok && why.Reason == infrav1.HetznerUnreachableReason && why.Cause != nil)
}

// waiting is the hold for work under way. Its end is announced as a change, so the timer is a fallback.
func waiting(format string, args ...any) *reconcile.WaitError {
	why := reconcile.Waitf(infrav1.WaitingForHetznerReason, format, args...)
	why.Transient, why.RequeueAfter = true, time.Minute
	return why
}

// classify turns a failed request into what a user and a reconciler need to know.
func classify(what string, err error, timing Timing) *reconcile.WaitError {
	if why, ok := errors.AsType[*reconcile.WaitError](err); ok {
		return why // The budget's, and nothing was sent.
	}
	answer, ok := errors.AsType[hcloudgo.Error](err)
	if !ok {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err // Without the URL and its query.
		}
		return unreachable(what, err, err.Error(), timing)
	}
	why := explain(what, answer.Code, detail(answer), timing)
	why.Cause = answer
	return why
}

// explain goes by Hetzner's error code, which requests and failed actions share.
func explain(what string, code hcloudgo.ErrorCode, detail string, timing Timing) *reconcile.WaitError {
	refused := func(reason, fix string) *reconcile.WaitError {
		return reconcile.Waitf(reason, "%s: %s (%s)%s", what, detail, code, fix).RetryAfter(timing.Settle)
	}
	switch code { //nolint:exhaustive // All other codes are plain refusals.
	case hcloudgo.ErrorCodeUnauthorized:
		return reconcile.Waitf(infrav1.TokenRejectedReason,
			"Hetzner rejects the token: put a valid Read & Write API token into the HetznerCluster's Secret")
	case hcloudgo.ErrorCodeRateLimitExceeded:
		return outOfBudget(timing.Fast)
	case hcloudgo.ErrorCodeLocked, hcloudgo.ErrorCodeConflict, hcloudgo.ErrorCodeResourceLocked:
		return waiting("%s: another change is under way", what).RetryAfter(timing.Fast)
	case hcloudgo.ErrorCodeServerError, hcloudgo.ErrorCodeBadGateway, hcloudgo.ErrorCodeTimeout, hcloudgo.ErrorCodeMaintenance,
		hcloudgo.ErrorCodeUnknownError, "unavailable":
		return unreachable(what, nil, fmt.Sprintf("%s (%s)", detail, code), timing)
	case hcloudgo.ErrorCodeForbidden, "token_readonly":
		return refused(infrav1.ForbiddenReason, "; the token needs Read & Write permission")
	case hcloudgo.ErrorCodeResourceLimitExceeded:
		return refused(infrav1.QuotaExceededReason, "; free some in the project, or ask for a higher limit under Limits in Hetzner's console")
	case hcloudgo.ErrorCodeResourceUnavailable, hcloudgo.ErrorCodePlacementError:
		return refused(infrav1.SoldOutReason, "")
	case hcloudgo.ErrorCodeUniquenessError:
		return refused(infrav1.NameTakenReason, "; rename or delete the one in the project that is not this cluster's")
	case hcloudgo.ErrorCodeProtected:
		return refused(infrav1.ProtectedReason, "; lift the protection in Hetzner's console")
	case hcloudgo.ErrorCodeResourceInUse:
		return refused(infrav1.InUseReason, "")
	default:
		return refused(infrav1.RequestRefusedReason, "")
	}
}

func unreachable(what string, cause error, detail string, timing Timing) *reconcile.WaitError {
	return &reconcile.WaitError{
		Reason:       infrav1.HetznerUnreachableReason,
		Message:      fmt.Sprintf("%s: %s; this is tried again unaided", what, detail),
		RequeueAfter: timing.Fast,
		Unknown:      true,
		Cause:        cause,
	}
}

// detail is Hetzner's message with the fields that it objects to.
func detail(answer hcloudgo.Error) string {
	parts := []string{answer.Message}
	if invalid, ok := answer.Details.(hcloudgo.ErrorDetailsInvalidInput); ok {
		for _, field := range invalid.Fields {
			parts = append(parts, field.Name+": "+strings.Join(field.Messages, ", "))
		}
	}
	return strings.Join(parts, ", ")
}
