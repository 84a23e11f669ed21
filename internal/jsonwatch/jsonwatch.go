// Package jsonwatch decodes the watches of busy custom resources in one pass. client-go makes seven over each event,
// and Cluster API changes a new Machine some twenty times.
package jsonwatch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// maxEvent is client-go's limit on the size of an event.
const maxEvent = 16 << 20

// Kind is a namespaced kind whose watch this package decodes. Its objects then have no managed fields.
type Kind struct {
	// Object is an empty object of the kind.
	Object runtime.Object
	// Skipped are further fields that are left empty. It may be nil.
	Skipped *json.Unmarshalers
}

// Skip leaves each field of a type empty.
func Skip[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error { return decoder.SkipValue() })
}

// NewCache returns a manager's NewCache. The cache must have at most one namespace, and no selector for the kinds.
func NewCache(kinds ...Kind) cache.NewCacheFunc {
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		if len(options.DefaultNamespaces) > 1 {
			return nil, fmt.Errorf("cannot watch %d namespaces", len(options.DefaultNamespaces))
		}
		options.NewInformer = func(source toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			if i := slices.IndexFunc(kinds, func(k Kind) bool { return reflect.TypeOf(k.Object) == reflect.TypeOf(obj) }); i >= 0 {
				source = &toolscache.ListWatch{
					ListWithContextFunc: toolscache.ToListerWithContext(source).ListWithContext,
					WatchFuncWithContext: func(ctx context.Context, query metav1.ListOptions) (watch.Interface, error) {
						return kinds[i].watch(ctx, config, options, query)
					},
				}
			}
			return toolscache.NewSharedIndexInformer(source, obj, resync, indexers)
		}
		return cache.New(config, options)
	}
}

func (k Kind) watch(ctx context.Context, config *rest.Config, options cache.Options, query metav1.ListOptions) (watch.Interface, error) {
	gvk, err := apiutil.GVKForObject(k.Object, options.Scheme)
	if err != nil {
		return nil, err
	}
	mapping, err := options.Mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, err
	}
	api, err := apiutil.RESTClientForGVK(gvk, true, false, config, serializer.NewCodecFactory(options.Scheme), options.HTTPClient)
	if err != nil {
		return nil, err
	}
	query.Watch, query.AllowWatchBookmarks = true, true
	request := api.Get().Resource(mapping.Resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON).
		SpecificallyVersionedParams(&query, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	for namespace := range options.DefaultNamespaces {
		request = request.NamespaceIfScoped(namespace, namespace != cache.AllNamespaces)
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), k.newDecoder(body), reporter), nil
}

// decoder reads a watch, in which the API server ends each event with a newline.
type decoder struct {
	body    io.Closer
	lines   *bufio.Scanner
	empty   runtime.Object
	options json.Options
}

func (k Kind) newDecoder(body io.ReadCloser) *decoder {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEvent)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) { // An event that was cut off is no event.
		if i := bytes.IndexByte(data, '\n'); i >= 0 {
			return i + 1, data[:i], nil
		}
		return 0, nil, nil
	})
	unmarshalers := json.JoinUnmarshalers(k.Skipped, Skip[[]metav1.ManagedFieldsEntry](), json.UnmarshalFromFunc(decodeTime))
	options := json.JoinOptions(json.WithUnmarshalers(unmarshalers), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return &decoder{body: body, lines: lines, empty: k.Object, options: options}
}

// decodeTime does what metav1.Time does, without starting encoding/json for each time.
func decodeTime(decoder *jsontext.Decoder, t *metav1.Time) error {
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	parsed, err := time.Parse(time.RFC3339, token.String())
	t.Time = parsed.Local()
	return err
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

// Decode implements watch.Decoder.
func (d *decoder) Decode() (watch.EventType, runtime.Object, error) {
	if !d.lines.Scan() {
		return "", nil, cmp.Or(d.lines.Err(), io.EOF)
	}
	got := event{Object: d.empty.DeepCopyObject()}
	err := json.Unmarshal(d.lines.Bytes(), &got, d.options)
	if err != nil || got.Type == watch.Error {
		if failure := (event{Object: &metav1.Status{}}); json.Unmarshal(d.lines.Bytes(), &failure, d.options) == nil && failure.Type == watch.Error {
			got, err = failure, nil
		}
	}
	if err != nil || got.Object == nil {
		return "", nil, fmt.Errorf("decoding a watch event: %w", cmp.Or(err, io.ErrUnexpectedEOF))
	}
	got.Object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // As in a list.
	return got.Type, got.Object, nil
}

// Close implements watch.Decoder.
func (d *decoder) Close() { _ = d.body.Close() } // Nothing is written to it.
