package jsonwatch

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/randfill"
)

var machines = Kind{Object: &clusterv1.Machine{}, Skipped: Skip[clusterv1.MachineDeprecatedStatus]()}

func decoderOf(stream string) *decoder {
	return machines.newDecoder(io.NopCloser(strings.NewReader(stream)))
}

func TestObjectsAreThoseOfClientGo(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.2).NumElements(0, 3).Funcs(
		func(*metav1.TypeMeta, randfill.Continue) {},
		func(f *metav1.FieldsV1, _ randfill.Continue) { f.SetRawString(`{"f:spec":{}}`) },
	)
	for range 200 {
		var sent clusterv1.Machine
		filler.Fill(&sent)
		object, err := json.Marshal(&sent)
		require.NoError(t, err)
		var want clusterv1.Machine
		require.NoError(t, utiljson.Unmarshal(object, &want))
		if want.ManagedFields = nil; want.Status.Deprecated != nil {
			want.Status.Deprecated = &clusterv1.MachineDeprecatedStatus{}
		}

		kind, got, err := decoderOf(fmt.Sprintf("{\"type\":\"MODIFIED\",\"object\":%s}\n", object)).Decode()
		require.NoError(t, err)
		require.Equal(t, watch.Modified, kind)
		require.Equal(t, &want, got)
	}
}

func TestStream(t *testing.T) {
	large := strings.Repeat("x", 1<<20)
	d := decoderOf(`{"type":"ADDED","object":{"kind":"Machine","metadata":{"name":"a","creationTimestamp":null,"annotations":{"b":"` + large + `"}},"later":1}}
{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}
{"type":"ADDED","object":{"metadata":{"name":"cut off"}}`)
	next := func(want watch.EventType) runtime.Object {
		kind, obj, err := d.Decode()
		require.NoError(t, err)
		require.Equal(t, want, kind)
		return obj
	}

	assert.Equal(t, &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{"b": large}}}, next(watch.Added))
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(next(watch.Error))), "the informer lists again")
	_, _, err := d.Decode()
	assert.Equal(t, io.EOF, err, "the informer watches again from the last whole event")
}

func line(kind watch.EventType, uid string, version int) string {
	return fmt.Sprintf("{\"type\":%q,\"object\":{\"metadata\":{\"uid\":%q,\"resourceVersion\":\"%d\"}}}\n", kind, uid, version)
}

// versions returns those of all events, and the error that follows them.
func versions(d *decoder) (all []string, _ error) {
	for {
		_, obj, err := d.Decode()
		if err != nil {
			return all, err
		}
		machine, _ := obj.(*clusterv1.Machine)
		all = append(all, machine.ResourceVersion)
	}
}

func TestOnlyEarlierChangesOfOneBatchAreLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := decoderOf(line(watch.Added, "a", 1) + line(watch.Modified, "a", 2) + line(watch.Modified, "b", 3) + line(watch.Bookmark, "", 4) +
			line(watch.Modified, "a", 5) + line(watch.Deleted, "a", 6) + `{"type":"ADDED","object":{"metadata":{"name":7}}}` + "\n" + line(watch.Modified, "b", 8))
		synctest.Wait()
		got, err := versions(d)
		assert.Equal(t, []string{"1", "3", "4", "5", "6"}, got)
		assert.ErrorContains(t, err, "decoding a watch event")
	})
}

func TestOnlyABusyWatchIsDebouncedAndNoneFallsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sent = 100 * promptBatches
		body, server := io.Pipe() // Each read gets one event, as over HTTP/1.1.
		var ended time.Time
		go func() {
			for i := range sent {
				time.Sleep(7 * time.Millisecond)
				_, _ = io.WriteString(server, line(watch.Modified, "a", i))
			}
			ended = time.Now()
			_ = server.Close()
		}()
		got, _ := versions(Kind{Object: &clusterv1.Machine{}, Debounce: time.Second}.newDecoder(body))
		assert.Equal(t, fmt.Sprint(promptBatches-1), got[promptBatches-1])
		assert.InDelta(t, promptBatches+21, len(got), 2, "then one for each of the 21 seconds")
		assert.Equal(t, fmt.Sprint(sent-1), got[len(got)-1])
		assert.LessOrEqual(t, time.Since(ended), time.Second)
	})
}

func TestCloseEndsAWatchThatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := decoderOf(strings.Repeat(line(watch.Added, "a", 1), 2*backlog))
		synctest.Wait()
		d.Close()
		synctest.Wait()
		got, err := versions(d)
		assert.Len(t, got, backlog)
		assert.Equal(t, io.EOF, err)
	})
}
