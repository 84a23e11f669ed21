package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/token"
)

// tokenCheck remembers the last look at a token, so that events on a config
// cost the workload cluster no requests.
type tokenCheck struct {
	token  string // the ID that was checked
	joined bool   // a pool that starts to grow needs its token extended at once
	next   time.Time
	result error
}

// nextTokenCheck leaves room for one failed check before the token expires.
func (r *Reconciler) nextTokenCheck(p *pass, result error) tokenCheck {
	return tokenCheck{token: tokenID(p), joined: p.owner.joined, next: r.Clock.Now().Add(r.TokenTTL / 3), result: result}
}

// tokenID prefers the annotation, because an in-place update empties the spec's discovery.
func tokenID(p *pass) string {
	if id := p.config.Annotations[TokenIDAnnotation]; id != "" {
		return id
	}
	inSpec, _ := ownToken(p.config)
	return inSpec.ID
}

// tendToken keeps the token in published data valid for as long as a node may need it.
func (r *Reconciler) tendToken(ctx context.Context, p *pass) error {
	id := tokenID(p)
	switch {
	case id == "" || !p.cluster.DeletionTimestamp.IsZero():
		return nil
	case p.owner.deleting || p.owner.joined && !p.owner.isPool():
		return r.revokeToken(ctx, p)
	}
	last := p.memo.token
	if last.token != id || last.joined != p.owner.joined || !r.Clock.Now().Before(last.next) {
		err := r.checkToken(ctx, p, id)
		if stop, ok := errors.AsType[*blocked](err); err != nil && (!ok || stop.reason == reasonWaitingForWorkloadCluster) {
			return err
		}
		p.memo.token = r.nextTokenCheck(p, err)
	}
	p.wakeIn(p.memo.token.next.Sub(r.Clock.Now()))
	return p.memo.token.result
}

func (r *Reconciler) checkToken(ctx context.Context, p *pass, id string) error {
	keeper, err := r.keeper(ctx, p)
	if err != nil {
		return err
	}
	stored, err := keeper.Find(ctx, id)
	if err != nil {
		return err
	}
	if p.config.Annotations[TokenIDAnnotation] == "" && stored != nil {
		if err := r.claimToken(ctx, p, id, stored); err != nil || !stored.Generated {
			return err
		}
	}
	if _, isOurs := ownToken(p.config); isOurs && p.owner.isPool() && (stored == nil || p.owner.joined && stored.Left < r.TokenTTL/2) {
		return r.rotateToken(ctx, p, keeper)
	}
	switch ours, isOurs := ownToken(p.config); {
	case stored == nil && isOurs:
		return r.recreateToken(ctx, p, keeper, ours)
	case stored == nil:
		return tokenMissing(p, id)
	case p.owner.joined && isOurs:
		return nil // a full pool's token runs down until it is rotated
	}
	return keeper.Extend(ctx, stored)
}

// claimToken records whose token it is: ours if upstream's provider made it
// before a switch, and otherwise the user's.
func (r *Reconciler) claimToken(ctx context.Context, p *pass, id string, stored *token.Stored) error {
	changed := p.config.DeepCopy()
	delete(changed.Annotations, TokenIDAnnotation)
	if stored.Generated {
		metav1.SetMetaDataAnnotation(&changed.ObjectMeta, TokenIDAnnotation, id)
	}
	return r.saveIfChanged(ctx, p, changed)
}

// rotateToken gives a pool new data with a new token. The old token is left to
// expire, because a machine may be booting with it.
func (r *Reconciler) rotateToken(ctx context.Context, p *pass, keeper token.Keeper) error {
	old, _ := ownToken(p.config)
	err := r.publish(ctx, p, replaceToken)
	stop, isBlocked := errors.AsType[*blocked](err)
	if !isBlocked {
		return err
	}
	// There can be no new data for now, so the old data has to stay usable.
	if err := keeper.Ensure(ctx, old); err != nil {
		return err
	}
	return failed(reasonTokenNotRotated, "The pool keeps its old token, because it cannot get new data. %s", stop.message)
}

func (r *Reconciler) recreateToken(ctx context.Context, p *pass, keeper token.Keeper, ours token.Token) error {
	if err := keeper.Ensure(ctx, ours); err != nil {
		return err
	}
	r.noteTokenRecreated(p, ours)
	return nil
}

func tokenMissing(p *pass, id string) error {
	fix := "create it there, or replace the Machine"
	if p.owner.isPool() {
		fix = "create it there, or remove spec.joinConfiguration.discovery.bootstrapToken.token to get a new one"
	}
	return failed(reasonTokenNotFound, "Bootstrap token %s is not in the workload cluster, and this controller cannot create it: %s", id, fix)
}

func (r *Reconciler) revokeToken(ctx context.Context, p *pass) error {
	id := p.config.Annotations[TokenIDAnnotation]
	if id == "" {
		return nil
	}
	keeper, err := r.keeper(ctx, p)
	if err != nil {
		return err
	}
	if err := keeper.Revoke(ctx, id); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).V(4).Info("Revoked bootstrap token", "tokenID", id)
	changed := p.config.DeepCopy()
	delete(changed.Annotations, TokenIDAnnotation)
	return client.IgnoreNotFound(r.save(ctx, p, changed))
}

func (r *Reconciler) keeper(ctx context.Context, p *pass) (token.Keeper, error) {
	workload, err := r.workloadClient(ctx, p)
	if err != nil {
		return token.Keeper{}, err
	}
	return token.Keeper{Secrets: token.SecretsOf(workload), Config: client.ObjectKeyFromObject(p.config), TTL: r.TokenTTL, Clock: r.Clock}, nil
}

func (r *Reconciler) workloadClient(ctx context.Context, p *pass) (client.Client, error) {
	cluster := client.ObjectKeyFromObject(p.cluster)
	workload, err := r.Workloads.GetUncachedClient(ctx, cluster)
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		// The connection wakes the config. One that has not been tried yet, as
		// after a restart, is no reason to write to every config.
		wait := waiting(reasonWaitingForWorkloadCluster,
			"Waiting for a connection to the API server of Cluster %s: check its endpoint and Secret %[1]s-kubeconfig", cluster.Name)
		wait.quiet = r.Workloads.GetHealthCheckingState(ctx, cluster).ConsecutiveFailures == 0 && p.config.Status.DataSecretName != ""
		p.wakeIn(r.TokenTTL / 3)
		return nil, wait
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to the workload cluster: %w", err)
	}
	return workload, nil
}
