package controller

import (
	"context"
	"errors"
	"reflect"
	"time"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/bootstrap/internal/initlock"
	"github.com/werft-capi/werft/bootstrap/internal/token"
	"github.com/werft-capi/werft/bootstrap/internal/userdata"
)

// lockRetry is a fallback for what no watch reports, such as a deleted lock.
const lockRetry = 30 * time.Second

type tokenChoice bool

const (
	keepToken    tokenChoice = false
	replaceToken tokenChoice = true
)

// publish renders the bootstrap data and writes it to the data Secret.
func (r *Reconciler) publish(ctx context.Context, p *pass, choice tokenChoice) error {
	role, err := roleOf(p)
	if err != nil {
		return err
	}
	in, err := r.gather(ctx, p, role)
	if err != nil {
		return err
	}
	var data []byte
	if role == userdata.Init {
		data, err = r.prepareInit(ctx, p, in)
	} else {
		data, err = r.prepareJoin(ctx, p, in, choice)
	}
	if err != nil {
		return err
	}
	written, err := r.writeData(ctx, p, data)
	if err != nil {
		return err
	}
	markDataAvailable(p.config, p.config.Name)
	if written {
		ctrl.LoggerFrom(ctx).Info("Wrote bootstrap data", "role", role.String(), "bytes", len(data))
	}
	return nil
}

func roleOf(p *pass) (userdata.Role, error) {
	switch {
	case !ptr.Deref(p.cluster.Status.Initialization.InfrastructureProvisioned, false):
		return 0, waiting(bootstrapv1.WaitingForClusterInfrastructureV1Beta1Reason,
			"Waiting for the infrastructure of Cluster %s to be provisioned", p.cluster.Name)
	case initialised(p.cluster) && p.owner.controlPlane:
		return userdata.JoinControlPlane, nil
	case initialised(p.cluster):
		return userdata.JoinWorker, nil
	case p.owner.controlPlane:
		return userdata.Init, nil
	}
	return 0, waiting(reasonWaitingForControlPlane, "Waiting for the control plane of Cluster %s to be initialized", p.cluster.Name)
}

// prepareInit finds every fault of the config before it takes the lock. The
// lock then need not be given back, which could never be proved safe: a write
// of init data that seemed to fail may still arrive.
func (r *Reconciler) prepareInit(ctx context.Context, p *pass, in userdata.Input) ([]byte, error) {
	changed := p.config.DeepCopy()
	if endpoint := p.cluster.Spec.ControlPlaneEndpoint; endpoint.IsValid() && changed.Spec.ClusterConfiguration.ControlPlaneEndpoint == "" {
		changed.Spec.ClusterConfiguration.ControlPlaneEndpoint = endpoint.String()
	}
	in.Spec.ClusterConfiguration = changed.Spec.ClusterConfiguration
	certificates, err := r.loadCertificates(ctx, p, userdata.Init)
	if err != nil {
		return nil, err
	}
	if _, err := render(in, certificates); err != nil {
		return nil, err
	}
	err = r.InitLock.Lock(ctx, p.cluster, p.owner.machine)
	if denied, ok := errors.AsType[*initlock.DeniedError](err); ok {
		p.wakeIn(lockRetry)
		return nil, waiting(reasonWaitingForControlPlane, "%s", denied.Reason)
	}
	if err != nil {
		return nil, err
	}
	if err := r.defaultStopOn(ctx, p, &in); err != nil {
		return nil, err
	}
	if !p.cluster.Spec.ControlPlaneRef.IsDefined() {
		if certificates, err = r.generateCertificates(ctx, p); err != nil {
			return nil, err
		}
	}
	if err := r.saveIfChanged(ctx, p, changed); err != nil {
		return nil, err
	}
	return render(in, certificates)
}

// prepareJoin saves the token in the config, then creates it in the workload
// cluster, and only then returns data that holds it. After a crash between any
// two of these, the next pass goes on with the same token.
func (r *Reconciler) prepareJoin(ctx context.Context, p *pass, in userdata.Input, choice tokenChoice) ([]byte, error) {
	certificates, err := r.loadCertificates(ctx, p, in.Role)
	if err != nil {
		return nil, err
	}
	changed := p.config.DeepCopy()
	if err := completeJoin(changed, p, certificates, choice); err != nil {
		return nil, err
	}
	if err := r.defaultStopOn(ctx, p, &in); err != nil {
		return nil, err
	}
	in.Spec.JoinConfiguration = changed.Spec.JoinConfiguration
	data, err := render(in, certificates)
	if err != nil {
		return nil, err
	}
	ours, isOurs := ownToken(changed)
	if !isOurs {
		return data, r.saveIfChanged(ctx, p, changed)
	}
	keeper, err := r.keeper(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := r.saveIfChanged(ctx, p, changed); err != nil {
		return nil, err
	}
	switch err := keeper.Ensure(ctx, ours); {
	case errors.Is(err, token.ErrIDTaken):
		return r.prepareJoin(ctx, p, in, replaceToken)
	case err != nil:
		return nil, err
	}
	p.memo.token = r.nextTokenCheck(p, nil)
	return data, nil
}

func (r *Reconciler) saveIfChanged(ctx context.Context, p *pass, changed *bootstrapv1.KubeadmConfig) error {
	if changed.Annotations[TokenIDAnnotation] == p.config.Annotations[TokenIDAnnotation] && reflect.DeepEqual(&changed.Spec, &p.config.Spec) {
		return nil
	}
	return r.save(ctx, p, changed)
}
