// Package secretcache reads Secrets without holding all of them in memory.
//
// The manager watches only the metadata of Secrets. That is enough to wake a
// config when any Secret appears, and to tell whether a copy read earlier is
// still current. So a thousand joins read the cluster's CA once, and Secrets
// that no config uses are never read at all.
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

// capacity holds the certificates of a hundred clusters that grow at once.
const capacity = 512

// Metadata returns an empty object for the metadata of a Secret.
func Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// Cache holds the data of recently used Secrets.
type Cache struct {
	watched, live client.Reader
	recent        *lru.Cache
	reads         singleflight.Group
}

// New returns a Cache. watched serves metadata from an informer, and live reads
// from the API server.
func New(watched, live client.Reader) *Cache {
	return &Cache{watched: watched, live: live, recent: lru.New(capacity)}
}

type version struct {
	key             client.ObjectKey
	resourceVersion string
}

// Data returns the data of a Secret. It is shared: do not change it.
func (c *Cache) Data(ctx context.Context, key client.ObjectKey) (map[string][]byte, error) {
	metadata := Metadata()
	err := c.watched.Get(ctx, key, metadata)
	if apierrors.IsNotFound(err) {
		return c.read(ctx, key) // the informer may lag
	}
	if err != nil {
		return nil, err
	}
	// With the version in its name, a shared read never began before the change
	// that woke this caller.
	data, err, _ := c.reads.Do(key.String()+"@"+metadata.ResourceVersion, func() (any, error) {
		if data, ok := c.recent.Get(version{key, metadata.ResourceVersion}); ok {
			return data, nil
		}
		return c.read(ctx, key)
	})
	if err != nil {
		return nil, err
	}
	return data.(map[string][]byte), nil
}

func (c *Cache) read(ctx context.Context, key client.ObjectKey) (map[string][]byte, error) {
	var secret corev1.Secret
	if err := c.live.Get(ctx, key, &secret); err != nil {
		return nil, err
	}
	c.recent.Add(version{key, secret.ResourceVersion}, secret.Data)
	return secret.Data, nil
}
