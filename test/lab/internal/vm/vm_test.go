//go:build linux

package vm

import (
	"encoding/json"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDatasourceKnowsOnlyTheMock(t *testing.T) {
	const line = "BASE_URL_V1 = \"http://169.254.169.254/hetzner/v1\"\n"
	code, err := redirect([]byte(line))
	require.NoError(t, err)
	assert.Equal(t, "BASE_URL_V1 = \"http://192.0.2.254/hetzner/v1\"\n", string(code))

	for _, other := range []string{`"http://[FE80::1%25eth0]/hetzner/v1/"`, `"http://169.254.0.1/"`} {
		_, err := redirect([]byte(line + other))
		assert.ErrorContains(t, err, "link-local", other)
	}
}

func TestRepliesFindTheirCallsAmongEvents(t *testing.T) {
	ours, qemu := net.Pipe()
	c := newClient(ours)
	go func() {
		defer qemu.Close()
		requests := json.NewDecoder(qemu)
		fmt.Fprintln(qemu, `{"QMP": {}}`)
		for _, reply := range []string{
			`{"id": 99, "return": {"pid": 1}} {"event": "STOP"} {"id": %d, "return": {"pid": 7}}`,
			`{"id": %d, "error": {"class": "GenericError", "desc": "no such port"}}`,
			`{"event": "SHUTDOWN", "data": {"guest": true, "reason": "guest-reset"}, "timestamp": {"seconds": %d}}`,
		} {
			var request struct{ ID int }
			assert.NoError(t, requests.Decode(&request))
			fmt.Fprintf(qemu, reply+"\n", request.ID)
		}
	}()

	started, err := startProcess.call(t.Context(), c, program{})
	require.NoError(t, err)
	assert.Equal(t, process{PID: 7}, started)
	_, err = addDevice.call(t.Context(), c, device{})
	assert.EqualError(t, err, "device_add: no such port")
	_, err = ping.call(t.Context(), c, none{})
	assert.ErrorIs(t, err, errEnded)
	assert.Equal(t, "guest-reset", c.shutdownReason)
}
