package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/token"
	"github.com/werft-capi/werft/internal/reconcile"
)

// tokenCheck is the outcome of the last check of a token. With it, events on a config cost the workload cluster no requests.
type tokenCheck struct {
	id     string
	joined bool // a pool that starts to grow needs its token extended at once
	next   time.Time
	err    error
}

// tokenCheckInterval leaves room for one failed check before the token expires.
func (r *Reconciler) tokenCheckInterval() time.Duration { return r.TokenTTL / 3 }

func (r *Reconciler) rememberTokenCheck(s *scope, err error) {
	s.state.tokenCheck = tokenCheck{id: tokenID(s.config), joined: s.owner.Joined, next: r.Clock.Now().Add(r.tokenCheckInterval()), err: err}
}

// tokenID prefers the annotation, because an in-place update empties the spec's discovery.
func tokenID(config *bootstrapv1.KubeadmConfig) string {
	if id := config.Annotations[TokenIDAnnotation]; id != "" {
		return id
	}
	inSpec, _ := ownToken(config)
	return inSpec.ID
}

// reconcileToken keeps the token in published data valid for as long as a node may need it, and then revokes it.
func (r *Reconciler) reconcileToken(ctx context.Context, s *scope) (reconcile.Result, error) {
	id := tokenID(s.config)
	switch {
	case id == "" || !s.cluster.DeletionTimestamp.IsZero():
		return reconcile.Result{}, nil
	case s.owner.Deleting || s.owner.Joined && !s.owner.isPool():
		return reconcile.Result{}, r.revokeToken(ctx, s)
	}
	last := s.state.tokenCheck
	if left := last.next.Sub(r.Clock.Now()); left > 0 && last.id == id && last.joined == s.owner.Joined {
		return reconcile.Result{RequeueAfter: left}, last.err
	}
	err := r.checkToken(ctx, s, id)
	if err != nil && !reconcile.HasReason(err, reasonTokenNotFound) && !reconcile.HasReason(err, reasonTokenNotRotated) {
		return reconcile.Result{}, err // the check has no outcome
	}
	r.rememberTokenCheck(s, err)
	return reconcile.Result{RequeueAfter: r.tokenCheckInterval()}, err
}

// checkToken reads a token from the workload cluster. Unless it is the user's, it extends, rotates or recreates it.
func (r *Reconciler) checkToken(ctx context.Context, s *scope, id string) error {
	tokens, err := r.tokenManager(ctx, s)
	if err != nil {
		return err
	}
	stored, err := tokens.Find(ctx, id)
	if err != nil {
		return err
	}
	if s.config.Annotations[TokenIDAnnotation] == "" && stored != nil {
		if err := r.saveTokenOwnership(ctx, s, stored); err != nil || !stored.Generated {
			return err
		}
	}
	switch ours, isOurs := ownToken(s.config); {
	case isOurs && s.owner.isPool() && (stored == nil || s.owner.Joined && stored.Left < r.TokenTTL/2):
		return r.rotateToken(ctx, s, tokens, ours)
	case isOurs && stored == nil:
		if err := tokens.Ensure(ctx, ours); err != nil {
			return err
		}
		eventTokenRecreated.Emit(r.Recorder, s.config, "Bootstrap token %s was missing from the workload cluster and has been created again", ours)
		return nil
	case stored == nil:
		return tokenMissing(s.owner, id)
	case isOurs && s.owner.Joined:
		return nil // a full pool's token is not extended, but rotated later
	}
	return tokens.Extend(ctx, stored)
}

// saveTokenOwnership records whose token it is: ours if upstream's provider made it before a switch, and
// otherwise the user's.
func (r *Reconciler) saveTokenOwnership(ctx context.Context, s *scope, stored *token.Stored) error {
	return r.patchConfig(ctx, s, func(config *bootstrapv1.KubeadmConfig) {
		delete(config.Annotations, TokenIDAnnotation)
		if stored.Generated {
			metav1.SetMetaDataAnnotation(&config.ObjectMeta, TokenIDAnnotation, stored.ID)
		}
	})
}

// rotateToken gives a pool new data with a new token. The old token is left to expire, because a machine may be
// booting with it.
func (r *Reconciler) rotateToken(ctx context.Context, s *scope, tokens token.Manager, old token.Token) error {
	err := r.publish(ctx, s, replaceToken)
	wait, isWait := errors.AsType[*reconcile.WaitError](err)
	if !isWait || reconcile.IsStale(err) {
		return err
	}
	// There can be no new data for now, so the old data has to stay usable.
	if err := tokens.Ensure(ctx, old); err != nil {
		return err
	}
	return reconcile.Waitf(reasonTokenNotRotated, "The pool keeps its old token, because it cannot get new data. %s", wait.Message)
}

func tokenMissing(o *owner, id string) error {
	fix := "create it there, or replace the Machine"
	if o.isPool() {
		fix = "create it there, or remove spec.joinConfiguration.discovery.bootstrapToken.token to get a new one"
	}
	return reconcile.Waitf(reasonTokenNotFound, "Bootstrap token %s is not in the workload cluster, and this controller cannot create it: %s", id, fix)
}

// revokeToken deletes the token if it is ours, and only then the annotation that says so. A move drops the Machine's
// nodeRef, so with the annotation a revoked token would look like a missing one, and be created again.
func (r *Reconciler) revokeToken(ctx context.Context, s *scope) error {
	id := s.config.Annotations[TokenIDAnnotation]
	if id == "" {
		return nil
	}
	if id != s.state.revokedID {
		tokens, err := r.tokenManager(ctx, s)
		if err != nil {
			return err
		}
		if err := tokens.Revoke(ctx, id); err != nil {
			return err
		}
		s.state.revokedID = id
	}
	return r.patchConfig(ctx, s, func(c *bootstrapv1.KubeadmConfig) { delete(c.Annotations, TokenIDAnnotation) })
}

func (r *Reconciler) tokenManager(ctx context.Context, s *scope) (token.Manager, error) {
	s.state.revokedID = "" // the caller may create the token again
	workload, err := r.workloadClient(ctx, s)
	return token.Manager{Client: workload, Config: client.ObjectKeyFromObject(s.config), TTL: r.TokenTTL, Clock: r.Clock}, err
}

// workloadClient returns a client without a cache, or a WaitError until there is a connection.
func (r *Reconciler) workloadClient(ctx context.Context, s *scope) (client.Client, error) {
	cluster := client.ObjectKeyFromObject(s.cluster)
	workload, err := r.ClusterCache.GetUncachedClient(ctx, cluster)
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		wait := reconcile.Waitf(reasonWaitingForWorkloadCluster,
			"Waiting for a connection to the API server of Cluster %s: check its endpoint and Secret %[1]s-kubeconfig", cluster.Name)
		// A connection that has not been tried yet, as after a restart, is no reason to write to every config.
		wait.Transient = r.ClusterCache.GetHealthCheckingState(ctx, cluster).ConsecutiveFailures == 0 && s.config.Status.DataSecretName != ""
		return nil, wait.RetryAfter(r.tokenCheckInterval()) // A new connection enqueues the config sooner.
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to the workload cluster: %w", err)
	}
	return workload, nil
}
