package headscale

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/apply"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/exp/internal/problem"
)

// The ConfigMap <name>-policy holds the last spec.policy that the server accepted.
const acceptedField = "accepted.json"

// ensurePolicy keeps the server's policy and tells each contributor the outcome. conn is nil if connectErr is set.
func (r *Reconciler) ensurePolicy(ctx context.Context, h *meshv1.Headscale, conn *access.Connection, connectErr error) error {
	contributors, err := r.contributors(ctx, client.ObjectKeyFromObject(h))
	if err != nil {
		return err
	}
	var result policy.Result
	if err = connectErr; err == nil {
		result, err = r.pushPolicy(ctx, conn, contributors)
	}
	if errors.Is(err, headscale.ErrPolicyInFile) {
		err = problem.New(meshv1.PolicyModeUnsupportedReason, "the server reads its policy from a file: set policy.mode to database in its configuration")
	}
	if err := cmp.Or(r.report(ctx, contributors, err, result.Objections), err); err != nil {
		return err
	}
	if result.BaseObjection != "" {
		return problem.New(meshv1.PolicyRejectedReason,
			"spec.policy is invalid, and the last valid one stays in force until you correct it: %s", result.BaseObjection)
	}
	return nil
}

func (r *Reconciler) pushPolicy(ctx context.Context, conn *access.Connection, contributors []contributor) (policy.Result, error) {
	h := conn.Headscale
	in := policy.Input{Owner: client.ObjectKeyFromObject(h).String(), Base: h.Spec.Policy}
	for _, c := range contributors {
		if c.objection == "" {
			in.Contributions = append(in.Contributions, c.Contribution)
		}
	}
	declaresNothing := len(contributors) == 0 && in.Base.Inline == "" && len(in.Base.TagOwners) == 0
	uninvited := h.Spec.External != nil && !h.Spec.Policy.Overwrite

	current, err := conn.Policy(ctx)
	if ours := err == nil && policy.WrittenBy(in.Owner, current); uninvited && !ours {
		if declaresNothing {
			return policy.Result{}, nil
		}
		if err == nil {
			err = refuseForeign(ctx, conn, current)
		}
	}
	if err != nil {
		return policy.Result{}, err
	}

	if in.LastBase, err = r.lastAccepted(ctx, h); err != nil {
		return policy.Result{}, err
	}
	result, err := policy.Merge(in, func(text string) (string, error) {
		if text == current {
			return "", nil
		}
		return conn.CheckPolicy(ctx, text)
	})
	if err != nil {
		return policy.Result{}, err
	}
	// It is saved first. Otherwise a crash could later bring back an older policy than the server has had.
	if result.BaseObjection == "" {
		if err := r.saveAccepted(ctx, h); err != nil {
			return policy.Result{}, err
		}
	}
	if result.Text != current {
		if err := conn.SetPolicy(ctx, result.Text); err != nil {
			return policy.Result{}, fmt.Errorf("setting the policy: %w", err)
		}
		r.Recorder.Eventf(h, nil, corev1.EventTypeNormal, "PolicyPushed", "Reconcile", "Replaced the server's policy")
	}
	return result, nil
}

// refuseForeign protects what is in force on a user's own server. Having no policy allows everything,
// so that counts too once there are nodes to cut off.
func refuseForeign(ctx context.Context, conn *access.Connection, current string) error {
	const fix = "put what should stay into spec.policy.inline of Headscale %s, and set spec.policy.overwrite"
	if current != "" {
		return problem.New(meshv1.ForeignPolicyReason, "the server has a policy that was written by someone else: "+fix, conn.Headscale.Name)
	}
	nodes, err := conn.Nodes(ctx)
	if err == nil && len(nodes) > 0 {
		return problem.New(meshv1.ForeignPolicyReason,
			"the server has nodes and no policy, so it allows all traffic, and a policy would end that: "+fix, conn.Headscale.Name)
	}
	return err
}

func acceptedConfigMap(h *meshv1.Headscale) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: h.Name + "-policy"}}
}

func (r *Reconciler) lastAccepted(ctx context.Context, h *meshv1.Headscale) (meshv1.Policy, error) {
	saved := acceptedConfigMap(h)
	if err := r.Client.Get(ctx, client.ObjectKeyFromObject(saved), saved); client.IgnoreNotFound(err) != nil {
		return meshv1.Policy{}, fmt.Errorf("reading the last accepted policy: %w", err)
	}
	var last meshv1.Policy
	if apply.ControlledBy(saved, "Headscale", h.Name) && json.Unmarshal([]byte(saved.Data[acceptedField]), &last) == nil {
		return last, nil
	}
	return meshv1.Policy{}, nil // An empty policy allows nothing.
}

func (r *Reconciler) saveAccepted(ctx context.Context, h *meshv1.Headscale) error {
	if !h.DeletionTimestamp.IsZero() {
		return nil // Its namespace may be going too, and then takes no new object.
	}
	encoded, err := json.Marshal(h.Spec.Policy)
	if err != nil {
		return err
	}
	saved := acceptedConfigMap(h)
	saved.Data = map[string]string{acceptedField: string(encoded)}
	return apply.Owned(ctx, r.Client, h, saved)
}
