package hcloud

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/apimachinery/pkg/util/validation"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// offerTTL is for server types and prices, which change a few times a year.
	offerTTL = 6 * time.Hour
	// assetTTL is for images and keys, which users replace under the same name.
	assetTTL = 5 * time.Minute
)

// catalog holds what can be ordered. It is read on demand. What is asked for and missing is read again
// after Timing.Settle, so that adding it at Hetzner is all it takes.
type catalog struct {
	serverTypes memo[[]*ServerType]
	sshKeys     memo[[]*hcloudgo.SSHKey]
	prices      memo[*Prices]
	images      sync.Map // imageQuery to *memo[[]int64]
	// distrusted is when an order was last refused, perhaps for something out of date in here.
	distrusted atomic.Pointer[time.Time]
}

func (c *catalog) distrust() { c.distrusted.Store(new(time.Now())) }

// lookUp picks from a memo's answer. If pick fails, it is tried on a fresh answer.
func lookUp[A, T any](ctx context.Context, p *Project, m *memo[A], what string, ttl time.Duration,
	ask func(context.Context) (A, error), pick func(A) (T, *reconcile.WaitError),
) (T, error) {
	now := time.Now()
	usual, fresh := now.Add(-ttl), now.Add(-min(ttl, p.timing.Settle))
	if distrusted := p.catalog.distrusted.Load(); distrusted != nil && distrusted.After(usual) {
		usual = earlier(*distrusted, fresh)
	}
	var found T
	var missing *reconcile.WaitError
	for _, notBefore := range []time.Time{usual, fresh} {
		answer, err := m.get(ctx, p, what, notBefore, ask)
		if err != nil {
			return found, err
		}
		if found, missing = pick(answer); missing == nil {
			return found, nil
		}
	}
	if failure := m.lastFailure(); failure != nil {
		return found, failure // An old answer does not show what is missing now.
	}
	return found, missing.RetryAfter(p.timing.Settle)
}

// ServerType is a size of server.
type ServerType struct {
	Name         string
	Cores        int
	MemoryGiB    float32
	Architecture hcloudgo.Architecture

	// retired maps each location that has the type to the time from which it cannot be ordered, or zero.
	retired map[string]time.Time
}

// OfferedIn returns a hold if the type cannot be ordered in a location. Being sold out is another
// matter, which only an order finds out.
func (t *ServerType) OfferedIn(location string) *reconcile.WaitError {
	retired, offered := t.retired[location]
	switch {
	case !offered:
		return reconcile.Waitf(infrav1.ServerTypeUnavailableReason, "server type %s is not offered in %s: choose another type or location", t.Name, location)
	case !retired.IsZero() && time.Now().After(retired):
		return reconcile.Waitf(infrav1.ServerTypeUnavailableReason, "Hetzner retired server type %s in %s on %s: choose a current type",
			t.Name, location, retired.Format(time.DateOnly))
	}
	return nil
}

// ServerType returns the type with a name.
func (p *Project) ServerType(ctx context.Context, name string) (*ServerType, error) {
	return lookUp(ctx, p, &p.catalog.serverTypes, "listing server types", offerTTL, p.listServerTypes,
		func(types []*ServerType) (*ServerType, *reconcile.WaitError) {
			if found := matching(types, name, func(t *ServerType) string { return t.Name }); len(found) > 0 {
				return found[0], nil
			}
			return nil, reconcile.Waitf(infrav1.ServerTypeNotFoundReason, "Hetzner has no server type %q, or has retired it: choose one that `hcloud server-type list` shows", name)
		})
}

func (p *Project) listServerTypes(ctx context.Context) ([]*ServerType, error) {
	all, err := p.api.ServerType.All(ctx)
	if err == nil && len(all) == 0 {
		return nil, errors.New("the list is empty")
	}
	types := make([]*ServerType, len(all))
	for i, t := range all {
		types[i] = &ServerType{Name: t.Name, Cores: t.Cores, MemoryGiB: t.Memory, Architecture: t.Architecture, retired: map[string]time.Time{}}
		for _, offer := range t.Locations {
			var retired time.Time
			if offer.IsDeprecated() {
				retired = offer.UnavailableAfter()
			}
			types[i].retired[offer.Location.Name] = retired
		}
	}
	return types, err
}

