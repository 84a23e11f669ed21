// Package jsonwatch decodes the watches of busy custom resources in one pass. client-go makes seven over each event,
// and Cluster API changes a new Machine some twenty times.
package jsonwatch

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Kind is a namespaced kind whose watch this package decodes. Its objects then have no managed fields.
type Kind struct {
	// Object is an empty object of the kind.
	Object client.Object
	// Skipped are further fields that are left empty. It may be nil.
	Skipped *json.Unmarshalers
	// Debounce is how long the events of a busy watch are gathered. Of the changes that an object has had meanwhile,
	// only the last is passed on. It may be zero.
	Debounce time.Duration
}

// Skip leaves each field of a type empty.
func Skip[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error { return decoder.SkipValue() })
}

// NewCache returns a manager's NewCache. The cache must have no selector for the kinds.
func NewCache(kinds ...Kind) cache.NewCacheFunc {
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		if len(options.DefaultNamespaces) > 1 {
			return cache.New(config, options) // NewInformer is not told which of them an informer is for.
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
