package main

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/hetznersim"
)

func TestServesUntilInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- run(ctx, []string{"-robot-servers", "2"}, out)
		out.Close()
	}()
	line, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)

	state, err := hetznersim.NewClient(strings.TrimPrefix(strings.Fields(line)[1], "HETZNERSIM_URL=")).State(ctx)
	require.NoError(t, err)
	assert.Len(t, state.RobotServers, 2)
	interrupt()
	require.NoError(t, <-done)
}

func TestRefusesArguments(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), []string{"serve"}, io.Discard), `"serve"`)
}