type imageQuery struct {
	name         string
	architecture hcloudgo.Architecture
}

// Image returns the ID of the one image of an architecture that has a name, or has it as its name label.
func (p *Project) Image(ctx context.Context, name string, architecture hcloudgo.Architecture) (int64, error) {
	query := imageQuery{name: strings.TrimSpace(name), architecture: architecture}
	stored, _ := p.catalog.images.LoadOrStore(query, &memo[[]int64]{})
	m, _ := stored.(*memo[[]int64])
	ask := func(ctx context.Context) ([]int64, error) { return p.listImages(ctx, query) }
	return lookUp(ctx, p, m, "listing images", assetTTL, ask, func(ids []int64) (int64, *reconcile.WaitError) {
		switch len(ids) {
		case 1:
			return ids[0], nil
		case 0:
			return 0, reconcile.Waitf(infrav1.ImageNotFoundReason, "no %s image is named %q or labelled %s=%s: correct imageName, or label a snapshot",
				architecture, name, infrav1.ImageNameLabel, query.name)
		default:
			return 0, reconcile.Waitf(infrav1.ImageAmbiguousReason, "the %s images %v all answer to %q: take the label %s off all but one",
				architecture, ids, name, infrav1.ImageNameLabel)
		}
	})
}

func (p *Project) listImages(ctx context.Context, query imageQuery) ([]int64, error) {
	if query.name == "" {
		return nil, nil // An empty filter would match every image.
	}
	byName := hcloudgo.ImageListOpts{
		ListOpts:     hcloudgo.ListOpts{PerPage: pageSize},
		Architecture: []hcloudgo.Architecture{query.architecture},
		Status:       []hcloudgo.ImageStatus{hcloudgo.ImageStatusAvailable},
		// A deprecated image can still be ordered, and a cluster has to be able to replace its machines.
		IncludeDeprecated: true,
	}
	byLabel := byName
	byName.Name = strings.ToLower(query.name)
	byLabel.LabelSelector = infrav1.ImageNameLabel + "=" + query.name
	searches := []hcloudgo.ImageListOpts{byName}
	if len(validation.IsValidLabelValue(query.name)) == 0 { // Any other text would be read as a selector.
		searches = append(searches, byLabel)
	}

	var ids []int64
	for _, search := range searches {
		images, err := p.api.Image.AllWithOpts(ctx, search)
		if err != nil {
			return nil, err
		}
		for _, image := range images {
			ids = append(ids, image.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// SSHKeys returns the IDs of keys in the project, each once.
func (p *Project) SSHKeys(ctx context.Context, wanted []infrav1.SSHKey) ([]int64, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	return lookUp(ctx, p, &p.catalog.sshKeys, "listing SSH keys", assetTTL, p.api.SSHKey.All, func(keys []*hcloudgo.SSHKey) ([]int64, *reconcile.WaitError) {
		var ids []int64
		for _, want := range wanted {
			found := matching(keys, want.Name, func(k *hcloudgo.SSHKey) string { return k.Name })
			if len(found) != 1 && want.Fingerprint != "" {
				found = matching(keys, strings.TrimPrefix(want.Fingerprint, "MD5:"), func(k *hcloudgo.SSHKey) string { return k.Fingerprint })
			}
			if len(found) != 1 {
				return nil, reconcile.Waitf(infrav1.SSHKeyNotFoundReason, "the project has no SSH key %q: upload it, or correct its name", want.Name)
			}
			ids = append(ids, found[0].ID)
		}
		slices.Sort(ids)
		return slices.Compact(ids), nil
	})
}
