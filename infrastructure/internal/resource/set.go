package resource

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/migration"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Set is a cluster's resources of one kind in one role.
type Set[T hcloud.Resource] struct {
	*Scope
	Table *hcloud.Table[T]
	Role  infrav1.ResourceRole
}

// NewSet returns the Set of a table's resources in a role.
func NewSet[T hcloud.Resource](s *Scope, table *hcloud.Table[T], role infrav1.ResourceRole) Set[T] {
	return Set[T]{Scope: s, Table: table, Role: role}
}

// Owns reports whether a resource's labels say that the cluster made it for the role.
func (s Set[T]) Owns(item T) bool { return s.Owner.Made(item.Info()) && item.Info().HasRole(s.Role) }

// Own returns the resources that the cluster made for the role, oldest first. That includes those of the IDs from
// status that have lost the owner label and are named after the cluster. EnsureLabels gives it back.
func (s Set[T]) Own(inStatus ...int64) []T {
	return s.Table.Where(func(item T) bool {
		if meta := item.Info(); meta.User() == "" && slices.Contains(inStatus, meta.ID) && meta.HasRole(s.Role) {
			return meta.Name == s.Hetzner.Name || strings.HasPrefix(meta.Name, s.Hetzner.Name+"-")
		}
		return s.Owns(item)
	})
}

// OtherRoles returns the resources that the cluster made for a role that no Kind handles. They only concern its deletion.
func (s Set[T]) OtherRoles() []T {
	return s.Table.Where(func(item T) bool {
		meta := item.Info()
		return s.Owner.Made(meta) && !slices.ContainsFunc([]infrav1.ResourceRole{
			s.Role, infrav1.NATGatewayServerRole, infrav1.NATGatewayFirewallRole, infrav1.ServiceLoadBalancerRole,
		}, meta.HasRole)
	})
}

// List implements Manager.
func (s Set[T]) List(match func(*hcloud.Meta) bool) (found []Found) {
	for _, item := range s.Table.Where(func(item T) bool { return match(item.Info()) }) {
		found = append(found, Found{Meta: item.Info(), Kind: s.Table.Kind(), OtherRole: !item.Info().HasRole(s.Role)})
	}
	return found
}

// Recognize implements Manager for a kind whose names say nothing about the cluster.
func (Set[T]) Recognize(*hcloud.Meta) Recognition { return CannotTell }

// Pick returns the item with an ID, or else the first that has one of the names, or nil. Without names, any will do.
func Pick[T hcloud.Resource](items []T, id int64, names ...string) (found T) {
	i := slices.IndexFunc(items, func(item T) bool { return item.Info().ID == id })
	if i < 0 {
		i = slices.IndexFunc(items, func(item T) bool { return len(names) == 0 || slices.Contains(names, item.Info().Name) })
	}
	if i >= 0 {
		found = items[i]
	}
	return found
}

// NewMeta returns the name and labels for a new resource. The name is base, with the owner's suffix if that is taken.
func (s Set[T]) NewMeta(base string) hcloud.Meta {
	if len(s.Table.Where(func(item T) bool { return item.Info().Name == base && !s.Owns(item) })) > 0 {
		base += Suffix(s.Owner.ID)
	}
	return hcloud.Meta{Name: base, Labels: labelling.ForCluster(s.Hetzner, s.Owner.ID, s.Role)}
}

// NameField is where the spec names a resource that the user brought.
type NameField struct {
	Path string
	// Immutable is true if admission refuses another name by now.
	Immutable bool
}

// Existing returns the resource that the user brought by name.
func (s Set[T]) Existing(ctx context.Context, name string, field NameField, notFoundReason string) (item T, err error) {
	switch found, err := s.Table.Named(ctx, name); {
	case err != nil:
		return item, err
	case len(found) == 0 && field.Immutable:
		return item, reconcile.Waitf(notFoundReason, "the project no longer has the %s %q that %s names: create it again", s.Table.Kind(), name, field.Path).
			RetryAfter(s.Project.Timing().RecheckInterval)
	case len(found) == 0:
		return item, reconcile.Waitf(notFoundReason, "the project has no %s named %q: create it, or correct %s", s.Table.Kind(), name, field.Path).
			RetryAfter(s.Project.Timing().RecheckInterval)
	case len(found) > 1:
		return item, reconcile.Waitf(notFoundReason, "the project has %d %ss named %q: rename all but the one that %s means", len(found), s.Table.Kind(), name, field.Path)
	default:
		return found[0], nil
	}
}

// EnsureLabels keeps the labels of a resource that the cluster made.
func (s Set[T]) EnsureLabels(ctx context.Context, item T) (reconcile.Result, error) {
	return s.EditLabels(ctx, item, labelling.ForCluster(s.Hetzner, s.Owner.ID, s.Role), s.Record.LabelKeys...)
}

