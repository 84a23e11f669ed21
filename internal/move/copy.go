package move

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// CopyLabel is on a copy, and names the provider that keeps it.
	CopyLabel = "werft-capi.github.io/copied-by"
	// CopyAnnotation describes the Secret that a copy was made of.
	CopyAnnotation = "werft-capi.github.io/copy-of"

	// arrivalGrace keeps a copy that has arrived. clusterctl patches each object after it has created it,
	// and fails if the object is gone by then.
	arrivalGrace = time.Minute
)

// original is the value of CopyAnnotation.
type original struct {
	Name            string            `json:"name"`
	ResourceVersion string            `json:"resourceVersion"`
	Type            corev1.SecretType `json:"type"`
	// Labels are only Cluster API's. With others, a GitOps tool or the former owner could prune the Secret.
	Labels map[string]string `json:"labels,omitempty"`
	Sealed bool              `json:"sealed,omitempty"`
	// CopyUID is the UID that the copy had when it was written. It differs after a move or a restore.
	CopyUID types.UID `json:"copyUID,omitempty"`
}

// originalOf returns nothing if the annotation is gone, as it is once clusterctl begins to delete the copy.
func originalOf(secretCopy metav1.Object) original {
	var o original
	if json.Unmarshal([]byte(secretCopy.GetAnnotations()[CopyAnnotation]), &o) != nil {
		return original{}
	}
	return o
}

// hasArrived tells a copy that came with a move or a restore from one whose Secret the user has deleted.
func hasArrived(secretCopy metav1.Object) bool {
	uid := originalOf(secretCopy).CopyUID
	return uid != "" && uid != secretCopy.GetUID()
}

// RequestOriginal maps a copy of this provider's to the Secret that it was made of.
func (s Secrets) RequestOriginal(_ context.Context, obj client.Object) []ctrl.Request {
	if obj.GetLabels()[CopyLabel] != s.Provider {
		return nil
	}
	name := cmp.Or(originalOf(obj).Name, strings.TrimSuffix(obj.GetName(), "."+s.Provider))
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}}}
}

func (s Secrets) copyName(name string) string {
	if len(name)+1+len(s.Provider) > validation.DNS1123SubdomainMaxLength {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return name + "." + s.Provider
}

// ensureCopy creates or updates the copy of a Secret. existing may be nil.
func (s Secrets) ensureCopy(ctx context.Context, secret, existing *metav1.PartialObjectMetadata) error {
	if existing != nil && existing.Labels[CopyLabel] != s.Provider {
		return fmt.Errorf("the Secret %s cannot be moved while another Secret has the name %s, which its copy needs: rename that one", secret.Name, existing.Name)
	}
	if isCurrent(existing, secret) {
		return nil
	}
	var whole corev1.Secret
	if err := s.APIReader.Get(ctx, client.ObjectKeyFromObject(secret), &whole); err != nil {
		return fmt.Errorf("reading Secret %s: %w", secret.Name, err)
	}
	if isCurrent(existing, &whole) {
		return nil
	}
	next := &corev1.Secret{Data: whole.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: whole.Namespace,
		Name:      s.copyName(whole.Name),
		Labels:    map[string]string{CopyLabel: s.Provider, clusterctlv1.ClusterctlMoveLabel: ""},
	}}
	if existing != nil {
		next.UID, next.ResourceVersion = existing.UID, existing.ResourceVersion
	} else if err := s.Client.Create(ctx, next); err != nil { // Its UID is known only afterwards.
		return fmt.Errorf("creating Secret %s: %w", next.Name, err)
	}
	described, err := json.Marshal(describe(&whole, next.UID))
	if err != nil {
		return fmt.Errorf("describing Secret %s: %w", whole.Name, err)
	}
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, CopyAnnotation, string(described))
	if err := s.Client.Update(ctx, next); err != nil {
		return fmt.Errorf("updating Secret %s: %w", next.Name, err)
	}
	ctrl.LoggerFrom(ctx).Info("Copied the Secret for clusterctl move", "copy", next.Name)
	return nil
}

// isCurrent reports whether a copy, which may be nil, was written here from this version of the Secret.
func isCurrent(existing *metav1.PartialObjectMetadata, secret metav1.Object) bool {
	if existing == nil || !metav1.HasLabel(existing.ObjectMeta, clusterctlv1.ClusterctlMoveLabel) {
		return false
	}
	o := originalOf(existing)
	return o.CopyUID == existing.UID && o.ResourceVersion == secret.GetResourceVersion()
}

func describe(secret *corev1.Secret, copyUID types.UID) original {
	labels := maps.Clone(secret.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return !strings.HasPrefix(key, clusterv1.GroupVersion.Group+"/") })
	return original{
		Name: secret.Name, ResourceVersion: secret.ResourceVersion, Type: secret.Type, Labels: labels, CopyUID: copyUID,
		Sealed: slices.ContainsFunc(secret.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "SealedSecret" }),
	}
}

func (s Secrets) deleteCopy(ctx context.Context, existing *metav1.PartialObjectMetadata) (ctrl.Result, error) {
	if wait := arrivalGrace - s.Clock.Since(existing.CreationTimestamp.Time); wait > 0 && hasArrived(existing) {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	if err := s.Client.Delete(ctx, existing, client.Preconditions{ResourceVersion: &existing.ResourceVersion}); err != nil {
		return ctrl.Result{}, fmt.Errorf("deleting Secret %s: %w", existing.Name, err)
	}
	ctrl.LoggerFrom(ctx).Info("Deleted a copy that no move needs", "copy", existing.Name)
	return ctrl.Result{}, nil
}
