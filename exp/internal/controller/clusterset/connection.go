package clusterset

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// probesPerPoll gives a probe every 5 s by default.
	probesPerPoll = 6
	// missesAllowed spares a busy API server the lists that follow a new connection.
	missesAllowed = 1
	listTimeout   = 5 * time.Minute
)

var errUnreachable = errors.New("the API server does not answer")

// connection reaches one member.
type connection struct {
	config *rest.Config
	client client.Client
	plain  rest.Interface
}

// follow connects to a member again and again, until it leaves.
func (t *Tracker[K]) follow(ctx context.Context, s *seat[K]) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := t.visit(ctx, s)
		if ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).V(2).Info("The member is out of sight", "cause", err.Error())
			t.markOutOfSight(s)
			t.report(ctx, s, err)
		}
	}, t.env.PollInterval/probesPerPoll)
}

// visit runs the feature in a member for as long as that answers, and returns why it ended.
func (t *Tracker[K]) visit(ctx context.Context, s *seat[K]) error {
	conn, err := t.connect(ctx, s.key)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	if member, _, _ := t.look(s); t.feature.Prepare != nil && !member.Paused {
		if err := t.feature.Prepare(ctx, conn.client); err != nil {
			return err
		}
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	informers, err := conn.newCache(t.feature.Cache(), hangUp)
	if err != nil {
		return err
	}
	if err := t.feature.Watch(ctx, &Link[K]{Member: s.key, Mesh: s.mesh, Cache: informers, tracker: t}); err != nil {
		return fmt.Errorf("setting up the watches: %w", err)
	}
	t.markListing(s)
	running.Go(func() { hangUp(informers.Start(ctx)) })
	running.Go(func() { hangUp(t.keepProbing(ctx, s, conn)) })
	listing, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("listing its objects takes more than %s", listTimeout))
	defer cancel()
	if !informers.WaitForCacheSync(listing) {
		return context.Cause(listing)
	}

	queue := newQueue[K](t.feature.Name)
	defer queue.ShutDown()
	s.failures.reset()
	t.markInSight(s, informers, queue)
	for range workers {
		running.Go(func() { t.work(ctx, s, queue, conn.client) })
	}
	t.report(ctx, s, nil)
	<-ctx.Done()
	return context.Cause(ctx)
}

func (t *Tracker[K]) connect(ctx context.Context, key client.ObjectKey) (*connection, error) {
	config, err := t.clusters.GetRESTConfig(ctx, key)
	if err != nil {
		return nil, err
	}
	conn := &connection{config: rest.CopyConfig(config)}
	// The workers bound the load, and the API server's own fairness does the rest.
	conn.config.QPS = -1
	server, err := discovery.NewDiscoveryClientForConfig(conn.config)
	if err != nil {
		return nil, err
	}
	conn.plain = server.RESTClient()
	if conn.client, err = client.New(conn.config, client.Options{Scheme: t.env.Client.Scheme(), FieldOwner: "werft-mesh"}); err != nil {
		return nil, err
	}
	return conn, conn.probe(ctx)
}

// probe asks for an object, which shows that the credentials hold and that etcd answers too.
func (c *connection) probe(ctx context.Context) error {
	return c.plain.Get().AbsPath("/api/v1/namespaces/kube-system").Do(ctx).Error()
}

// newCache returns informers that hang up when they cannot list or watch. Left to retry, they would pass for
// current while a member answers nothing but the probe, or after a CRD was deleted.
func (c *connection) newCache(options cache.Options, hangUp context.CancelCauseFunc) (cache.Cache, error) {
	options.Scheme, options.Mapper = c.client.Scheme(), c.client.RESTMapper()
	options.ReaderFailOnMissingInformer = true
	options.DefaultWatchErrorHandler = func(_ context.Context, _ *toolscache.Reflector, err error) {
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			hangUp(err)
		}
	}
	config := rest.CopyConfig(c.config)
	config.Timeout = 0 // It would cut every watch short.
	return cache.New(config, options)
}

func (t *Tracker[K]) keepProbing(ctx context.Context, s *seat[K], conn *connection) error {
	misses := 0
	return wait.PollUntilContextCancel(ctx, t.env.PollInterval/probesPerPoll, false, func(ctx context.Context) (bool, error) {
		if err := conn.probe(ctx); err != nil {
			if misses++; misses > missesAllowed {
				return false, fmt.Errorf("%w: %w", errUnreachable, err)
			}
			return false, nil
		}
		misses = 0
		t.markHeard(s)
		if member, _, _ := t.look(s); member.Sight == InSight {
			t.report(ctx, s, s.failures.summary())
		}
		return false, nil
	})
}

// report writes only what has changed. The next probe makes up for a write that fails.
func (t *Tracker[K]) report(ctx context.Context, s *seat[K], outcome error) {
	member, _, ok := t.look(s)
	object := &meshv1.ClusterMeshMember{}
	if !ok || member.Paused || t.env.Cache.Get(ctx, s.key, object) != nil {
		return
	}
	if errors.Is(outcome, errUnreachable) {
		outcome = reconcile.Waitf(meshv1.ClusterUnreachableReason, "waiting for the API server of Cluster %s", member.Name)
		if member.Sight == Lost {
			outcome = reconcile.Waitf(meshv1.ClusterUnreachableReason, "%s; the grace period is over, so the other members do without its addresses", outcome)
		}
	}
	if err := t.env.SaveConditions(ctx, object, map[string]error{t.feature.Condition: outcome}); err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot save a condition", "condition", t.feature.Condition)
	}
}
