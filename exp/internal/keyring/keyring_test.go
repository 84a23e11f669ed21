package keyring

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/internal/reconcile"
)

var hourly = Spec{Grant: "tag:router", Lifetime: time.Hour, RenewBefore: 10 * time.Minute}

type serverKey struct {
	ID, Key    string
	Expiration time.Time
}

// fixture is an owner, its Secret, and a server with Headscale's three calls for pre-auth keys.
type fixture struct {
	t      *testing.T
	client client.Client
	issuer Issuer
	now    time.Time
	keys   []serverKey
	// loseReply and refuse make a request to create a key fail, after and before it is carried out.
	loseReply, refuse bool
}

func newFixture(t *testing.T) *fixture {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	named := metav1.ObjectMeta{Namespace: "team", Name: "key"}
	f := &fixture{t: t, now: time.Now()}
	f.client = fake.NewClientBuilder().WithScheme(scheme).WithObjects(&meshv1.HeadscalePreAuthKey{ObjectMeta: named}, &corev1.Secret{ObjectMeta: named}).Build()
	f.issuer = headscale.PreAuthKeys{Client: headscale.New("http://headscale.invalid", "key", f)}
	return f
}

// RoundTrip is the server.
func (f *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	var request serverKey
	w := httptest.NewRecorder()
	if r.Method == http.MethodGet {
		err := json.NewEncoder(w).Encode(map[string][]serverKey{"preAuthKeys": f.keys})
		return w.Result(), err
	}
	require.NoError(f.t, json.NewDecoder(r.Body).Decode(&request))
	if strings.HasSuffix(r.URL.Path, "/expire") {
		f.keys[slices.IndexFunc(f.keys, func(key serverKey) bool { return key.ID == request.ID })].Expiration = f.now
		return w.Result(), nil
	}
	key := serverKey{strconv.Itoa(len(f.keys) + 1), fmt.Sprintf("secret-%d-", len(f.keys)+1), request.Expiration}
	if !f.refuse {
		f.keys = append(f.keys, key)
	}
	if f.refuse || f.loseReply {
		return nil, io.ErrUnexpectedEOF
	}
	err := json.NewEncoder(w).Encode(map[string]serverKey{"preAuthKey": key})
	return w.Result(), err
}

// ring reads the objects anew, as each reconcile does.
func (f *fixture) ring() Ring {
	owner, ownerErr := reconcile.Get(f.t.Context(), f.client, "team", "key", &meshv1.HeadscalePreAuthKey{})
	secret, secretErr := reconcile.Get(f.t.Context(), f.client, "team", "key", &corev1.Secret{})
	require.NoError(f.t, errors.Join(ownerErr, secretErr))
	return Ring{Client: f.client, Issuer: f.issuer, Owner: owner, Secret: secret, Field: meshv1.PreAuthKeyField, Now: f.now}
}

// settle calls Ensure twice, as the write to the Secret would.
func (f *fixture) settle(spec Spec) (current Current) {
	for range 2 {
		var err error
		current, err = f.ring().Ensure(f.t.Context(), spec)
		require.NoError(f.t, err)
	}
	return current
}

func (f *fixture) valid() (ids []string) {
	for _, key := range f.keys {
		if key.Expiration.After(f.now) {
			ids = append(ids, key.ID)
		}
	}
	return ids
}

func TestARenewalLeavesTheOldKeyToRunOutAndANewSpecExpiresIt(t *testing.T) {
	f := newFixture(t)
	assert.InDelta(t, 50*time.Minute, f.settle(hourly).RenewIn, float64(2*time.Second))
	version := f.ring().Owner.GetResourceVersion()
	f.settle(hourly)
	assert.Equal(t, version, f.ring().Owner.GetResourceVersion())

	f.now = f.now.Add(55 * time.Minute)
	assert.Equal(t, "2", f.settle(hourly).ID)
	assert.Equal(t, []string{"1", "2"}, f.valid())

	f.settle(Spec{Grant: "tag:other", Lifetime: time.Hour})
	assert.Equal(t, []string{"3"}, f.valid())
}

func TestWithoutRenewBeforeAKeyThatHasEndedStays(t *testing.T) {
	f, once := newFixture(t), Spec{Lifetime: time.Hour}
	f.settle(once)
	f.now = f.now.Add(time.Hour)
	assert.True(t, f.settle(once).Expired)
	assert.Len(t, f.keys, 1)
	assert.False(t, f.ring().Outstanding())
}

func TestAKeyWhoseReplyWasLostIsExpired(t *testing.T) {
	f := newFixture(t)
	f.loseReply = true
	_, err := f.ring().Ensure(t.Context(), hourly)
	require.Error(t, err)
	assert.True(t, f.ring().Outstanding())
	f.loseReply = false
	f.settle(hourly)
	assert.Equal(t, []string{"2"}, f.valid())
}

func TestRetriesReuseTheirEntry(t *testing.T) {
	f := newFixture(t)
	f.refuse = true
	for range 5 {
		_, err := f.ring().Ensure(t.Context(), hourly)
		require.Error(t, err)
		f.now = f.now.Add(time.Second)
	}
	assert.Len(t, readIssued(f.ring().Owner), 1)
}

func TestNoKeyIsCreatedForAStaleOwner(t *testing.T) {
	f := newFixture(t)
	ring := f.ring()
	require.NoError(t, f.client.Update(t.Context(), reconcile.Copy(ring.Owner)))
	_, err := ring.Ensure(t.Context(), hourly)
	assert.True(t, reconcile.IsStale(err), "%v", err)
	assert.Empty(t, f.keys)
}

func TestRevokeExpiresOnlyTheOwnersKeys(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*Ring)
		valid []string
	}{
		"without the Secret":     {func(r *Ring) { r.Secret.Data = nil }, []string{"1"}},
		"without the annotation": {func(r *Ring) { r.Owner.SetAnnotations(nil) }, []string{"1"}},
		"a copy of the owner": {func(r *Ring) {
			r.Secret.Data = nil
			r.Owner.SetName("copy")
		}, []string{"1", "2"}},
	} {
		f := newFixture(t)
		f.keys = []serverKey{{"1", "theirs", f.now.Add(2 * time.Hour)}}
		f.settle(hourly)
		ring := f.ring()
		c.edit(&ring)
		require.NoError(t, ring.Revoke(t.Context()))
		assert.Equal(t, c.valid, f.valid(), name)
	}
}

func TestEachChangeIsLoggedWithoutTheKey(t *testing.T) {
	var lines []string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	f := newFixture(t)
	_, err := f.ring().Ensure(ctx, hourly)
	require.NoError(t, errors.Join(err, f.ring().Revoke(ctx)))
	assert.Len(t, lines, 2)
	assert.NotContains(t, fmt.Sprint(lines), "secret-")
}
