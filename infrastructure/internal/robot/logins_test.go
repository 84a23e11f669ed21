package robot_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/test/hetznersim"
)

func leaseIn(api client.Client) robot.LoginLease {
	return robot.LoginLease{APIReader: api, Writer: api, Namespace: "system"}
}

// start returns the accounts of a new process.
func (r rig) start(api client.Client) *robot.Accounts {
	return robot.NewAccounts(r.sim.RobotEndpoint(), r.clock, leaseIn(api))
}

func inSecret(version int, password string) robot.Credentials {
	return robot.Credentials{User: valid.User, Password: password, Source: "team/hetzner", Version: fmt.Sprint(version)}
}

func logIn(t *testing.T, accounts *robot.Accounts, credentials robot.Credentials) error {
	_, err := accounts.Client(credentials).Server(t.Context(), 1)
	return err
}

func TestRestartsDoNotRepeatARejectedLogin(t *testing.T) {
	r, api := newRig(t, hetznersim.RobotServer{Number: 1}), fake.NewClientBuilder().Build()
	for range 5 {
		assert.ErrorAs(t, logIn(t, r.start(api), inSecret(1, "wrong-guess")), new(*robot.LoginError))
	}
	assert.Equal(t, 1, r.requests())
	require.NoError(t, logIn(t, r.start(api), inSecret(2, valid.Password)), "a corrected Secret is tried at once")

	var leases coordinationv1.LeaseList
	require.NoError(t, api.List(t.Context(), &leases))
	require.Len(t, leases.Items, 1)
	for _, secret := range []string{valid.User, valid.Password, "wrong-guess"} {
		assert.NotContains(t, fmt.Sprint(leases), secret)
	}

	r.sim.AddRobotAccount(valid.User, "wrong-guess")
	r.skip(time.Hour)
	assert.NoError(t, logIn(t, r.start(api), inSecret(1, "wrong-guess")))
}

func TestShardsShareTheFailedLogins(t *testing.T) {
	r, api := newRig(t, hetznersim.RobotServer{Number: 1}), fake.NewClientBuilder().Build()
	var shards sync.WaitGroup
	for version := range 6 {
		shards.Go(func() { assert.Error(t, logIn(t, r.start(api), inSecret(version, "wrong"))) })
	}
	shards.Wait()
	assert.Equal(t, 2, r.requests())
	r.skip(10 * time.Minute)
	assert.NoError(t, logIn(t, r.start(api), inSecret(7, valid.Password)))
}

func TestRevokedPasswordIsRememberedAfterARestart(t *testing.T) {
	r, api := newRig(t, hetznersim.RobotServer{Number: 1}), fake.NewClientBuilder().Build()
	accounts := r.start(api)
	require.NoError(t, logIn(t, accounts, inSecret(1, valid.Password)))
	r.sim.AddRobotAccount(valid.User, "changed")
	for _, accounts := range []*robot.Accounts{accounts, r.start(api), r.start(api)} {
		assert.ErrorAs(t, logIn(t, accounts, inSecret(1, valid.Password)), new(*robot.LoginError))
	}
	assert.Equal(t, 2, r.requests())
}

func TestLoginCountsThoughItsOutcomeIsNeverSaved(t *testing.T) {
	r, api := newRig(t, hetznersim.RobotServer{Number: 1}), fake.NewClientBuilder().Build()
	for range 5 {
		before := r.requests()
		diesAfterSending := interceptor.NewClient(api, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
				if r.requests() > before {
					return errors.New("the process is dead")
				}
				return c.Get(ctx, key, obj)
			},
		})
		assert.Error(t, logIn(t, r.start(diesAfterSending), inSecret(1, "wrong")))
	}
	assert.Equal(t, 2, r.requests())
}

func TestLoginWhoseReplyIsLostCountsUntilTheCredentialsProveRight(t *testing.T) {
	r, api := newRig(t, hetznersim.RobotServer{Number: 1}), fake.NewClientBuilder().Build()
	loseReply := func(credentials robot.Credentials) {
		_, err := r.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: "GET /robot/server/{id}"}, Times: 1, Effect: hetznersim.Effect{LoseReply: true}})
		require.NoError(t, err)
		http.DefaultClient.CloseIdleConnections() // net/http repeats a GET that fails on a connection that it has used before.
		require.Error(t, logIn(t, r.start(api), credentials))
	}
	for range 3 {
		loseReply(inSecret(1, valid.Password))
		require.NoError(t, logIn(t, r.start(api), inSecret(1, valid.Password)))
	}
	loseReply(inSecret(2, "wrong"))
	loseReply(inSecret(2, "wrong"))
	before := r.requests()
	assert.ErrorAs(t, logIn(t, r.start(api), inSecret(2, "wrong")), new(*robot.LoginError))
	assert.Equal(t, before, r.requests())
}

func TestOutageCostsNoLogin(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer server.Close()
	accounts := robot.NewAccounts(server.URL, newRig(t).clock, leaseIn(fake.NewClientBuilder().Build()))
	for i := range 6 {
		if i == 3 {
			server.Close()
		}
		err := logIn(t, accounts, valid)
		require.Error(t, err)
		assert.NotErrorAs(t, err, new(*robot.LoginError))
	}
}

func TestAccountsHoldNoCredentials(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	// The padding gives each an allocation of its own.
	user, password := (valid.User + strings.Repeat(" ", 64))[:len(valid.User)], (valid.Password + strings.Repeat(" ", 64))[:len(valid.Password)]
	held := []weak.Pointer[byte]{weak.Make(unsafe.StringData(user)), weak.Make(unsafe.StringData(password))}
	require.NoError(t, logIn(t, r.Accounts, robot.Credentials{User: user, Password: password}))
	runtime.GC()
	for _, pointer := range held {
		assert.Nil(t, pointer.Value())
	}
	runtime.KeepAlive(r.Accounts)
}
