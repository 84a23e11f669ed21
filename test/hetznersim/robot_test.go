package hetznersim_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	hrobot "github.com/syself/hrobot-go"
	"github.com/syself/hrobot-go/models"

	sim "github.com/werft-capi/werft/test/hetznersim"
)

func (w *world) robot(user, password string) hrobot.RobotClient {
	c := hrobot.NewBasicAuthClientWithCustomHttpClient(user, password, w.http)
	c.SetBaseURL(w.RobotEndpoint())
	return c
}

func (w *world) defaultRobot() hrobot.RobotClient {
	return w.robot(sim.DefaultRobotUser, sim.DefaultRobotPassword)
}

func (w *world) addHost(wish sim.RobotServer) int {
	w.t.Helper()
	host, err := w.AddRobotServer(wish)
	require.NoError(w.t, err)
	return int(host.Number)
}

// form takes "METHOD /path FORM" after formatting, and returns "STATUS BODY". It
// reaches what hrobot-go lacks.
func (w *world) form(format string, args ...any) string {
	w.t.Helper()
	method, rest, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	path, body, _ := strings.Cut(rest, " ")
	req, err := http.NewRequestWithContext(w.t.Context(), method, w.RobotEndpoint()+path, strings.NewReader(body))
	require.NoError(w.t, err)
	req.SetBasicAuth(sim.DefaultRobotUser, sim.DefaultRobotPassword)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := w.http.Do(req)
	require.NoError(w.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(w.t, err)
	return fmt.Sprint(resp.StatusCode, " ", string(text))
}

func TestEveryRobotRoute(t *testing.T) {
	w := newWorld(t)
	c, n := w.defaultRobot(), w.addHost(sim.RobotServer{ReportsHostKeys: true})

	renamed, err := c.ServerSetName(n, &models.ServerSetNameInput{Name: "bm-1"})
	require.NoError(t, err)
	single, err := c.ServerGet(n)
	require.NoError(t, err)
	assert.Equal(t, renamed, single)
	assert.Equal(t, "bm-1 127.64.0.2 2001:db8:0:2:: true", fmt.Sprint(single.Name, " ", single.ServerIP, " ", single.ServerIPv6Net, " ", single.Rescue))
	listed, err := c.ServerGetList()
	require.NoError(t, err)
	assert.False(t, listed[0].Rescue, "only the single GET has the flags")

	key, err := c.KeySet(&models.KeySetInput{Name: "a", Data: publicKey})
	require.NoError(t, err)
	_, err = c.KeySet(&models.KeySetInput{Name: "b", Data: publicKey})
	require.ErrorContains(t, err, "KEY_ALREADY_EXISTS")
	assert.Contains(t, w.form("POST /key/%s name=c", key.Fingerprint), `"name":"c"`)
	assert.Contains(t, w.form("GET /key/%s", key.Fingerprint), `"type":"ED25519"`)
	assert.Equal(t, 1, lengthOf(c.KeyGetList())(w))

	inactive, err := c.BootRescueGet(n)
	require.NoError(t, err)
	assert.IsType(t, []any{}, inactive.Os)
	active, err := c.BootRescueSet(n, &models.RescueSetInput{OS: "linux", AuthorizedKey: key.Fingerprint})
	require.NoError(t, err)
	assert.Equal(t, "linux", active.Os)
	assert.Equal(t, key.Fingerprint, active.AuthorizedKey[0].Key.Fingerprint)
	assert.Empty(t, active.HostKey)
	assert.Contains(t, w.form("POST /boot/%d/rescue os=linux", n), `409 {"error":{"code":"BOOT_ALREADY_ENABLED"`)
	_, err = c.BootRescueDelete(n)
	require.NoError(t, err)
	assert.Contains(t, w.form("POST /boot/%d/rescue os=linux&authorized_key[]=%s", n, key.Fingerprint), `"active":true`)
	assert.Equal(t, 1, w.State().RobotServers[0].Boots, "arming does not reboot")

	assert.Contains(t, w.form("GET /reset"), `200 [{"reset":`)
	options, err := c.ResetGet(n)
	require.NoError(t, err)
	assert.Equal(t, "running", options.OperatingStatus)
	_, err = c.ResetSet(n, &models.ResetSetInput{Type: "hw"})
	require.NoError(t, err)
	w.settle()
	assert.Equal(t, []string{publicKey}, w.State().RobotServers[0].RescueKeys)
	require.NoError(t, w.SetRescueHostKeys(int64(n), 2, []string{publicKey}))
	last := w.form("GET /boot/%d/rescue/last", n)
	assert.Contains(t, last, `"active":false,"password":null`)
	assert.Contains(t, last, `"host_key":[{"key":{"fingerprint":"`+key.Fingerprint)

	assert.Equal(t, "200 ", w.form("DELETE /key/%s", key.Fingerprint))
	w.assertCovered(true)
}

func TestRobotErrors(t *testing.T) {
	w := newWorld(t)
	w.AddRobotAccount("other", "password")
	foreign := w.addHost(sim.RobotServer{User: "other"})
	for request, code := range map[string]string{
		"GET /server": "SERVER_NOT_FOUND", "GET /key": "NOT_FOUND", "GET /reset": "NOT_FOUND", fmt.Sprint("GET /server/", foreign): "SERVER_NOT_FOUND",
	} {
		assert.Contains(t, w.form("%s", request), `404 {"error":{"code":"`+code+`"`)
	}
	n, ordered := w.addHost(sim.RobotServer{IPv6Only: true, ResetTypes: []string{"hw", "man"}}), w.addHost(sim.RobotServer{InProcess: true})
	assert.Contains(t, w.form("GET /server/%d", n), `"server_ip":null`)
	assert.Contains(t, w.form("GET /reset/%d", n), `"not supported"`)
	assert.Equal(t, `400 {"error":{"code":"INVALID_INPUT","invalid":null,"message":"invalid input","missing":["type"],"status":400}}`, w.form("POST /reset/%d", n))
	assert.Contains(t, w.form("POST /reset/%d type=sw", n), `"invalid":["type"]`)
	assert.Contains(t, w.form("POST /boot/%d/rescue os=linux&authorized_key[]=aa:bb", n), `"invalid":["authorized_key"]`)
	assert.Contains(t, w.form("POST /reset/%d type=hw", ordered), `404 {"error":{"code":"RESET_NOT_AVAILABLE"`)
	assert.Contains(t, w.form("GET /boot/%d/rescue", ordered), `404 {"error":{"code":"BOOT_NOT_AVAILABLE"`)

	w.inject(sim.Fault{Filter: sim.Filter{Route: "POST /robot/reset/{id}"}, Effect: sim.Effect{Error: "RESET_FAILED"}})
	assert.Contains(t, w.form("POST /reset/%d type=man", n), `500 {"error":{"code":"RESET_FAILED"`)
	assert.Contains(t, w.form("POST /reset/%d type=man", n), "200 ")
	assert.Contains(t, w.form("POST /reset/%d type=hw", n), `409 {"error":{"code":"RESET_MANUAL_ACTIVE"`)
}

func TestRobotResets(t *testing.T) {
	w := newWorld(t)
	n := w.addHost(sim.RobotServer{})
	after := func(how string) sim.Power {
		_, err := w.defaultRobot().ResetSet(n, &models.ResetSetInput{Type: how})
		require.NoError(t, err)
		w.settle()
		return w.State().RobotServers[0].Power
	}
	assert.Equal(t, 2, after("sw").Boots)
	assert.False(t, after("power").On)
	assert.False(t, after("hw").On, "only the power button starts it")
	assert.Equal(t, sim.Power{On: true, Boots: 3}, after("power"))
	require.NoError(t, w.SetHung(sim.MachineRef{Robot: true, ID: int64(n)}, true))
	assert.Equal(t, 3, after("sw").Boots)
	assert.True(t, after("power").On)
	assert.Equal(t, sim.Power{On: true, Boots: 4}, after("hw"))
	assert.False(t, after("power_long").On)
	assert.Len(t, w.State().RobotServers[0].Resets, 8)
}

func TestRobotHourlyLimit(t *testing.T) {
	w := newWorld(t)
	n := w.addHost(sim.RobotServer{})
	for range 50 {
		require.Contains(t, w.form("POST /reset/%d type=sw", n), "200 ")
	}
	assert.Equal(t, `403 {"error":{"code":"RATE_LIMIT_EXCEEDED","interval":3600,"max_request":50,"message":"Rate limit exceeded","status":403}}`,
		w.form("POST /reset/%d type=sw", n))
	assert.Contains(t, w.form("GET /reset/%d", n), "200 ")
	w.Advance(time.Hour)
	assert.Contains(t, w.form("POST /reset/%d type=sw", n), "200 ")
}

func TestThreeFailedLoginsBlockTheAddress(t *testing.T) {
	w := newWorld(t)
	w.addHost(sim.RobotServer{})
	for range 3 {
		assert.Contains(t, w.form("GET /server"), "200 ")
		_, err := w.robot(sim.DefaultRobotUser, "wrong").ServerGetList()
		require.ErrorContains(t, err, "UNAUTHORIZED")
	}
	assert.Contains(t, w.form("GET /server"), "401 ", "even with the right password")
	assert.Len(t, w.State().RobotBlocked, 1)
	w.Advance(10 * time.Minute)
	assert.Contains(t, w.form("GET /server"), "200 ")
	assert.Empty(t, w.State().RobotBlocked)
}
