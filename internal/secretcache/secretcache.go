// Package secretcache reads Secrets without holding all of them in memory.
//
// A manager watches only the metadata of Secrets. That is enough to start a reconcile when one appears, and to
// tell whether data that was read earlier is still current. So a Secret is read once for each of its versions,
// and one that nothing uses is never read.
package secretcache

import (
	"context"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// capacity is a number of Secrets. It allows for a large fleet of hosts, each with a key of its own.
const capacity = 2048

// Metadata returns an empty object for the metadata of a Secret.
func Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// MetadataList returns an empty list for the metadata of Secrets.
func MetadataList() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
}

// Secret is one version of a Secret. Data is shared, and must not be changed.
type Secret struct {
	ResourceVersion string
	Data            map[string][]byte
}

// Cache holds the data of recently used Secrets.
type Cache struct {
	informer, apiReader client.Reader
	recent              *lru.Cache // client.ObjectKey to Secret
	reads               singleflight.Group
}

// New returns a Cache that takes metadata from informer, and data from apiReader.
func New(informer, apiReader client.Reader) *Cache {
	return &Cache{informer: informer, apiReader: apiReader, recent: lru.New(capacity)}
}

// Get returns a Secret. One that the informer does not show is NotFound, and costs no request.
func (c *Cache) Get(ctx context.Context, key client.ObjectKey) (Secret, error) {
	metadata := Metadata()
	if err := c.informer.Get(ctx, key, metadata); err != nil {
		return Secret{}, err
	}
	// Only callers that saw the same version share a read, so none gets data from before the change that it saw.
	shared, err, _ := c.reads.Do(key.String()+"@"+metadata.ResourceVersion, func() (any, error) {
		if known, ok := c.lookup(key); ok && known.ResourceVersion == metadata.ResourceVersion {
			return known, nil
		}
		return c.read(ctx, key)
	})
	secret, _ := shared.(Secret)
	return secret, err
}

// GetOrRead is Get for a Secret that may have just been created. It asks the API server before it returns NotFound.
func (c *Cache) GetOrRead(ctx context.Context, key client.ObjectKey) (Secret, error) {
	secret, err := c.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		return c.read(ctx, key)
	}
	return secret, err
}

// Evict drops a Secret's data from memory unless the informer shows that very version. Call it for each Secret
// that changes or is deleted.
func (c *Cache) Evict(ctx context.Context, key client.ObjectKey) {
	known, ok := c.lookup(key)
	if metadata := Metadata(); ok && (c.informer.Get(ctx, key, metadata) != nil || metadata.ResourceVersion != known.ResourceVersion) {
		c.recent.Remove(key)
	}
}

func (c *Cache) lookup(key client.ObjectKey) (Secret, bool) {
	stored, _ := c.recent.Get(key)
	secret, ok := stored.(Secret)
	return secret, ok
}

func (c *Cache) read(ctx context.Context, key client.ObjectKey) (Secret, error) {
	var object corev1.Secret
	if err := c.apiReader.Get(ctx, key, &object); err != nil {
		return Secret{}, err
	}
	secret := Secret{ResourceVersion: object.ResourceVersion, Data: object.Data}
	c.recent.Add(key, secret)
	c.Evict(ctx, key) // It may have been deleted, and evicted, during the read.
	return secret, nil
}