// DropLabels takes the labels that tie a resource to the cluster off one that outlives it.
func (s Set[T]) DropLabels(ctx context.Context, item T) (reconcile.Result, error) {
	return s.EditLabels(ctx, item, nil, infrav1.OwnerLabel, infrav1.RoleLabel, infrav1.UsedByLabel, infrav1.ProtectedLabel, labelling.ClusterKey(s.Hetzner.Name))
}

// EditLabels gives a resource the labels in want, and removes the keys in remove that are not wanted. Others stay.
func (s Set[T]) EditLabels(ctx context.Context, item T, want hcloud.Labels, remove ...string) (reconcile.Result, error) {
	labels := labelling.Merge(item.Info().Labels, want, remove)
	if migration.SameLabels(item.Info().Labels, labels) {
		return reconcile.Result{}, nil
	}
	return s.Changed(s.Table.SetLabels(ctx, item, labels))
}

// recordLabelKeys puts the keys of the user's labels on record, so that they can be removed again.
func recordLabelKeys(ctx context.Context, s *Scope) error {
	labels := s.Hetzner.Spec.HCloudLabels
	err := s.Record.Update(ctx, func(r *infrav1.Record) { r.LabelKeys = append(r.LabelKeys, labelling.UserKeys(labels)...) })
	if apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return reconcile.Waitf(infrav1.InvalidConfigurationReason, "the keys of the %d hcloudLabels do not fit into an annotation: remove most of them", len(labels))
	}
	return err
}

// forgetLabelKeys takes the keys that the user has dropped off the record, once no resource has them. The keys on a
// machine's server are in that machine's record.
func forgetLabelKeys(ctx context.Context, s *Scope) error {
	if s.Project.RequireListed() != nil || (s.Record.Volumes && s.Project.FollowVolumes() != nil) {
		return nil // A resource of the kind that has not been listed may still have a key.
	}
	keys := slices.DeleteFunc(slices.Clone(s.Record.LabelKeys), func(key string) bool {
		_, wanted := s.Hetzner.Spec.HCloudLabels[key]
		return !wanted && !slices.ContainsFunc(list(s, s.Owner.Made), func(f Found) bool {
			_, has := f.Labels[key]
			return has && !f.OtherRole && (f.Kind != hcloud.KindServer || !f.HasRole(infrav1.MachineServerRole))
		})
	})
	return s.Record.Update(ctx, func(r *infrav1.Record) { r.LabelKeys = keys })
}

// DeleteUnlessProtected deletes a resource of a deleted cluster, unless check returns an error. check may be nil.
// A protected resource is one that the user wants to keep, and only loses the cluster's labels.
func (s Set[T]) DeleteUnlessProtected(ctx context.Context, item T, check func(context.Context, T) error) (reconcile.Result, error) {
	if err := s.Table.ReadSince(item, s.Hetzner.DeletionTimestamp.Time); err != nil {
		return reconcile.Result{}, err
	}
	if item.Info().Protected {
		result, err := s.DropLabels(ctx, item)
		if !result.Done() {
			KeptEvent.Emit(s.Recorder, s.Hetzner, "The %s %q is protected from deletion, and stays at Hetzner", s.Table.Kind(), item.Info().Name)
		}
		return result, err
	}
	if check != nil {
		if err := check(ctx, item); err != nil {
			return reconcile.Result{}, err
		}
	}
	return s.Deleted(s.Table.Delete(ctx, item))
}

// Group is a resource that has servers as members.
type Group interface {
	hcloud.Resource
	hcloud.Group
}

// DeleteUnused deletes those of the groups that have no members, and waits for the others.
func DeleteUnused[T Group](ctx context.Context, s Set[T], groups ...T) (reconcile.Result, error) {
	var results reconcile.Results
	for _, group := range groups {
		if err := s.Table.CheckIdle(group); err != nil {
			results.AddError(err)
		} else if err := CheckUnused(s, group); err != nil {
			results.AddError(err)
		} else {
			results.Add(s.Deleted(s.Table.Delete(ctx, group)))
		}
	}
	return results.Get()
}

// CheckUnused returns a WaitError while a group has members. The cluster's own servers must have left it.
func CheckUnused[T Group](s Set[T], group T) error {
	if others := s.Project.Members(group); len(others) > 0 {
		for _, id := range others {
			if server := s.Project.Servers().Get(id); server != nil { // Then its own read says whether it has left.
				_ = s.Project.Servers().ReadWithin(server, s.Project.Timing().MaxReadAge) // The objection says more.
			}
		}
		return s.Table.AwaitFix(group, reconcile.Waitf(infrav1.InUseReason, "the servers %v are not the cluster's and use its %s %q: take them out of it",
			others, s.Table.Kind(), group.Info().Name))
	}
	return nil
}
