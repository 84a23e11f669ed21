package firstkey

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1fake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/keysecret"
)

// serve returns a unix socket that speaks REST, as versions after 0.29 do. The controllers' tests cover gRPC.
func serve(t *testing.T, handler http.HandlerFunc) string {
	dir, err := os.MkdirTemp("", "hs") //nolint:usetesting // t.TempDir may be too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "socket")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v1/apikey", handler)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	server.Start()
	t.Cleanup(server.Close)
	return socket
}

func TestSocketThatSpeaksREST(t *testing.T) {
	expiration := time.Date(2030, 1, 2, 3, 4, 5, 6000, time.UTC)
	socket := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Expiration time.Time }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		assert.Equal(t, expiration, request.Expiration)
		_, _ = fmt.Fprint(w, `{"apiKey": "made"}`)
	})
	key, err := CreateOnSocket(t.Context(), socket, expiration)
	require.NoError(t, err)
	assert.Equal(t, "made", key)
}

func TestARefusalOnTheSocketIsAnError(t *testing.T) {
	socket := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail": "database is locked"}`, http.StatusInternalServerError)
	})
	_, err := CreateOnSocket(t.Context(), socket, time.Now())
	assert.ErrorContains(t, err, "database is locked")
}

func TestRetriesCreateNoMoreKeysThanTheyNeed(t *testing.T) {
	var created atomic.Int32
	socket := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"apiKey": "key-%d"}`, created.Add(1))
	})
	stored, writeErr := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "hs"}}, errors.New("refused")
	api := &corev1fake.FakeCoreV1{Fake: &clienttesting.Fake{}}
	api.AddReactor("*", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if update, ok := action.(clienttesting.UpdateAction); ok {
			if writeErr != nil {
				return true, nil, writeErr
			}
			stored = update.GetObject().(*corev1.Secret)
		}
		return true, stored.DeepCopy(), nil
	})
	clock := clocktesting.NewFakeClock(time.Now())
	sidecar := &Sidecar{Secrets: api.Secrets(""), SecretName: "hs", Socket: socket, Clock: clock}

	for range 3 {
		require.ErrorIs(t, sidecar.fill(t.Context()), writeErr)
	}
	assert.EqualValues(t, 1, created.Load(), "a key that could not be written is tried again")

	clock.Step(lifetime/2 + time.Second)
	writeErr = nil
	require.NoError(t, sidecar.fill(t.Context()))
	key, expiration := keysecret.Load(stored, meshv1.APIKeyField)
	assert.Equal(t, "key-2", key, "unless half of its life is over")
	assert.WithinDuration(t, clock.Now().Add(lifetime), expiration, time.Microsecond)

	clock.Step(time.Hour)
	require.NoError(t, sidecar.fill(t.Context()))
	assert.EqualValues(t, 2, created.Load(), "a Secret with a key is the manager's to renew")
}
