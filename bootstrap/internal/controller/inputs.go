package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/external"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/usertext"
)

// gather resolves what the config refers to, in a copy of its spec.
func (r *Reconciler) gather(ctx context.Context, p *pass, role userdata.Role) (userdata.Input, error) {
	spec := p.config.Spec
	spec.Files, spec.Users = slices.Clone(spec.Files), slices.Clone(spec.Users)
	in := userdata.Input{Role: role, Spec: &spec, Cluster: p.cluster, Version: p.owner.version}

	if spec.Format == bootstrapv1.Ignition && !feature.Gates.Enabled(feature.KubeadmBootstrapFormatIgnition) {
		return in, failed(reasonInvalidConfig, "spec.format is ignition: turn on the feature gate %s", feature.KubeadmBootstrapFormatIgnition)
	}
	var err error
	if in.StopOn, err = stopOn(p); err != nil {
		return in, err
	}
	if err := r.resolveSecrets(ctx, p.config.Namespace, &spec); err != nil {
		return in, err
	}
	return in, r.expandTemplates(ctx, p, spec.Files)
}

func (r *Reconciler) resolveSecrets(ctx context.Context, namespace string, spec *bootstrapv1.KubeadmConfigSpec) error {
	for i := range spec.Files {
		file := &spec.Files[i]
		if from := file.ContentFrom.Secret; from.Name != "" {
			var err error
			field := fmt.Sprintf("spec.files[%d].contentFrom", i)
			if file.Content, err = r.secretValue(ctx, field, client.ObjectKey{Namespace: namespace, Name: from.Name}, from.Key); err != nil {
				return err
			}
		}
	}
	for i := range spec.Users {
		user := &spec.Users[i]
		if from := user.PasswdFrom.Secret; from.Name != "" {
			field := fmt.Sprintf("spec.users[%d].passwdFrom", i)
			hash, err := r.secretValue(ctx, field, client.ObjectKey{Namespace: namespace, Name: from.Name}, from.Key)
			if err != nil {
				return err
			}
			if !utf8.ValidString(hash) {
				return failed(reasonInvalidConfig, "%s: key %s of Secret %s is not text: store a password hash in UTF-8", field, from.Key, from.Name)
			}
			// A hash saved from a file brings along what the editor added.
			user.Passwd = usertext.Value(hash)
		}
	}
	return nil
}

func (r *Reconciler) secretValue(ctx context.Context, field string, name client.ObjectKey, key string) (string, error) {
	found, err := r.Secrets.GetOrRead(ctx, name)
	if apierrors.IsNotFound(err) {
		return "", failed(reasonSecretNotFound, "%s: Secret %s does not exist: create it with key %s", field, name.Name, key)
	}
	if err != nil {
		return "", fmt.Errorf("reading Secret %s: %w", name.Name, err)
	}
	value, ok := found.Data[key]
	if !ok {
		return "", failed(reasonSecretKeyNotFound, "%s: Secret %s has no key %s: add it", field, name.Name, key)
	}
	return string(value), nil
}

func (r *Reconciler) expandTemplates(ctx context.Context, p *pass, files []bootstrapv1.File) error {
	expander := userdata.TemplateExpander{MachineVersion: p.owner.version}
	asked := false
	for i := range files {
		file := &files[i]
		if file.ContentFormat != bootstrapv1.FileContentFormatTemplate {
			continue
		}
		var err error
		if !asked {
			if expander.ControlPlaneVersion, err = r.controlPlaneVersion(ctx, p); err != nil {
				return err
			}
			asked = true
		}
		file.Content, err = expander.Expand(file.Content)
		overLimit := errors.Is(err, userdata.ErrTooLarge) || errors.Is(err, userdata.ErrTooComplex)
		if from := file.ContentFrom.Secret; err != nil && from.Name != "" && !overLimit {
			// The parser's message quotes the Secret.
			err = fmt.Errorf("key %s of Secret %s is not a valid Go template", from.Key, from.Name)
		}
		if err != nil {
			return failed(reasonInvalidConfig, "spec.files[%d] has contentFormat Template: %v", i, err)
		}
	}
	return nil
}

// controlPlaneVersion asks the API server, so that a machine that is created
// just after an upgrade began does not get the version from before.
func (r *Reconciler) controlPlaneVersion(ctx context.Context, p *pass) (string, error) {
	ref := p.cluster.Spec.ControlPlaneRef
	if !ref.IsDefined() {
		return "", nil
	}
	reader := contractReader{live: r.APIReader, cached: r.Client}
	controlPlane, err := external.GetObjectFromContractVersionedRef(ctx, reader, ref, p.cluster.Namespace)
	if err != nil {
		return "", fmt.Errorf("reading the version of %s %s: %w", ref.Kind, ref.Name, err)
	}
	version, _, err := unstructured.NestedString(controlPlane.Object, "spec", "version")
	if err != nil {
		return "", fmt.Errorf("reading the version of %s %s: %w", ref.Kind, ref.Name, err)
	}
	return version, nil
}

// contractReader takes a CRD's contract labels from the cache, and the object
// itself from the API server.
type contractReader struct{ live, cached client.Reader }

func (c contractReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if _, isObject := object.(*unstructured.Unstructured); isObject {
		return c.live.Get(ctx, key, object, options...)
	}
	return c.cached.Get(ctx, key, object, options...)
}

func (c contractReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.live.List(ctx, list, options...)
}

func render(in userdata.Input, certificates secret.Certificates) ([]byte, error) {
	in.Certificates = certificateFiles(certificates, in.Role)
	data, err := userdata.Render(in)
	if err != nil {
		return nil, failed(reasonInvalidConfig, "Cannot render the bootstrap data: %v", err)
	}
	return data, nil
}
