// Package keysecret is the format of a Secret that holds a key. The manager and the sidecar both write it.
package keysecret

import (
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// expirationField holds the end of the key, for whoever reads the Secret.
	expirationField = "expiration"

	// digestAnnotation tells a key that we wrote from one that was edited. The server lists only a key's start.
	digestAnnotation = "werft-capi.github.io/key-digest"
	// SpecAnnotation is a digest of the keyring.Spec that the key was created for.
	SpecAnnotation = "werft-capi.github.io/key-terms"
	// ReplacesAnnotation is the ID of the key before, which is left to run out because readers of the Secret lag.
	ReplacesAnnotation = "werft-capi.github.io/replaces-key"
)

// Store puts a key into a Secret, in place of any other.
func Store(secret *corev1.Secret, field, key string, expiration time.Time) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[field] = []byte(key)
	secret.Data[expirationField] = []byte(expiration.UTC().Format(time.RFC3339Nano))
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, digestAnnotation, Digest(key))
	delete(secret.Annotations, SpecAnnotation)
	delete(secret.Annotations, ReplacesAnnotation)
}

// Load returns what Store put into a Secret, or "" if that is missing or was edited.
func Load(secret *corev1.Secret, field string) (key string, expiration time.Time) {
	key = string(secret.Data[field])
	expiration, err := time.Parse(time.RFC3339Nano, string(secret.Data[expirationField]))
	if err != nil || secret.Annotations[digestAnnotation] != Digest(key) {
		return "", time.Time{}
	}
	return key, expiration
}

// Digest is the hash that the annotations hold.
func Digest(text string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
}
