package controller

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/bootstrap/internal/token"
	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/reconcile"
)

// tokenChoice says whether new data gets a new token.
type tokenChoice bool

const (
	keepToken    tokenChoice = false
	replaceToken tokenChoice = true
)

// publish renders the bootstrap data and writes it to the data Secret.
func (r *Reconciler) publish(ctx context.Context, s *scope, choice tokenChoice) error {
	role, err := roleOf(s)
	if err != nil {
		return err
	}
	in, err := resolveInput(ctx, r.Runner, r.Secrets, s, role)
	if err != nil {
		return err
	}
	var data []byte
	if role == userdata.Init {
		data, err = r.prepareInit(ctx, s, in)
	} else {
		data, err = r.prepareJoin(ctx, s, in, choice)
	}
	if err != nil {
		return err
	}
	written, err := writeData(ctx, r.Runner, s, data)
	if err != nil {
		return fmt.Errorf("writing Secret %s: %w", s.config.Name, err)
	}
	markDataAvailable(s.config, s.config.Name)
	if written {
		ctrl.LoggerFrom(ctx).Info("Wrote bootstrap data", "Secret", klog.KObj(s.config), "role", role.String(), "bytes", len(data))
	}
	return nil
}

func roleOf(s *scope) (userdata.Role, error) {
	switch {
	case !ptr.Deref(s.cluster.Status.Initialization.InfrastructureProvisioned, false):
		return 0, reconcile.Waitf(bootstrapv1.WaitingForClusterInfrastructureV1Beta1Reason,
			"Waiting for the infrastructure of Cluster %s to be provisioned", s.cluster.Name)
	case controlPlaneInitialized(s.cluster) && s.owner.ControlPlane:
		return userdata.JoinControlPlane, nil
	case controlPlaneInitialized(s.cluster):
		return userdata.JoinWorker, nil
	case s.owner.ControlPlane:
		return userdata.Init, nil
	}
	return 0, reconcile.Waitf(reasonWaitingForControlPlane, "Waiting for the control plane of Cluster %s to be initialized", s.cluster.Name)
}

// prepareInit takes the init lock and returns the init data. It finds every fault of the config first, so that
// the lock need not be released after an error. Releasing it is never safe, because a write of init data that
// seemed to fail may still arrive.
func (r *Reconciler) prepareInit(ctx context.Context, s *scope, in userdata.Input) ([]byte, error) {
	endpoint := &in.Spec.ClusterConfiguration.ControlPlaneEndpoint
	if *endpoint == "" && s.cluster.Spec.ControlPlaneEndpoint.IsValid() {
		*endpoint = s.cluster.Spec.ControlPlaneEndpoint.String()
	}
	setEndpoint := func(c *bootstrapv1.KubeadmConfig) { c.Spec.ClusterConfiguration.ControlPlaneEndpoint = *endpoint }
	certificates, err := readCertificates(ctx, r.Secrets.GetOrRead, s, userdata.Init)
	if err != nil {
		return nil, err
	}
	if _, err := render(in, certificates); err != nil {
		return nil, err
	}
	if err := r.InitLock.Lock(ctx, s.cluster, s.owner.machine); err != nil {
		return nil, err
	}
	if err := r.defaultStopOn(ctx, s, &in); err != nil {
		return nil, err
	}
	if !s.cluster.Spec.ControlPlaneRef.IsDefined() {
		if certificates, err = generateCertificates(ctx, r.Runner, s); err != nil {
			return nil, err
		}
	}
	if err := r.patchConfig(ctx, s, setEndpoint); err != nil {
		return nil, err
	}
	return render(in, certificates)
}

// prepareJoin saves the token in the config, then creates it in the workload
// cluster, and only then returns data that holds it. After a crash between any
// two of these, the next reconcile goes on with the same token.
func (r *Reconciler) prepareJoin(ctx context.Context, s *scope, in userdata.Input, choice tokenChoice) ([]byte, error) {
	certificates, err := readCertificates(ctx, r.Secrets.GetOrRead, s, in.Role)
	if err != nil {
		return nil, err
	}
	completed := s.config.DeepCopy()
	if err := completeJoin(completed, s, certificates, choice); err != nil {
		return nil, err
	}
	if err := r.defaultStopOn(ctx, s, &in); err != nil {
		return nil, err
	}
	in.Spec.JoinConfiguration = completed.Spec.JoinConfiguration
	data, err := render(in, certificates)
	if err != nil {
		return nil, err
	}
	setJoin := func(c *bootstrapv1.KubeadmConfig) {
		c.Annotations, c.Spec.JoinConfiguration = completed.Annotations, completed.Spec.JoinConfiguration
	}
	ours, isOurs := ownToken(completed)
	if !isOurs {
		return data, r.patchConfig(ctx, s, setJoin)
	}
	tokens, err := r.tokenManager(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := r.patchConfig(ctx, s, setJoin); err != nil {
		return nil, err
	}
	switch err := tokens.Ensure(ctx, ours); {
	case errors.Is(err, token.ErrIDTaken):
		return r.prepareJoin(ctx, s, in, replaceToken)
	case err != nil:
		return nil, err
	}
	r.rememberTokenCheck(s, nil)
	return data, nil
}
